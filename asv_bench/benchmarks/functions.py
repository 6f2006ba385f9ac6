"""asv's view of the cases: our time, the first peer's time, and their ratio."""

from . import cases


class Functions:
    params = ([case for group in cases.GROUPS.values() for case in group],)
    param_names = ("case",)
    timeout = 600

    def setup(self, case):
        self.race = cases.race(case)
        self.peer = next(iter(self.race.peers.values()))
        self.race.ours()

    def time_nearfield(self, case):
        self.race.ours()

    def time_peer(self, case):
        self.peer()

    def track_times_faster(self, case):
        return cases.seconds(self.peer, 0.1) / cases.seconds(self.race.ours, 0.1)

    track_times_faster.unit = "ratio"


def timeraw_import():
    return "import nearfield"
