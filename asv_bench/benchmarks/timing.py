import time

import numpy as np


def seconds(call, budget=0.25):
    """The lower quartile of the time per call, after a pause for other libraries' threads to rest."""
    time.sleep(0.1)
    start = time.perf_counter()
    call()
    once = time.perf_counter() - start
    number, samples = max(1, int(1e-3 / once)), [once]
    while time.perf_counter() - start < budget or (len(samples) < 3 and once < 0.3):
        begin = time.perf_counter()
        for _ in range(number):
            call()
        samples.append((time.perf_counter() - begin) / number)
    return float(np.quantile(samples, 0.25, method="lower"))
