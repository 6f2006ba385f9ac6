import pytest

from nearfield._runtime import tuning
from nearfield._search.screen import route as screen


@pytest.fixture
def sweeps(monkeypatch):
    """How many records each screened sweep did, and how many it was given."""
    log, sweep = [], screen.Screen.sweep

    def logged(self, reduction, tile, parameters, records, job):
        log.append((sweep(self, reduction, tile, parameters, records, job), len(records)))
        return log[-1][0]

    monkeypatch.setattr(screen.Screen, "sweep", logged)
    return log


@pytest.fixture(params=tuning.DIGIT_BITS)
def bits(request):
    return request.param


@pytest.fixture
def forced(monkeypatch, sweeps, bits):
    """Screen whatever can be, at any cost."""
    monkeypatch.setattr(screen, "is_worth_screening", lambda *sizes: True)
    monkeypatch.setattr(screen, "_best_bits", lambda *tables: bits)
    monkeypatch.setattr(screen, "_budget", lambda count, *rest: screen._Budget(1 << 40, 4 * count + 4, 1))
    monkeypatch.setattr(tuning, "HANDOFF_NS", 0)
    monkeypatch.setattr(tuning, "TREE_COLUMNS", 0)
    monkeypatch.setattr("nearfield._search.driver.splits_records", lambda *sizes: True)
    return sweeps
