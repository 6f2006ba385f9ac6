"""What a new process waits for."""

_CALLS = {
    "cdist": "nf.cdist(X[:100], X[:100])",
    "nearest_two": "nf.nearest_two(X[:100], X[:100])",
    "large kneighbors": "nf.kneighbors(X, k=5)",
}
_READY = """
import os, tempfile
{cache}
import numpy as np, nearfield as nf
X = np.random.default_rng(0).normal(size=(2000, 256))
"""
_EMPTY_CACHE = "folder = tempfile.TemporaryDirectory(); os.environ['NUMBA_CACHE_DIR'] = folder.name"


def timeraw_import():
    return "import nearfield"


class FirstCall:
    params, param_names = (list(_CALLS), ("cold", "warm")), ("call", "cache")
    rounds, repeat = 1, 3

    def timeraw_first_call(self, call, cache):
        """The first of the warm samples may fill the cache; asv takes the median."""
        return _CALLS[call], _READY.format(cache=_EMPTY_CACHE if cache == "cold" else "")
