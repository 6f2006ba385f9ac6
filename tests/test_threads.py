import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import nearfield as nf
from nearfield._runtime import threads
from nearfield._runtime.options import thread_count


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_a_call_holds_everywhere_and_a_block_only_in_its_thread():
    default = thread_count()
    try:
        nf.set_options(threads=7)
        assert thread_count() == in_another_thread(thread_count) == 7
        with nf.set_options(threads=3):
            assert (thread_count(), in_another_thread(thread_count)) == (3, 7)
            with nf.set_options(threads=4):
                assert thread_count() == 4
            assert thread_count() == 3
        assert thread_count() == 7
    finally:
        nf.set_options(threads=None)
    assert thread_count() == default


def test_blocks_really_run_side_by_side():
    meeting = threading.Barrier(3, timeout=60)
    with nf.set_options(threads=3):
        assert threads.run(lambda block: (meeting.wait(), block)[1], range(6)) == list(range(6))


def test_an_error_on_a_worker_reaches_the_caller():
    meeting = threading.Barrier(2, timeout=60)

    def task(block):
        meeting.wait()
        if threading.current_thread().name.startswith("nearfield"):
            raise KeyError(block)

    with nf.set_options(threads=2), pytest.raises(KeyError):
        threads.run(task, range(2))
