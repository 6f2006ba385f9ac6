import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfield as nf
from nearfield.cluster import KMeans

TRAINING = {
    "age": [20, 30, 60, None],
    "region": ["north", None, "south", "north"],
    "insured": [True, False, True, True],
    "joined": [datetime.date(2020, 1, day) for day in (1, 3, 5, 1)],
}
EXPECTED = [(0.25 + 1 + 0.5) / 3, (1 + 1 + 0 + 1) / 4, 0, (0.75 + 1 + 0.5) / 3, (1 + 0.5) / 2, (1 + 0 + 1) / 3]
FRAMES = {
    "pandas": lambda: pd.DataFrame(TRAINING).astype({"joined": "datetime64[ns]"}),
    "pandas with objects": lambda: pd.DataFrame(TRAINING, dtype=object),
    "pandas nullable": lambda: pd.DataFrame(TRAINING).astype(
        {"age": "Int64", "region": "category", "insured": "boolean"}
    ),
    "polars": lambda: pl.DataFrame(TRAINING),
    "polars categorical": lambda: pl.DataFrame(TRAINING, schema_overrides={"region": pl.Categorical}),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_mixed_columns_worked_by_hand(make):
    frame = make()
    assert_allclose(nf.pdist(frame, "gower"), EXPECTED, rtol=1e-15)
    metric = pickle.loads(pickle.dumps(nf.Gower.fit(frame)))
    for other in FRAMES.values():
        assert_allclose(nf.pdist(other()[list(TRAINING)[::-1]], metric), EXPECTED, rtol=1e-15)
    assert nf.kneighbors(frame, metric=metric, k=1).index.ravel().tolist() == [3, 0, 3, 0]


def test_ranges_and_levels_come_from_training_only():
    training = pd.DataFrame({"age": [20, 60], "region": ["north", "south"], "flat": [1.5, 1.5]})
    new = pd.DataFrame({"age": [100, 20, 20], "region": ["east", "west", "east"], "flat": [1.5, 1.5, 1.6]})
    metric = nf.Gower.fit(training)
    assert_allclose(nf.cdist(new, training, metric) * 3, [[3, 2], [1, 2], [2, 3]])
    assert_allclose(nf.pdist(new, metric) * 3, [3, 3, 2])
    assert_array_equal(nf.cdist(new[:1], training, metric), nf.cdist(new, training, metric)[:1])
    assert_allclose(nf.cdist(new[:1], training, metric, w=pd.Series({"region": 3, "flat": 0, "age": 1})), [[5 / 4, 1]])
    assert metric.ranges.tolist() == [40, 0, 0]


def test_integer_codes_as_categories():
    frame = pd.DataFrame({"zone": [1, 2, 9], "size": [0, 1, 2]})
    named = [nf.Gower.fit(frame, categorical=columns) for columns in (["zone"], "zone", 0, [True, False])]
    for metric in (*named, nf.Gower.fit(frame.astype({"zone": "category"}))):
        for given in (frame, frame.to_numpy(), frame.to_numpy()):
            assert nf.pdist(given, metric).tolist() == [0.75, 1, 0.75]


def test_rows_of_plain_lists():
    assert nf.pdist([[1.0, "a"], [3, "a"], [None, "b"]], "gower").tolist() == [0.5, 1, 1]


def test_refusals():
    frame = pd.DataFrame({"age": [20, None, 30], "region": [None, "north", "north"]})
    metric = nf.Gower.fit(frame)
    assert np.isnan(nf.pdist(frame, metric)[0])
    with pytest.raises(ValueError, match=r"row 0 of X .* shares no cell"):
        nf.nearest(frame[:1], frame[1:2], metric)
    with pytest.raises(ValueError, match=r"Gower\.fit"):
        nf.nearest(frame, frame, "gower")
    with pytest.raises(TypeError, match="column 'age' of X holds 'old'"):
        nf.pdist(frame.assign(age="old"), metric)
    with pytest.raises(ValueError, match="'zone' is not one"):
        nf.Gower.fit(frame, categorical=["zone"])
    with pytest.raises(ValueError, match="2 columns"):
        nf.pdist(np.eye(3), metric)


def test_pickles_in_format_1_open():
    gower, elementwise = pickle.loads(
        (Path(__file__).parent / "stored" / "gower-and-elementwise-1.pickle").read_bytes()
    )
    assert nf.pdist(pd.DataFrame({"region": ["north", "east"], "age": [20, 30]}), gower) == 0.625
    assert nf.paired([1, 5], [10, 0], elementwise) == 3


def test_a_record_of_weight_0_breaks_no_tie():
    frame = pd.DataFrame({"region": ["south", "north", "south"], "age": [0.0, 1, 2]})
    model = KMeans(1, metric="gower").fit(frame, sample_weight=[0, 1, 1])
    assert model.cluster_centers_.tolist() == KMeans(1, metric="gower").fit(frame[1:]).cluster_centers_.tolist()


HOMES = pd.DataFrame(
    {
        "age": [23, 45, None, 61, 37, 52],
        "region": ["n", "s", "s", None, "e", "n"],
        "size": [1, 10, 1000, 10, 100, 1],
        "grade": ["low", "high", "mid", "low", None, "high"],
        "flood": [0, 1, 0, 0, 1, None],
        "fire": [False, False, True, False, True, False],
    }
)
KINDS = {"ordinal": {"size": None, "grade": ["low", "mid", "high"]}, "asymmetric": ["flood", "fire"]}


def test_it_equals_daisy():
    # From R's cluster 2.1.8: daisy(x, "gower", type=list(ordratio=3, asymm=c(5, 6)), weights=c(2, 1, 0.5, 1, 3, 1))
    expected = [
        0.843274853801, 0.857142857143, 0.619047619048, 0.809356725146, 0.561403508772, 0.743589743590, 0.744939271255,
        0.345029239766, 0.341130604288, 0.733333333333, 0.757575757576, 0.857142857143, 0.835357624831, 0.468671679198,
        0.693957115010,
    ]  # fmt: skip
    metric = nf.Gower.fit(HOMES, w={"age": 2, "size": 0.5, "flood": 3}, **KINDS)
    assert_allclose(nf.pdist(HOMES[HOMES.columns[::-1]], metric), expected, rtol=1e-11)
    assert_allclose(sum(metric.column_shares(HOMES).values()), 1)


def test_a_new_number_of_an_ordinal_column_lies_among_its_neighbours():
    metric = nf.Gower.fit([[1], [10], [1000]], ordinal=[0])
    assert_allclose(nf.cdist([[505.0], [2000.0], [np.nan]], [[1.0]], metric).ravel(), [0.75, 1, np.nan])


def test_asymmetric_columns_through_a_tree(forced_tree):
    cells = np.random.default_rng(0).uniform(size=(400, 4))
    cells[:, 2:] = cells[:, 2:] < 0.3
    metric = nf.Gower.fit(cells[:9], asymmetric=[2, 3])
    expected = nf.cdist(cells[:50], cells, metric).argsort(axis=1, kind="stable")[:, :5]
    assert (nf.kneighbors(cells[:50], cells, metric, k=5).index == expected).all()
    assert forced_tree


def test_the_effective_metric_alone_carries_the_weights():
    model = KMeans(2, metric="gower", metric_params={"w": {"age": 5}}, random_state=0).fit(HOMES)
    expected = nf.cdist(HOMES, model.cluster_centers_, nf.Gower.fit(HOMES), w=[5, 1, 1, 1, 1, 1])
    assert_allclose(nf.cdist(HOMES, model.cluster_centers_, model.effective_metric_), expected)
    assert_allclose(model.transform(HOMES), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ordinal": ["region"]}, "has no order"),
        ({"ordinal": {"grade": ["low", "high"]}}, "'mid' no place"),
        ({"asymmetric": ["size"]}, "'size' must hold booleans"),
        ({"asymmetric": ["fire"], "categorical": ["fire"]}, "two kinds"),
    ],
)
def test_kinds_that_cannot_apply_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nf.Gower.fit(HOMES, **arguments)
