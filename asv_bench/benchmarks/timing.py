import time

import numpy as np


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
