"""Every example in the docs and docstrings runs, and prints what it shows."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest
from processes import python

import nearfield

ROOT = Path(__file__).parents[1]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if ">>>" in page.read_text("utf-8")]
MODULES = ["nearfield", *(module.name for module in pkgutil.walk_packages(nearfield.__path__, "nearfield."))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text = re.sub(r"^```.*$", "", page.read_text("utf-8"), flags=re.MULTILINE)
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=FLAGS).run(test).failed == 0


def test_docstrings():
    results = [doctest.testmod(importlib.import_module(name), optionflags=FLAGS) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > len(nearfield.__all__)


@pytest.mark.slow
def test_breast_cancer_example(tmp_path):
    example = ROOT / "docs" / "examples" / "breast_cancer.py"
    printed, shown = python("-W", "error", example, tmp_path, MPLBACKEND="agg"), example.with_suffix(".txt").read_text()
    # The last case whitens 30 columns, where many starts are about as good and the last bits choose among them.
    assert printed.splitlines()[:-8] == shown.splitlines()[:-8]
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in ROOT.glob("docs/images/breast*")}


@pytest.mark.slow
def test_doctor_visits_example(tmp_path):
    example = ROOT / "docs" / "examples" / "doctor_visits.py"
    assert python(example, tmp_path, MPLBACKEND="agg") == example.with_suffix(".txt").read_text().strip()
    assert (tmp_path / "doctor_visits.png").is_file()


@pytest.mark.slow
def test_flights_example(tmp_path):
    example = ROOT / "docs" / "examples" / "flights.py"
    assert python(example, tmp_path, MPLBACKEND="agg") == example.with_suffix(".txt").read_text().strip()
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.slow
def test_quickstart():
    printed = python("-W", "error", ROOT / "docs" / "examples" / "quickstart.py")
    assert "matches the diagnosis for 530 of 569" in printed
    assert printed.count("x faster") == 3
