"""Ready distances as measures between row numbers, so that no reduction or algorithm needs a case for them."""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from nearfield._codegen.staging import advance, data, panel_lanes, row_at, step
from nearfield._engine.measure import Measure
from nearfield._engine.packing import as_rows
from nearfield._engine.reduction import Job, Reduction
from nearfield._engine.scratch import SCRATCH, divide_scratch, scratch
from nearfield._engine.sweep import sweep_ready
from nearfield._runtime.compiler import Kernel, Native, array_type, kernel
from nearfield._runtime.once import cached_property
from nearfield._types import Array, Table

_INDEX = np.dtype(np.intp)
_NUMBERS = array_type(_INDEX, 1)


class RowNumbers:
    """The table that stands for records whose distances are ready. A run of them stays a range."""

    dtype = _INDEX

    def __init__(self, numbers: range | Array) -> None:
        self.numbers, self.shape = numbers, (len(numbers), 1)
        is_run = isinstance(numbers, range) and numbers.step == 1
        self.run = slice(numbers.start, numbers.stop) if isinstance(numbers, range) and is_run else None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "RowNumbers":
        return RowNumbers(self.numbers[rows] if isinstance(rows, slice) else self.array[rows])

    @cached_property
    def array(self) -> Array:
        own = self.numbers
        return np.arange(own.start, own.stop, own.step) if isinstance(own, range) else own

    @cached_property
    def places(self) -> Array:
        """Where each number stands among these, or -1."""
        places = np.full(self.array.max(initial=-1) + 1, -1)
        places[self.array] = np.arange(len(self))
        return places


def row_numbers(count: int) -> RowNumbers:
    return RowNumbers(range(count))


class Ready(Measure):
    """`metric="precomputed"`. Cells below `least` are read as that."""

    symmetric = False

    def __init__(self, matrix: Table, dtype: np.dtype[Any], least: float = -math.inf) -> None:
        super().__init__(dtype, 1)
        self.matrix, self.least, self.pair_ns = matrix, least, 0.5

    def rows(self, block: RowNumbers, packed: bool = False) -> RowNumbers:
        return block

    def temporary_bytes(self, table: Table) -> int:
        return 0


def _gather(matrix: Native, rows: Native, columns: Native, least: float, out: Native) -> None:
    for i in range(len(rows)):
        source, target = advance(data(matrix), rows[i] * step(matrix)), row_at(out, i)
        for j in range(len(columns)):
            target[j] = max(source[columns[j]], least)


@functools.cache
def _gather_kernel(dtype: np.dtype[Any]) -> Kernel:
    return kernel(_gather, (array_type(dtype), _NUMBERS, _NUMBERS, types.float64, array_type(dtype, writable=True)))


class Lookup(Ready):
    """A full matrix. Runs of rows and columns are read in place. For any others it is converted, and must be finite."""

    @cached_property
    def converted(self) -> Array:
        return as_rows(self.matrix[:], self.dtype)

    def fill(self, records: RowNumbers, others: RowNumbers, out: Array) -> int:
        if not (records.run and others.run):
            _gather_kernel(self.dtype)(self.converted, records.array, others.array, self.least, out)
            return 0
        out[:] = self.matrix[records.run][:, others.run]
        if 0 <= out.min(initial=0) <= out.max(initial=0) < np.inf:
            return 0
        np.maximum(out, self.least, out=out)
        return 1

    def zip(self, records: RowNumbers, others: RowNumbers, out: Array) -> None:
        out[:] = np.maximum(self.converted[records.array, others.array], self.least)

    def sweep(self, reduction: Reduction, records: RowNumbers, others: RowNumbers, job: Job, first: int = 0) -> int:
        if not (records.run and others.run):
            return super().sweep(reduction, records, others, job, first)
        distances = as_rows(self.matrix[records.run][:, others.run], self.dtype, packed=True)
        return sweep_ready(reduction, distances, job, first, self.least)


def _graph_kernel(reduction: Reduction) -> Kernel:
    start, take, finish = reduction.start, reduction.take, reduction.finish
    assert take

    def sweep_graph(graph: Native, rows: Native, places: Native, first: int, job: Native, memory: Native) -> None:
        bounds, columns, cells = graph
        spare, state, _ = divide_scratch(memory, data(cells))
        for record in range(0, len(rows), panel_lanes(state)):
            lanes = min(panel_lanes(state), len(rows) - record)
            start(job, state, record, lanes)
            for lane in range(lanes):
                for at in range(bounds[rows[record + lane]], bounds[rows[record + lane] + 1]):
                    if columns[at] < len(places) and places[columns[at]] >= 0:
                        take(job, state, record, lane, first + places[columns[at]], cells[at], spare)
            finish(job, state, record, lanes, (0, 0, data(cells)), spare)

    graph = types.Tuple([_NUMBERS, _NUMBERS, array_type(reduction.dtype, 1)])
    return kernel(sweep_graph, (graph, _NUMBERS, _NUMBERS, types.intp, reduction.numba_job, SCRATCH))


class Graph(Ready):
    """A CSR array of finite distances, in time that follows its cells. An absent pair is undefined."""

    undefined = "the sparse graph holds too few distances for it"

    def __init__(self, graph: Table, dtype: np.dtype[Any]) -> None:
        super().__init__(graph, dtype)
        self._arrays = (
            graph.indptr.astype(_INDEX),
            graph.indices.astype(_INDEX),
            np.ascontiguousarray(graph.data, dtype),
        )
        self.pair_ns = 5 * (graph.nnz + graph.shape[0] + 1) / max(math.prod(graph.shape), 1)

    def both_ways(self) -> "Graph":
        """Of a square graph: each pair that it holds in either direction, at the lesser distance."""
        cells, count = self.matrix.tocoo(), self.matrix.shape[0]
        rows, columns = (each.astype(_INDEX) for each in cells.coords)
        pairs, distances = np.append(rows * count + columns, columns * count + rows), np.tile(cells.data, 2)
        pairs, firsts = np.unique(pairs[order := distances.argsort()], return_index=True)
        return Graph(type(self.matrix)((distances[order[firsts]], np.divmod(pairs, count)), cells.shape), self.dtype)

    def fuses(self, records: int, others: int) -> bool:
        return True

    def fill(self, records: RowNumbers, others: RowNumbers, out: Array) -> int:
        cells = self.matrix[records.array][:, others.array].tocoo()
        out[:], out[cells.coords] = np.nan, cells.data
        return 1

    def sweep(self, reduction: Reduction, records: RowNumbers, others: RowNumbers, job: Job, first: int = 0) -> int:
        sweep_graph = reduction.compiled(_graph_kernel)
        sweep_graph(self._arrays, records.array, others.places, first, job, scratch(reduction.state_rows))
        return 1
