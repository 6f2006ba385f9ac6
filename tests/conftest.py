import pytest

from nearfield._runtime import tuning
from nearfield._search.screen import route as screen
from nearfield._search.tree.choice import TreeChoice
from nearfield._search.tree.route import ThroughTree


@pytest.fixture
def sweeps(monkeypatch):
    """How many records each screened sweep did, and how many it was given."""
    log, screened = [], screen.Screen.screened

    def logged(self, reduction, records, *rest):
        log.append((screened(self, reduction, records, *rest), len(records)))
        return log[-1][0]

    monkeypatch.setattr(screen.Screen, "screened", logged)
    return log


@pytest.fixture
def tree_visits(monkeypatch):
    """The job type of each sweep through a tree."""
    visits, sweep = [], ThroughTree.sweep

    def logged(self, reduction, *rest):
        visits.append(reduction.job_type.__name__)
        return sweep(self, reduction, *rest)

    monkeypatch.setattr(ThroughTree, "sweep", logged)
    return visits


@pytest.fixture
def efforts(monkeypatch):
    """The steps and the measured rows of each walk through a tree."""
    log, walk = [], ThroughTree.walk

    def logged(self, *arguments):
        flag, *effort = walk(self, *arguments)
        log.append(effort)
        return flag, *effort

    monkeypatch.setattr(ThroughTree, "walk", logged)
    return log


@pytest.fixture(params=["alone", "together"])
def forced_tree(request, monkeypatch, tree_visits):
    """Take a tree wherever there can be one, with the records one by one or in panels."""
    monkeypatch.setattr(TreeChoice, "for_job", lambda self, *job: self.route)
    monkeypatch.setattr(ThroughTree, "together_ns", lambda self, count: 1e9 if request.param == "alone" else -1e4)
    monkeypatch.setattr(tuning, "HANDOFF_NS", 0)
    monkeypatch.setattr(ThroughTree, "time_ns", lambda self, count: 1000 * count)
    return tree_visits


@pytest.fixture(params=[8, 16])
def bits(request):
    if request.param not in tuning.DIGIT_BITS:
        pytest.skip("this CPU does not multiply bytes")
    return request.param


@pytest.fixture
def forced(monkeypatch, sweeps, bits):
    """Screen whatever can be, at any cost."""
    monkeypatch.setattr(screen, "is_worth_screening", lambda *sizes: True)
    monkeypatch.setattr(screen, "_best_bits", lambda *tables: bits)
    monkeypatch.setattr(screen, "_budget", lambda count, *rest: screen.Budget(1 << 40, 4 * count + 4, 1))
    monkeypatch.setattr(screen, "_is_cheaper", lambda *sizes: True)
    monkeypatch.setattr(tuning, "HANDOFF_NS", 0)
    monkeypatch.setattr("nearfield._search.searched.has_floor", lambda *sizes: False)
    monkeypatch.setattr("nearfield._search.searched.splits_records", lambda *sizes: True)
    return sweeps
