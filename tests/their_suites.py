"""A pytest plugin that runs SciPy's and scikit-learn's own tests, from the installed packages, against nearfield.

Their test modules bind names at import, so this runs in a process of its own: `nox -s their_suites`.
"""

import fnmatch
import importlib
import tomllib
from pathlib import Path

import pytest
from scipy.spatial import distance

import nearfield as nf
from nearfield import cluster, neighbors

OURS = {
    name: getattr(module, name)
    for module, names in [
        (neighbors, neighbors.__all__),
        (cluster, ["KMeans", "DBSCAN", "HDBSCAN", "Birch", "AgglomerativeClustering", "kmeans_plusplus", "linkage"]),
        (nf, ["silhouette_score", "silhouette_samples"]),
    ]
    for name in names
}
HOMES = "sklearn.neighbors", "sklearn.impute", "sklearn.cluster", "sklearn.metrics", "sklearn.metrics.cluster"
EXCUSES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["excuse"]


def _in_place_of(theirs, ours, position):
    def function(*arguments, **keywords):
        metric = arguments[position] if len(arguments) > position else keywords.get("metric")
        is_reference = isinstance(metric, str) and metric.startswith("test_")  # SciPy's pure Python versions
        return (theirs if is_reference else ours)(*arguments, **keywords)

    function.__name__ = ours.__name__
    return function


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Ours stand in while a test module is imported, so the libraries' other code, and any oracle, stays theirs."""
    with pytest.MonkeyPatch.context() as patch:
        if collector.name == "test_distance.py":
            patch.setattr(distance, "cdist", _in_place_of(distance.cdist, nf.cdist, 2))
            patch.setattr(distance, "pdist", _in_place_of(distance.pdist, nf.pdist, 1))
        for home in HOMES:
            for name in OURS.keys() & vars(module := importlib.import_module(home)).keys():
                patch.setattr(module, name, OURS[name])
        return (yield)


@pytest.fixture(autouse=True)
def _through_the_package(request, monkeypatch):
    """Some tests say `neighbors.NearestNeighbors`, and SciPy's look their own function up as they are imported."""
    if request.module.__name__.endswith("test_hierarchy"):
        monkeypatch.setattr(request.module, "linkage", cluster.linkage)
    if getattr(request.module, "neighbors", None) is (home := importlib.import_module("sklearn.neighbors")):
        for name in OURS.keys() & vars(home).keys():
            monkeypatch.setattr(home, name, OURS[name])


def _reaches_ours(item):
    """By the names in its code, in that of the module's helpers that it calls, and in its parameters."""
    names, waiting = set(), [item.function.__code__]
    while waiting:
        code = waiting.pop()
        helpers = [vars(item.module).get(name) for name in set(code.co_names) - names]
        names |= set(code.co_names)
        waiting += [each for each in code.co_consts if hasattr(each, "co_names")]
        waiting += [
            each.__code__
            for each in helpers
            if getattr(each, "__module__", "") == item.module.__name__ and hasattr(each, "__code__")
        ]
    given = repr(getattr(getattr(item, "callspec", None), "params", ""))
    is_named = names & {*OURS, "cdist", "pdist"} or item.module.__name__.endswith("test_distance")
    return is_named or "nearfield" in given or any(f"{name}(" in given for name in OURS)


def pytest_collection_modifyitems(items):
    items[:] = filter(_reaches_ours, items)
    for item in items:
        for excuse in EXCUSES:
            if any(
                fnmatch.fnmatchcase(item.name, test.replace("[", "[[]")) or item.originalname == test
                for test in excuse["tests"]
            ):
                item.add_marker(pytest.mark.skip(reason=excuse["reason"]))
