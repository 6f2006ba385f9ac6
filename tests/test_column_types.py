"""Each dtype of pandas, polars and Arrow is a number, rank, time, category or vector, or is refused by name."""

import datetime as dt
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import nearfield as nf
from nearfield.cluster import KMeans, KMedoids, linkage
from nearfield.features import CentroidFeatures

# Three cells a, b, c, where b lies a quarter of the way from a to c, and then a missing one.
NUMBERS, FLAGS, WORDS = [1, 2, 5, None], [False, False, True, None], ["low", "mid", "high", None]
DECIMALS = [*map(Decimal, NUMBERS[:3]), None]
DAYS = [*(dt.date(2024, 1, day) for day in NUMBERS[:3]), None]
MOMENTS = [*(dt.datetime(2024, 1, day) for day in NUMBERS[:3]), None]
SPANS = [*(dt.timedelta(day) for day in NUMBERS[:3]), None]
CLOCKS = [*(dt.time(hour) for hour in NUMBERS[:3]), None]
MONTHS = pd.Series(["2024-01", "2024-02", "2024-05", None], dtype="period[M]")
BANDS = pd.Series(pd.arrays.IntervalArray.from_tuples([(0, 1), (1, 5), (5, 99), None]))
VECTORS = [[1, 1], [2, 2], [5, 5], None]
BYTES = [b"a", b"b", b"c", None]
GOWER = {"quantity": [0.25, 1, 0.75], "flag": [0, 1, 1], "rank": [0.5, 1, 0.5], "category": [1, 1, 1]}
INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]


def pandas_columns():
    numbers = [*INTEGERS, "Float32", "Float64", "float16", "float32", "float64", "Sparse[float]", object]
    yield from (("quantity", pd.Series(NUMBERS).astype(dtype)) for dtype in numbers)
    yield from (("quantity", pd.Series(MOMENTS, dtype=f"M8[{unit}]")) for unit in ("s", "ms", "us", "ns"))
    yield from (("quantity", pd.Series(SPANS, dtype=f"m8[{unit}]")) for unit in ("s", "ns"))
    zoned = pd.Series(MOMENTS).dt.tz_localize("Asia/Tokyo")
    yield from (("quantity", each) for each in (zoned, MONTHS, zoned.astype(object), MONTHS.astype(object)))
    yield from (("quantity", pd.Series(cells, dtype=object)) for cells in (DECIMALS, DAYS, SPANS, CLOCKS, VECTORS))
    yield from (("flag", pd.Series(FLAGS, dtype=dtype)) for dtype in ("boolean", object))
    yield from (("rank", pd.Series(pd.Categorical(cells, cells[:3], True))) for cells in (WORDS, NUMBERS, MOMENTS))
    yield from (("rank", each) for each in (BANDS, BANDS.astype(object), pd.cut(pd.Series(NUMBERS), [0, 1, 4, 9])))
    yield from (("category", pd.Series(WORDS, dtype=dtype)) for dtype in (None, object, "string", "string[pyarrow]"))
    yield from (("category", pd.Series(cells, dtype="category")) for cells in (WORDS, NUMBERS, MOMENTS, MONTHS))
    yield from (("category", pd.Series(cells)) for cells in (BYTES, [(0, 1), (0, 2), (0, 5), None]))


def polars_columns():
    numbers = [getattr(pl, name) for name in (*INTEGERS, "Int128", "Float32", "Float64")]
    yield from (("quantity", pl.Series(NUMBERS).cast(dtype)) for dtype in numbers)
    yield from (("quantity", pl.Series(cells)) for cells in (DECIMALS, DAYS, MOMENTS, SPANS, CLOCKS, VECTORS))
    yield "quantity", pl.Series(MOMENTS).dt.cast_time_unit("ns").dt.replace_time_zone("Asia/Tokyo")
    yield "quantity", pl.Series(VECTORS, dtype=pl.Array(pl.Float32, 2))
    yield "quantity", pl.Series(NUMBERS, dtype=pl.Object)
    yield "flag", pl.Series(FLAGS)
    yield "rank", pl.Series(WORDS, dtype=pl.Enum(WORDS[:3]))
    yield from (
        ("category", each) for each in (pl.Series(WORDS), pl.Series(WORDS, dtype=pl.Categorical), pl.Series(BYTES))
    )


def arrow_columns():
    yield from (("quantity", pa.array(NUMBERS).cast(name.lower())) for name in (*INTEGERS, "float32", "float64"))
    yield "quantity", pa.array(np.array([1, 2, 5, 0], np.float16), mask=np.arange(4) == 3)
    typed = [
        (DECIMALS, [pa.decimal128(5), pa.decimal256(5)]),
        (DAYS, [pa.date32(), pa.date64()]),
        (MOMENTS, [pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo")]),
        (SPANS, [pa.duration("s"), pa.duration("ns")]),
        (CLOCKS, [pa.time32("s"), pa.time64("ns")]),
        (VECTORS, [pa.list_(pa.int8()), pa.large_list(pa.float64()), pa.list_(pa.float32(), 2)]),
    ]
    yield from (("quantity", pa.array(cells, kind)) for cells, kinds in typed for kind in kinds)
    yield from (("quantity", each) for each in (pc.run_end_encode(pa.array(NUMBERS)), pa.array(MONTHS)))
    yield "flag", pa.array(FLAGS)
    yield "flag", pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 0, 1, None], pa.int8()))
    yield "rank", pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, None]), WORDS[:3], ordered=True)
    yield "rank", pa.array(BANDS)
    yield from (("category", pa.array(WORDS, kind)) for kind in (pa.string(), pa.large_string(), pa.string_view()))
    yield from (("category", pa.array(BYTES, kind)) for kind in (pa.binary(), pa.binary(1), pa.binary_view()))
    yield from (("category", pa.array(cells).dictionary_encode()) for cells in (WORDS, NUMBERS))


def frames():
    for kind, column in pandas_columns():
        yield pytest.param(kind, pd.DataFrame({"c": column}), id=f"pandas {column.dtype}")
    for kind, column in polars_columns():
        yield pytest.param(kind, pl.DataFrame({"c": column}), id=f"polars {column.dtype}")
    for kind, column in arrow_columns():
        yield pytest.param(kind, pa.table({"c": pa.chunked_array([column[:1], column[1:]])}), id=f"table {column.type}")
        yield pytest.param(kind, pa.record_batch({"c": column}), id=f"batch {column.type}")
        yield pytest.param(kind, pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(column)}), id=f"in {column.type}")


@pytest.mark.parametrize(("kind", "frame"), list(frames()))
def test_every_dtype_has_its_kind(kind, frame):
    ab, ac, bc = GOWER[kind]
    expected = np.array([ab, ac, np.nan, bc, np.nan, np.nan])
    for metric in ("gower", pickle.loads(pickle.dumps(nf.Gower.fit(frame)))):
        assert_allclose(nf.pdist(frame, metric), expected, rtol=1e-15)
    assert_array_equal(nf.pdist(frame, "hamming"), np.ceil(expected))
    for estimator in (KMeans, KMedoids):  # their centres, as the user would write them, read back as the same cells
        model = estimator(1, metric="gower", random_state=0).fit(frame[:3])
        assert model.transform(frame[:3]).sum() == pytest.approx(model.inertia_)
        assert model.inertia_ == pytest.approx(min(ab + ac, ab + bc))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"c": [1j, 2j]}),
        pd.DataFrame({"c": [{"a": 1}] * 2}),
        pd.DataFrame({"c": [[1], [1, 2]]}),
        pd.DataFrame({"c": [dt.date(2024, 1, 1), dt.timedelta(1)]}),
        pl.DataFrame({"c": [{"a": 1}] * 2}),
        pl.DataFrame({"c": [[[1]], [[2]]]}),
        pa.table({"c": [{"a": 1}] * 2}),
        pa.table({"c": pa.array([[("a", 1)]] * 2, pa.map_(pa.string(), pa.int8()))}),
        pa.table({"c": pa.array([(1, 0, 0)] * 2, pa.month_day_nano_interval())}),
    ],
)
@pytest.mark.parametrize("metric", ["euclidean", "gower", "hamming"])
def test_other_dtypes_are_refused_by_name(frame, metric):
    with pytest.raises((TypeError, ValueError), match=r"column 'c(\[0\])?' of X"):
        nf.pdist(frame, metric)


@pytest.mark.parametrize("column", [pd.Series([None] * 2), pl.Series([None] * 2), pa.nulls(2)], ids=type)
def test_a_column_of_nothing_suits_any_kind(column):
    make = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}.get(type(column), pa.table)
    for cells in (NUMBERS, DAYS, WORDS):
        metric = nf.Gower.fit(pd.DataFrame({"c": cells[:2], "d": [0, 2]}))
        assert nf.pdist(make({"c": column, "d": [0, 1]}), metric) == 0.5


@pytest.mark.parametrize("dtype", ["boolean", "Int64", "Float32"])
def test_the_last_row_counts_as_much_as_the_first(dtype):
    frame = pd.DataFrame({"c": pd.array([1] * 19_999 + [None], dtype)})
    assert_array_equal(nf.cdist(frame, [[0]])[-2:, 0], [1, np.nan])
    assert KMedoids(1, metric="hamming").fit(pd.Series(["ab", "ab", "ac"])).cluster_centers_ == ["ab"]
    with pytest.raises(ValueError, match="row 0 of X has a missing"):
        KMedoids(1, metric="jaccard").fit(pd.Series([None, {1}, {2}]))


def ranks(cells, order=("low", "mid", "high")):
    return pd.DataFrame({"c": pd.Categorical(cells, order, ordered=True)})


def test_the_center_of_ranks_is_a_median_and_a_level():
    for cells, median in ((["low", "low", "mid", "high", "high"], "mid"), (["high", "low"], "low")):
        assert KMeans(1, metric="gower").fit(ranks(cells)).cluster_centers_.tolist() == [[median]]
    months = pd.DataFrame({"c": MONTHS[:2]})
    assert CentroidFeatures(1).fit(months).cluster_centers_.tolist() == [[MONTHS[0]]]


def test_a_fitted_order_holds_for_any_later_batch():
    training = ranks(WORDS[:3])
    metric = nf.Gower.fit(training)
    for batch in (pd.DataFrame({"c": ["high", "huge"]}), ranks(["high", "huge"], ["huge", "high"])):
        assert nf.cdist(batch, training, metric).tolist() == [[1, 0.5, 0], [1, 1, 1]]
    assert nf.pdist([["huge"], ["tiny"], ["huge"]], metric).tolist() == [1, 0, 1]
    assert nf.pdist(training, nf.Gower.fit(training, categorical="c")).tolist() == [1, 1, 1]
    assert nf.cdist([["mid"]], training, "gower").tolist() == [[0.5, 0, 0.5]]
    with pytest.raises(ValueError, match="different orders"):
        nf.cdist(ranks(["low"], ["mid", "low"]), training, "gower")


@pytest.mark.parametrize("other", [NUMBERS, SPANS, DAYS, MONTHS.dt.asfreq("D"), ["2024-01"] * 4], ids=range(5))
def test_time_is_never_compared_with_another_kind(other):
    months, other = pd.DataFrame({"c": MONTHS}), pd.DataFrame({"c": other})
    for metric in ("gower", nf.Gower.fit(months)):
        with pytest.raises(TypeError, match=r"column 'c' of XA.*one type"):
            nf.cdist(other, months, metric)


def test_gower_in_format_1_keeps_its_answers():
    metric, model = pickle.loads((Path(__file__).parent / "stored" / "gower-ranks-1.pickle").read_bytes())
    frame = ranks(WORDS[:3]).assign(clock=CLOCKS[:3], day=DAYS[:3])
    assert_allclose(nf.pdist(frame, metric), [2.25 / 3, 1, 2.75 / 3])
    assert_allclose(model.transform(frame)[:, 0], [0.25 / 3, 2 / 3, 2.75 / 3])


ROWS = [[0.0, 0.0], [3.0, 4.0]]
VECTOR_COLUMNS = [
    pd.Series(ROWS),
    pd.Series(list(map(tuple, ROWS))),
    pd.Series(list(np.array(ROWS)), index=["a", "b"]),
    pl.Series(ROWS),
    pl.Series(ROWS, dtype=pl.Array(pl.Float64, 2)),
    pa.array(ROWS),
    pd.DataFrame({"v": ROWS}),
    pl.DataFrame({"v": [[0], [3]], "w": [0, 4]}),
    xarray.DataArray(ROWS),
]


@pytest.mark.parametrize("given", VECTOR_COLUMNS, ids=range(len(VECTOR_COLUMNS)))
def test_vectors_are_records(given):
    assert nf.pdist(given) == 5
    assert nf.paired(given, given).tolist() == [0, 0]
    assert nf.kneighbors(given, k=1).distance.tolist() == [[5], [5]]
    assert linkage(given).tolist() == [[0, 1, 5, 2]]
    model = KMeans(1).fit(given)
    assert (model.n_features_in_, model.cluster_centers_.tolist()) == (2, [[1.5, 2]])
    assert model.transform(given).tolist() == [[2.5], [2.5]]
    assert CentroidFeatures(1, scale=None).fit_transform(given).tolist() == [[2.5], [2.5]]


def test_float32_vectors_stay_so():
    column = pd.Series(list(np.float32(ROWS)))
    assert nf.nearest(column, column.to_frame()).distance.dtype == np.float32


@pytest.mark.parametrize("table", [pd.DataFrame({"age": [1, 2], "region": ["a", "b"]}), [[1, "a"], [2, "b"]]], ids=type)
def test_text_among_numbers_is_sent_to_the_metric_for_mixed_tables(table):
    for call in (nf.pdist, KMeans(2).fit, CentroidFeatures(2, metric="cosine").fit):
        with pytest.raises((TypeError, ValueError), match="gower"):
            call(table)


def test_a_numbering_out_of_order_is_a_set_of_names():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)) * [1, 100])
    assert_allclose(nf.pdist(frame[[1, 0]], "seuclidean", V=frame.var()), nf.pdist(frame, "seuclidean"))
    metric = nf.Mahalanobis(pd.DataFrame(np.eye(2)))
    nf.pdist(frame, metric)
    with pytest.raises(ValueError, match="unclear"):
        nf.pdist(frame[[1, 0]], metric)


def test_arrow_chunks_share_one_order():
    parts = [pa.Table.from_pandas(each) for each in (ranks(["low", "high"], ["low", "high"]), ranks(["mid"]))]
    assert nf.pdist(pa.concat_tables(parts), "gower").tolist() == [1, 0.5, 0.5]
    bands = pa.Table.from_pandas(pd.DataFrame({"c": pd.cut([1, 5, 9], [0, 3, 6, 10])}))
    assert nf.pdist(bands, "gower").tolist() == [0.5, 1, 0.5]


def test_time_keeps_its_nanoseconds_and_its_zone():
    spans = pd.DataFrame({"c": pd.to_timedelta([1, 2, 3, 100, 101, 102], unit="ns")})
    model = KMeans(2, metric="gower", init=spans[::5]).fit(spans)
    assert model.predict(spans).tolist() == [0, 0, 0, 1, 1, 1]
    clocks = [
        dt.time(hour, tzinfo=dt.timezone(dt.timedelta(hours=ahead))) for hour, ahead in ((12, 0), (13, 1), (14, 0))
    ]
    assert nf.pdist(pd.DataFrame({"c": clocks}), "gower").tolist() == [0, 1, 1]
    assert nf.cdist(pd.DataFrame({"c": [np.nan], "b": [1]}), spans[:2].assign(b=[1, 2]), "gower").tolist() == [[0, 1]]


def test_vectors_keep_long_integers_their_width_and_their_name():
    for make in (pa.table, pl.DataFrame):
        assert nf.pdist(make({"v": [[2**60, 0], [2**60 + 1, None]]}), "nan_euclidean") == np.sqrt(2)
    frame = pa.table({"v": pa.array([[0, 0], [3, 4], None], pa.list_(pa.float64(), 2)), "z": [0, 9, 1]})
    assert nf.cdist(frame[2:], frame[:1], "nan_euclidean") == np.sqrt(3)
    assert nf.pdist(frame[:2], w=pd.Series({"z": 0, "v": 1})) == 5
    for categorical in ("v", pd.Series({"z": False, "v[0]": True, "v[1]": True})):
        assert nf.Gower.fit(frame, categorical=categorical).ranges.tolist() == [0, 0, 9]
    assert KMeans(1).fit(frame[:2]).get_feature_names_out(["v", "z"]).tolist() == ["kmeans0"]
