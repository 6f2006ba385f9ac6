"""Selecting and sorting (key, number) pairs in two parallel lists, by key and then by number. Numbers differ."""

from nearfield._runtime.compiler import Native, helper

_FEW = 12  # so short a run is faster to sort by insertion


@helper
def precedes(key: Native, number: Native, other_key: Native, other_number: Native) -> Native:
    return (key < other_key) | ((key == other_key) & (number < other_number))


@helper
def _partition(keys: Native, numbers: Native, start: int, stop: int, pivot: Native, pivot_number: Native) -> int:
    """Move the pairs that precede the pivot to the front, with no branch on the data. Returns where they end."""
    edge = start
    for at in range(start, stop):
        key, number = keys[at], numbers[at]
        keys[at], numbers[at] = keys[edge], numbers[edge]
        keys[edge], numbers[edge] = key, number
        edge += key < pivot if pivot_number is None else precedes(key, number, pivot, pivot_number)
    return edge


@helper
def select(keys: Native, numbers: Native, start: int, stop: Native, middle: int) -> None:
    """Quickselect: afterwards the pair at `middle` is in its sorted place."""
    state = start + stop
    while stop - start > 1:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        drawn = start + (state * (stop - start) >> 31)
        a, b, c = keys[drawn], keys[(start + stop) >> 1], keys[stop - 1]
        edge = _partition(keys, numbers, start, stop, max(min(a, b), min(max(a, b), c)), None)
        if edge == start:  # that was the least key, so only numbers can tell some pairs apart
            edge = _partition(keys, numbers, start, stop, keys[drawn], numbers[drawn] + (state >> 16 & 1))
        start, stop = (start, edge) if middle < edge else (edge, stop)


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
