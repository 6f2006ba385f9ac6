"""Spreading blocks of work over threads.

Numba's own threading layers either kill a forked child or abort when two threads call in, so kernels
release the GIL and run on an ordinary pool.
"""

import contextlib
import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from nearfield._runtime import progress
from nearfield._runtime.options import thread_count

WAVE = 64
"""How many blocks to run at once where each leaves a large result to be merged."""

_is_shared = contextvars.ContextVar("nearfield_shared", default=False)  # then all threads are busy already
_Block = TypeVar("_Block")
_Result = TypeVar("_Result")


@functools.lru_cache(maxsize=4)
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="nearfield")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run(
    task: Callable[[_Block], _Result], blocks: Sequence[_Block], parallel: bool = True, spread: bool = True
) -> list[_Result]:
    """`task` of each block, in order. The calling thread works too, so Ctrl-C gets in between blocks."""
    if len(blocks) > 1 and progress.wants_bar():
        with progress.bar("nearfield", len(blocks), "blocks") as on_step:
            return run(lambda block: (task(block), on_step(1))[0], blocks, parallel, spread)
    threads = min(thread_count(), len(blocks)) if parallel and len(blocks) > 1 and not _is_shared.get() else 1
    if threads == 1:
        return [task(block) for block in blocks]

    # Blocks that run together are `spread` far apart, or threads would queue to fault in the same huge page.
    share = -(-len(blocks) // threads) if spread else 1
    waiting = deque(at for turn in range(share) for at in range(turn, len(blocks), share))
    results: list[Any] = [None] * len(blocks)

    def work() -> None:
        try:
            while True:
                try:
                    at = waiting.popleft()
                except IndexError:
                    return
                results[at] = task(blocks[at])
        finally:
            waiting.clear()

    helpers, token = [], _is_shared.set(True)
    try:
        with contextlib.suppress(RuntimeError):  # the pool refuses work once the main thread has returned
            for _ in range(threads - 1):
                helpers.append(_pool(thread_count() - 1).submit(contextvars.copy_context().run, work))
        work()
    finally:
        waiting.clear()
        _is_shared.reset(token)
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return results


def total(task: Callable[[_Block], _Result], blocks: Sequence[_Block]) -> _Result:
    """The sum of the tasks' results, taken in the order of the blocks as soon as each is due, so that few are held."""
    if len(blocks) == 1:
        return task(blocks[0])
    done: dict[int, Any] = {}
    lock, due = threading.Lock(), 1

    def add(at: int) -> None:
        nonlocal due
        done[at] = task(blocks[at])
        with lock:
            while 0 in done and due in done:
                done[0] += done.pop(due)
                due += 1

    run(add, range(len(blocks)), spread=False)
    return done[0]
