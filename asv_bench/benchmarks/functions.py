"""asv's view of the scoreboard's cases."""

import functools
import time
import tracemalloc

import nearfield as nf
from nearfield._runtime.options import thread_count

from . import cases
from .peers import INEXACT
from .timing import raced, seconds, timed

_TRACKED = "main", "index", "skipping", "estimators"
_MATRIX_JOBS = "cdist", "nearest", "nearest_two", "membership"


@functools.cache
def _warm_race(case):
    """asv sets up again before each sample."""
    race = cases.race(case)
    race.ours()
    return race


class _Timed:
    timeout, rounds, repeat, warmup_time = 300, 1, (3, 20, 1.0), 0.3


class Jobs(_Timed):
    params, param_names = ([case for group in _TRACKED for case in cases.GROUPS[group]],), ("case",)

    def setup(self, case):
        self.race = _warm_race(case)

    def time_nearfield(self, case):
        self.race.ours()

    def track_peak_memory(self, case):
        """What the call allocates, with its result. The size of the process would be mostly that of the peers."""
        tracemalloc.start()
        self.race.ours()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    track_peak_memory.unit = "bytes"


class Peers:
    """The peers of the other groups take minutes, and are left to the scoreboard."""

    params, param_names, timeout = (cases.GROUPS["main"] + cases.GROUPS["index"],), ("case",), 300

    def track_times_faster_than_fastest_peer(self, case):
        race = _warm_race(case)
        peers = [raced(peer, 0.1)[1] for name, peer in race.peers.items() if not name.endswith(INEXACT)]
        return min(peers) / seconds(race.ours)

    track_times_faster_than_fastest_peer.unit = "ratio"


class Threads:
    """What more cores would give."""

    params, param_names, timeout = (cases.LONG,), ("case",), 300

    def setup(self, case):
        self.call = _warm_race(case).ours

    def track_gain_over_one_thread(self, case):
        with nf.set_options(threads=1):
            alone = seconds(self.call)
        return alone / seconds(self.call)

    def track_serial_share(self, case):
        """Of the work, the share that the other threads wait for, as it is on one thread or holds the GIL.

        By Amdahl's law, wall = work (share + (1 - share) / threads). The work is CPU time, so slow memory is left out.
        """
        shares, threads = [], max(thread_count(), 2)
        for _ in range(3):
            start, wall = time.process_time(), timed(self.call)[1]
            shares.append((threads * wall / (time.process_time() - start) - 1) / (threads - 1))
        return 100 * min(shares)

    track_gain_over_one_thread.unit, track_serial_share.unit = "ratio", "percent"


class BesideSciPy(_Timed):
    """SciPy's `cdist`, and then NumPy where the job is more than the matrix."""

    params = [case for case in cases.GROUPS["main"] if case.split()[0] in _MATRIX_JOBS], ("nearfield", "SciPy")
    param_names = "case", "library"

    def setup(self, case, library):
        race = _warm_race(case)
        self.call = race.peers.get(library, race.ours)

    def time_call(self, case, library):
        self.call()
