import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

_LONGEST_REPEATED = 20  # seconds


class Apart:
    """A call that is timed in a process of its own, as its library leaves threads spinning."""

    def __init__(self, call):
        self.call = call

    def __call__(self):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(raced, self.call).result()


def raced(call, budget=0.25):
    """The result, and the usual seconds. A long call is not repeated."""
    if isinstance(call, Apart):
        return call()
    result, first = timed(call)
    return result, first if first > _LONGEST_REPEATED else seconds(call, budget, [first])


def timed(call):
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def seconds(call, budget=0.25, earlier=()):
    """The lower quartile of the time per call, after a pause for other libraries' threads to rest.

    There are at least two samples, with any `earlier` ones: a first call can be several times slower.
    """
    time.sleep(0.1)
    start, once = time.perf_counter(), timed(call)[1]
    number, samples = max(1, int(1e-3 / once)), [*earlier, once]
    while time.perf_counter() - start < budget or len(samples) < (4 if once < 0.3 else 2):
        begin = time.perf_counter()
        for _ in range(number):
            call()
        samples.append((time.perf_counter() - begin) / number)
    return float(np.quantile(samples, 0.25, method="lower"))
