"""Refusing at once what cannot fit in memory.

An allocation alone would succeed, and get the process killed later as its pages fill. So whatever grows with the input
is checked here first.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

SURE_TO_FIT = 32 << 20  # below this, reading the limits would be a noticeable part of the job
_RESERVE = 64 << 20  # for the blocks, thread stacks and compiler that a job needs beside its result
_MY_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_CGROUP_FILES = {  # by controller, which version 2 leaves unnamed: the limit, the use, and the prefix in the statistics
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


class TooLargeError(MemoryError, ValueError):
    """A job is too large to run. The message gives its size and a way round."""

    __module__ = "nearfield"


def _room_in_process() -> Iterator[int]:
    """Under `ulimit -v` and `ulimit -d`."""
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken


def _room_in_containers() -> Iterator[int]:
    """Under this process's control group, and each above it. Cached files do not count, as they give way."""
    for line in _MY_CGROUPS.read_text().splitlines() if _MY_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        for controller in _CGROUP_FILES.keys() & controllers.split(","):
            (*files, prefix), own = _CGROUP_FILES[controller], Path(path.lstrip("/"))
            for folder in (_CGROUPS / controller / each for each in (own, *own.parents)):
                with contextlib.suppress(OSError, ValueError):  # out of sight from here, or with a limit of "max"
                    limit, used = (int((folder / name).read_text()) for name in files)
                    statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    cached = sum(int(statistics.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
                    yield limit - used + cached


def free_memory() -> int:
    """The bytes that a job may take: the least that the host, the process's limits and its container allow."""
    return max(
        min(psutil.virtual_memory().available, *_room_in_process(), *_room_in_containers(), 1 << 62) - _RESERVE, 0
    )


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{1 if size >= 1e9 else 2}f} GB"


def fits_in_memory(size: float, free: Callable[[], int] = free_memory) -> bool:
    return size <= SURE_TO_FIT or size <= free()


def require_room(size: float, what: str, advice: str, free: Callable[[], int] = free_memory) -> None:
    if not fits_in_memory(size, free):
        raise TooLargeError(f"{what} take {gigabytes(size)}, more than the {gigabytes(free())} that are free. {advice}")


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any], advice: str = "Pass the records in parts.") -> NDArray[Any]:
    """`np.empty`, if that fits."""
    if (size := math.prod(shape) * dtype.itemsize) > SURE_TO_FIT:
        require_room(size, f"{' x '.join(f'{length:,}' for length in shape)} values of {dtype}", advice)
    return np.empty(shape, dtype)
