"""A pytest plugin that runs SciPy's own distance tests against our `cdist` and `pdist`.

SciPy's test module binds the two names at import, so this runs in a process of its own:

    pytest -p scipy_suite --pyargs scipy.spatial.tests.test_distance
"""

import pytest
from scipy.spatial import distance

import nearfield as nf

UNDEFINED_IS_NAN = (
    "Jensen-Shannon distance is undefined for a row of zeros or with a negative cell: SciPy gives inf, we give NaN"
)
EXCUSED = {
    "test_cdist_calling_conventions[jensenshannon]": UNDEFINED_IS_NAN,
    "test_pdist_calling_conventions[jensenshannon]": UNDEFINED_IS_NAN,
    "test_gh_17703": "SciPy multiplies counts under dice and gets a negative distance; we read non-zero as true",
}


def _in_place_of(theirs, ours, position):
    def function(*arguments, **keywords):
        metric = arguments[position] if len(arguments) > position else keywords.get("metric")
        is_reference = isinstance(metric, str) and metric.startswith("test_")  # SciPy's pure Python versions
        return (theirs if is_reference else ours)(*arguments, **keywords)

    function.__name__ = ours.__name__
    return function


distance.cdist = _in_place_of(distance.cdist, nf.cdist, 2)
distance.pdist = _in_place_of(distance.pdist, nf.pdist, 1)


def pytest_collection_modifyitems(items):
    for item in items:
        assert item.module.cdist is distance.cdist
        if item.name in EXCUSED:
            item.add_marker(pytest.mark.xfail(reason=EXCUSED[item.name], strict=True))
