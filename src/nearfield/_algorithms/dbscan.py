"""DBSCAN (Ester and others, 1996) without lists of neighbours: count, link the core records, then place the rest."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfield._algorithms.records import Records
from nearfield._engine.measure import Measure
from nearfield._reductions.density import counting_reduction, linking_reduction
from nearfield._reductions.union_find import group_numbers
from nearfield._runtime.blocks import row_blocks
from nearfield._runtime.tuning import BLOCK_BYTES
from nearfield._search.driver import record_blocks, tree_blocks, tree_of
from nearfield._search.matrices import resident
from nearfield._search.nearest import search
from nearfield._search.radius import for_threshold, largest_within
from nearfield._types import Array, Table

_STAGES = 0, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1  # shares of the records, after each of which known cores drop out


def _core_rows(records: Records, measure: Measure, radius: float, enough: float) -> Array:
    count, reduction, totals = records.count, counting_reduction(measure.dtype), np.zeros(records.count)
    if tree := tree_of(records.table, count, measure):
        job = radius, records.weights[tree.order], enough
        records.run(
            lambda block: measure.sweep_tree(reduction, tree.rows[block], tree, (*job, totals[block])),
            tree_blocks(count, tree, measure),
        )
        return np.sort(tree.order[totals >= enough])

    def count_in(others: Array, open_rows: Array) -> None:
        rows, weights = resident(records.take(others), measure), records.weights[others]
        if len(open_rows) > count // 16:
            rows = measure.screened(records.table, rows, radius=radius)

        def add(block: slice) -> None:
            own = totals[open_rows[block]]
            measure.sweep(
                reduction, measure.rows(records.take(open_rows[block])[:], True), rows, (radius, weights, enough, own)
            )
            totals[open_rows[block]] = own

        records.run(add, record_blocks(open_rows[:, None], len(others), measure))

    # Shuffled, so that each stage is a fair sample even if the records come cluster by cluster.
    order, edges = np.random.default_rng(0).permutation(count), [int(share * count) for share in _STAGES]
    for others in np.split(order, edges[1:-1]) if count > 1000 else [order]:
        count_in(others, np.flatnonzero(totals < enough))
    return np.flatnonzero(totals >= enough)


def _linked_groups(cores: Records, measure: Measure, radius: float) -> Array:
    count, reduction = cores.count, linking_reduction(measure.dtype)
    parents, numbers = np.arange(count), np.arange(count)
    if tree := tree_of(cores.table, count, measure):
        cores.run(
            lambda block: measure.sweep_tree(
                reduction, tree.rows[block], tree, (radius, tree.order[block], tree.order, parents)
            ),
            tree_blocks(count, tree, measure),
        )
        return group_numbers(parents)
    rows = resident(cores.table, measure)
    others = measure.screened(cores.table, rows, radius=radius)

    def link(block: slice) -> None:
        earlier = others[: block.stop] if measure.symmetric else others
        measure.sweep(reduction, rows[block], earlier, (radius, numbers[block], numbers, parents))

    row_bytes = 0 if measure.fuses(count, count) else min(count * measure.dtype.itemsize, BLOCK_BYTES // 16)
    cores.run(link, row_blocks(count, count * measure.pair_ns, max(row_bytes, BLOCK_BYTES // 256))[::-1])
    return group_numbers(parents)


def labels_near(index: Array, distance: Array, core_labels: Array, eps: float) -> Array:
    """The label of the nearest core record, or -1 if that is beyond `eps`."""
    return np.where(distance <= np.float64(eps), core_labels[index], -1)


def dbscan(records: Records, eps: float, min_samples: float, on_step: Callable[[int], Any]) -> tuple[Array, Array]:
    """The core records' rows, and every record's label."""
    measure, radius = for_threshold(records.measure, eps)
    core_rows = _core_rows(records, measure, radius, min_samples * (1 - 1e-12))  # ten weights of 0.1 make 1
    core_rows = core_rows[records.weights[core_rows] > 0]  # or it could link clusters, though it counts for nothing
    labels, cores = np.full(records.count, -1), records.subset(core_rows)
    on_step(1)
    if len(core_rows):
        labels[core_rows] = _linked_groups(cores, measure, radius)
    on_step(1)
    rest = np.flatnonzero(labels < 0)
    if len(core_rows) and len(rest):
        outside: Table = records.take(rest)
        index, distance, _ = search(outside, cores.table, records.measure, 1)
        labels[rest] = labels_near(index[0], distance[0], labels[core_rows], largest_within(eps, records.measure))
    on_step(1)
    return core_rows, labels
