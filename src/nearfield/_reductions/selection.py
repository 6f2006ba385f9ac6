"""Selecting and sorting (key, number) pairs in two parallel lists, by key and then by number. Numbers differ."""

from nearfield._runtime.compiler import Native, helper

_FEW = 12  # so short a run is faster to sort by insertion


@helper
def precedes(key: Native, number: Native, other_key: Native, other_number: Native) -> Native:
    return (key < other_key) | ((key == other_key) & (number < other_number))


@helper
def select(keys: Native, numbers: Native, start: int, stop: Native, middle: int) -> None:
    """Quickselect: afterwards the pair at `middle` is in its sorted place. The inner loop has no branch on the data."""
    state = start + stop
    while stop - start > 1:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        a, b, c = start + (state * (stop - start) >> 31), (start + stop) >> 1, stop - 1
        a, b = (a, b) if keys[a] <= keys[b] else (b, a)
        chosen = a if keys[c] < keys[a] else b if keys[b] < keys[c] or keys[a] == keys[c] else c
        chosen = a if keys[a] == keys[b] else chosen
        pivot, pivot_number, edge = keys[chosen], numbers[chosen], start
        keys[chosen], numbers[chosen] = keys[c], numbers[c]
        for at in range(start, c):
            key, number = keys[at], numbers[at]
            keys[at], numbers[at] = keys[edge], numbers[edge]
            keys[edge], numbers[edge] = key, number
            edge += precedes(key, number, pivot, pivot_number)
        keys[c], numbers[c] = keys[edge], numbers[edge]
        keys[edge], numbers[edge] = pivot, pivot_number
        start, stop = (start, edge) if middle < edge else (edge + 1, stop) if middle > edge else (edge, edge)


@helper
def sort(keys: Native, numbers: Native, count: Native) -> None:
    """Halve by selection until the runs are short, and finish by insertion."""
    runs = 1
    while count > _FEW * runs:
        for run in range(runs):
            start, stop = run * count // runs, (run + 1) * count // runs
            select(keys, numbers, start, stop, (2 * run + 1) * count // (2 * runs))
        runs *= 2
    for at in range(1, count):
        key, number, place = keys[at], numbers[at], at
        while place and precedes(key, number, keys[place - 1], numbers[place - 1]):
            keys[place], numbers[place], place = keys[place - 1], numbers[place - 1], place - 1
        keys[place], numbers[place] = key, number
