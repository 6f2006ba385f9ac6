"""How a sweep over two whole tables is cut up: by records, by others, or through a tree."""

from collections.abc import Iterator

from nearfield._engine.measure import Measure
from nearfield._inputs.checks import all_finite
from nearfield._runtime import tuning
from nearfield._runtime.blocks import row_blocks, splits_records
from nearfield._runtime.memory import fits_in_memory
from nearfield._runtime.options import thread_count
from nearfield._search.matrices import resident
from nearfield._search.tree.building import Tree, build_tree
from nearfield._types import Table

_MOST_OTHERS = 1 << 30  # beside float32 distances, lanes hold 32-bit indices


def record_blocks(
    records: Table, other_count: int, measure: Measure, fused: bool = True, result_bytes: int = 0
) -> list[slice]:
    count, row_bytes = records.shape[0], measure.temporary_bytes(records) + result_bytes
    if not (fused and measure.fuses(count, other_count)):
        row_bytes += min(other_count * measure.dtype.itemsize, tuning.BLOCK_BYTES // 16)
    return row_blocks(count, (other_count + 8) * measure.pair_ns + measure.row_ns, row_bytes)


def other_parts(
    records: Table, others: Table, measure: Measure, fused: bool = True, k: int = 0
) -> tuple[list[slice], bool]:
    """Parts of the others, and whether threads share them out rather than the records. `k` is 0 for a radius."""
    count, other_count = records.shape[0], others.shape[0]
    fused, row_bytes = fused and measure.fuses(count, other_count), measure.temporary_bytes(others)
    # Rounded rows are small enough for each thread to read them all for a panel of records.
    is_screened = (
        fused and count >= tuning.PANEL_BYTES // 4 * thread_count() and measure.may_screen(count, other_count, k)
    )
    row_bytes += is_screened * measure.columns * tuning.DIGIT_BITS[-1] // 8
    if is_screened or splits_records(count, other_count):
        size = min(tuning.RESIDENT_BYTES // row_bytes + 1 if row_bytes else _MOST_OTHERS, _MOST_OTHERS)
        size = min(size, int(tuning.PATIENCE_NS / (tuning.PANEL_BYTES // 4 * measure.pair_ns)) + 1)
        size = size if fused else min(size, tuning.RESIDENT_BYTES // tuning.PANEL_BYTES)
        return [slice(start, start + size) for start in range(0, other_count, size)], False
    row_bytes += 0 if fused else count * measure.dtype.itemsize
    return row_blocks(other_count, max(count, 4) * measure.pair_ns + measure.row_ns, row_bytes), True


def tree_of(others: Table, count: int, measure: Measure) -> Tree | None:
    """A tree of the others, if one would repay its building for `count` records."""
    columns, other_count = measure.tree_columns, others.shape[0]
    if not (0 < columns <= tuning.TREE_COLUMNS and 0 < other_count <= _MOST_OTHERS):
        return None
    too_few = min(count, other_count) * measure.pair_ns < tuning.TREE_ROW_NS * (
        1 + min(count, other_count) / max(count, other_count)
    )
    if too_few or other_count < tuning.LEAF_ROWS << (columns + 1):
        return None
    if not fits_in_memory(other_count * (3 * measure.columns * measure.dtype.itemsize + 16)):
        return None
    rows = resident(others, measure)
    return build_tree(rows, columns) if all_finite(rows) else None


def sorted_runs(records: Table, others: Table, tree: Tree, measure: Measure) -> Iterator[tuple[slice, Tree | None]]:
    """Runs of records, each sorted so that a panel holds neighbours; None for a run that is not finite."""
    if records is others:
        yield slice(0, records.shape[0]), tree
        return
    size = tuning.RESIDENT_BYTES // 4 // tree.rows[0].nbytes
    for start in range(0, records.shape[0], size):
        run = slice(start, min(start + size, records.shape[0]))
        rows = resident(records[run], measure)
        yield run, build_tree(rows, measure.tree_columns) if all_finite(rows) else None


def tree_blocks(count: int, tree: Tree, measure: Measure) -> list[slice]:
    """The share of the others that a record meets is unknown, so it is taken to grow with the columns.

    Blocks stay short enough for Ctrl-C even if it is all of them.
    """
    met = min(len(tree.rows), tuning.LEAF_ROWS << (measure.tree_columns + 4))
    worst_ns = len(tree.rows) * measure.pair_ns * tuning.LONGEST_BLOCK_NS / tuning.PATIENCE_NS
    return row_blocks(count, max(4 * met * measure.pair_ns, min(worst_ns, tuning.LONGEST_BLOCK_NS / 32)))
