import io
import sys

import numpy as np
import pytest

import nearfield as nf
from nearfield._runtime import progress
from nearfield.cluster import KMeans

X = np.random.default_rng(0).normal(size=(500, 2))


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "is_long", "option", "shows"),
    [
        (Terminal, True, None, True),
        (Notebook, True, None, True),
        (io.StringIO, True, None, False),
        (Terminal, False, None, False),
        (Terminal, True, False, False),
    ],
)
def test_a_long_call_shows_a_bar_only_to_a_person(stream, is_long, option, shows, monkeypatch):
    monkeypatch.setattr(progress, "UNASKED_SECONDS", 0 if is_long else 1e9)
    monkeypatch.setattr(sys, "stderr", stream())
    with nf.set_options(progress=option):
        KMeans(2).fit(X)
    assert ("KMeans" in sys.stderr.getvalue()) == shows
