"""The sizes and costs of the machine, derived from the features of the CPU that Numba compiles for."""

import platform

import llvmlite.binding
from numba import config


def _enabled_features() -> set[str]:
    """By Numba's rule. LLVM aborts the process if a kernel names an instruction that Numba has not enabled."""
    if config.CPU_FEATURES is not None:
        return set(config.CPU_FEATURES.split(","))
    try:
        host = llvmlite.binding.get_host_cpu_features().flatten().split(",")
    except RuntimeError:  # LLVM cannot tell on this system
        return set()
    # ENABLE_AVX is also off by default for some values of NUMBA_CPU_NAME.
    return {feature for feature in host if config.ENABLE_AVX or not feature.startswith("+avx")}


def _has_arm_dot() -> bool:
    """LLVM may know this instruction from the CPU's name alone, so see whether it uses it for a dot product."""
    binding, name = llvmlite.binding, config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(name, ",".join(_enabled))
    product = """
        declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
        define i32 @product(<16 x i8> %a, <16 x i8> %b) {
            %x = sext <16 x i8> %a to <16 x i32>
            %y = sext <16 x i8> %b to <16 x i32>
            %terms = mul <16 x i32> %x, %y
            %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %terms)
            ret i32 %sum
        }"""
    return "sdot" in machine.emit_assembly(binding.parse_assembly(product))


_enabled = _enabled_features()
_IS_ARM = platform.machine().lower() in ("arm64", "aarch64")

REGISTER_BYTES = 64 if "+avx512f" in _enabled else 32 if "+avx" in _enabled else 16
_REGISTERS = 32 if "+avx512f" in _enabled or _IS_ARM else 16

HAS_MASKS = "+avx512f" in _enabled
"""Whether the CPU stores part of a register quickly. AVX2's instruction for that is very slow on AMD's."""

PANEL_BYTES = 2 * REGISTER_BYTES
"""One column of a panel: as many rows, one per lane, as fill two registers."""

TILE_ROWS = _REGISTERS // 4
"""Rows that meet a panel at once. Their totals take half the registers."""

CHUNK_COLUMNS = 128
"""Columns in one partial sum: a power of 2. It fixes the order of summation, and so the last bits of every result."""

SWEEP_ROWS = 64
"""Rows whose totals a search holds at once, in L1. At most 64: a bit of one word stands for each."""

SHORT_ROW = 32
"""Rows up to this length are weighed side by side in lanes. Like CHUNK_COLUMNS, it decides last bits."""

LINE_BYTES = 64
L1_BYTES = 24 << 10
L2_BYTES = 384 << 10
"""What a loop may count on staying in each cache, beside its other traffic."""

PREFETCH_BYTES = 4 << 10
"""How far ahead of its reading a loop asks for memory."""

BLOCK_BYTES = 2 << 20
"""The size of a block that is written and then read again: converted rows, or distances to be weighed."""

RESIDENT_BYTES = 64 << 20
"""A search converts its centres at once up to this size, and in parts beyond it."""

KEPT_BYTES = 256 << 20
"""A fit keeps its converted records between passes up to this size."""

ROOT_HIDDEN_COLUMNS = 256
"""From this many columns a root hides behind the next tile's arithmetic, so searches rank on distances."""

FEW_ROOTS = 256
"""Up to this many pairs, taking every root costs less than the chance of a second pass."""

WIDE_COLUMNS = 512
FEW_PAIRS = 10
"""So few pairs of such wide rows are faster one by one than through a mostly empty panel."""

FEW_RECORDS = 3
"""So few records would leave most lanes of a search idle."""

SCAN_BYTES = REGISTER_BYTES // 2
SCAN_ROWS = 256
"""Records whose lanes take up to so many bytes are scanned, not swept, against at least so many rows."""

SCAN_PANELS = 4
"""Panels of records that share each run of others in a scan."""

LONGEST_LIST = 32
"""Up to this many nearest are kept in order as they come. More are collected, and sorted at the end."""

MOST_OTHERS = 1 << 30
"""Rows in one search: beside float32 distances, lanes hold 32-bit indices."""

LEAF_ROWS, FAN = 32, 16
"""The rows in a leaf of a tree, and the children of a node. A bit of one 32-bit word stands for each."""

FIRST_ROWS = 8
"""The fewest rows that a walk measures at once."""

TREE_COLUMNS = 6
"""Beyond this many columns, samples say whether a tree pays."""

_HAS_VNNI = ("+avx512vnni" if REGISTER_BYTES == 64 else "+avxvnni") in _enabled
_HAS_PAIRS = ("+avx512bw" if REGISTER_BYTES == 64 else "+avx2") in _enabled
BYTE_PRODUCTS = "vnni" if _HAS_VNNI else "pairs" if _HAS_PAIRS else "sdot" if _IS_ARM and _has_arm_dot() else None
"""How the CPU multiplies bytes, if it does."""

DIGIT_BITS = (8, 16) if BYTE_PRODUCTS else (16,)
"""A screen rounds rows to integers of one of these sizes."""

SCREEN_SPAN = 256
"""Others whose keys a screen holds at once for a panel of records."""

SCREEN_GROUP = 128
"""Records that share each span while it is in cache, and fill the lanes of each other's exact pairs."""

NARROW_SPARSE_COLUMNS = 128
"""Sparse rows this narrow are faster as dense blocks."""

FULL_COLUMN = 0.4
"""A sparse column that fills more than this share of the rows is faster as a dense one."""

# A job's length is estimated in nanoseconds on one core. The estimate decides only how it is split.
STEP_NS = 0.15 / REGISTER_BYTES  # one byte of one column of one pair
PAIR_STEPS = 16  # finishing and storing a pair, counted in columns
READ_NS = 0.04  # one byte from memory
PREPARE_NS = 4  # the fixed part of preparing a row
TREE_NS = 300_000  # the fixed part of building a tree
AXES_NS = 4000  # and more for each column, to find the principal axes
SPLIT_NS = 3.5  # a row in one halving of a tree
WALK_NS, PANEL_WALK_NS = 100, 60  # the fixed part of a record's walk through a tree, alone and in a panel
DESCENT_NS = 10  # and of each step in it
LONE_STEP, LONE_PAIRS = 2, 20  # how many times as long a step, and a pair, take alone
BOUNDS_NS = 2  # keeping a record's bounds in k-means
LOOKUP_NS = 2  # a pair that takes longer is faster to read from a stored matrix
# A word of rounded digits of each size, in float32 columns.
WORD_STEPS = {8: 1.1 if BYTE_PRODUCTS == "pairs" else 1, 16: 1 if "+avx2" in _enabled else 3}
KEY_STEPS = 10  # finishing and scanning a rounded pair, likewise
SCREEN_NS = 40_000  # the fixed part of probing whether a screen would prune
ROUND_NS = 15  # the fixed part of rounding a row
LISTED_NS = 3  # listing a pair that the screen cannot rule out at first
TAKE_NS = 5  # handing one that is left to the reduction
RANK_NS = 1  # and more for each rank that the reduction keeps
ADMIT_NS = 12  # a change to a record's k nearest in a plain search
MUTUAL_NS = 200, 1400  # for each rank, a row's plain time from which halving the pairs pays: unscreened, and screened
MEASURED_PAIRS = 9  # measuring such a pair, in pairs of a tile
HANDOFF_NS = 150_000  # a shorter job ends before another thread could help
SHORTEST_BLOCK_NS = 200_000
LONGEST_BLOCK_NS = 20_000_000  # unless that would leave a panel partly empty
PATIENCE_NS = 100_000_000  # even then; bounds the wait for Ctrl-C
BLOCKS_PER_THREAD = 8
FEWEST_ROWS = 128  # a block of fewer rows spends much of its time on fetching the other side
