"""A frame's column is read in one way by its job, by the loaded model and through MLflow, whatever its dtype."""

import datetime as dt
import enum
from decimal import Decimal

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline import DataError, Job, load_model
from pipeline.api.upload import uploaded
from pipeline.config.loading import config_of
from pipeline.data.chunks import WINDOW, plan_chunks
from pipeline.data.dataset import dataset_of

ROWS = 120
Level = enum.Enum("Level", "LOW MIDDLE HIGH")
DAYS = [dt.date(2025, 1, 6), dt.date(2025, 4, 9), dt.date(2025, 9, 13)]
TIMES = pd.to_datetime(DAYS)
WORDS, NUMBERS = ["a", "b", "c"], [0, 1, 4]


def arrow(values, kind):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array([*values, None]).cast(kind)))


def series(values, dtype=None):
    return pd.Series([*values, None], dtype=dtype)


def categorical(values):
    return pd.Series(pd.Categorical.from_codes([0, 1, 2, -1], values))


# Three values and a null in some dtype, and plain values that say the same.
COLUMNS = {
    "cut": (pd.cut(series([0.5, 1.5, 2.5]), [0, 1, 2, 3]), WORDS),
    "qcut": (pd.qcut(series([0.5, 1.5, 2.5]), 3), WORDS),
    "cut of times": (pd.cut(series(TIMES), 3), WORDS),
    "interval": (series(pd.interval_range(0, 3)), WORDS),
    "interval objects": (series(pd.interval_range(0, 3), object), WORDS),
    "mixed": (series([True, 1, "c"], object), WORDS),
    "enum": (series(Level, object), WORDS),
    "mixed categories": (categorical([1, "b", 2.5]), WORDS),
    "integer categories": (categorical([1, 2, 3]), WORDS),
    "nullable categories": (categorical(pd.array([1, 2, 3], "Int16")), WORDS),
    "decimal categories": (categorical(list(map(Decimal, "123"))), WORDS),
    "tuple categories": (categorical(pd.Index([(1, "a"), (1, "b"), (2, "a")], tupleize_cols=False)), WORDS),
    "timedelta categories": (categorical(pd.to_timedelta([1, 2, 3], "D")), WORDS),
    "sparse text": (series(WORDS, object).astype(pd.SparseDtype(object)), WORDS),
    "string": (series(WORDS, "string"), WORDS),
    "arrow string": (arrow(WORDS, pa.large_string()), WORDS),
    "arrow string view": (arrow(WORDS, pa.string_view()), WORDS),
    "arrow binary": (arrow(WORDS, pa.binary()), WORDS),
    "arrow dictionary": (arrow(WORDS, pa.dictionary(pa.int8(), pa.string())), WORDS),
    "sparse": (series(NUMBERS).astype(pd.SparseDtype(float, 0.0)), NUMBERS),
    "sparse integers": (
        pd.Series(pd.arrays.SparseArray([*NUMBERS, np.nan], dtype=pd.SparseDtype(int, np.nan))),
        NUMBERS,
    ),
    "nullable": (series(NUMBERS, "UInt8"), NUMBERS),
    "mixed numbers": (series([False, 1.0, Decimal(4)], object), NUMBERS),
    "long double": (series(NUMBERS).astype(np.longdouble), NUMBERS),
    "arrow integer": (arrow(NUMBERS, pa.int16()), NUMBERS),
    "arrow half": (arrow([0.0, 1.0, 4.0], pa.float16()), NUMBERS),
    "arrow decimal": (arrow(NUMBERS, pa.decimal128(25, 2)), NUMBERS),
    "arrow boolean": (arrow([True, False, True], pa.bool_()), [1, 0, 1]),
    "arrow list": (arrow([[0, 1], [1, 1], [4, 0]], pa.list_(pa.float32())), [[0, 1], [1, 1], [4, 0]]),
    "period": (series(TIMES.to_period("D")), TIMES),
    "period objects": (series(TIMES.to_period("D"), object), TIMES),
    "period categories": (categorical(TIMES.to_period("D")), TIMES),
    "time categories": (categorical(TIMES.tz_localize("Asia/Tokyo")), TIMES),
    "date categories": (categorical(DAYS), TIMES),
    "dates and times": (
        series([DAYS[0], TIMES[1] + pd.Timedelta("5h"), DAYS[2]]),
        TIMES + pd.to_timedelta([0, 5, 0], "h"),
    ),
    "arrow date": (arrow(DAYS, pa.date32()), TIMES),
    "arrow date64": (arrow(DAYS, pa.date64()), TIMES),
    "arrow time": (arrow(TIMES, pa.timestamp("ms", "UTC")), TIMES),
}


def drawn(column, picks):
    if isinstance(column.dtype, pd.ArrowDtype):  # pandas cannot take rows of every Arrow type
        values = pa.array(column)
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.concat_arrays([values[at : at + 1] for at in picks])))
    return column.take(picks).reset_index(drop=True)


@pytest.fixture
def train(name, tracking):
    def run(frame, **data):
        config = {"data": {"train": frame, "holdout": 0, **data}, "model": {"C": 1, "gamma": 0.01, "tol": 1e-8}}
        config |= {"preprocess": {"timestamps": "calendar"}, "mlflow": {"experiment": name, "model_name": name}}
        return Job(config).train().model_uri

    return run


def read(frame, names, **data):
    """These columns, as a job gets them."""
    with uploaded({"rows": frame}, config_of({"data": data}), None) as (files, _):
        dataset = dataset_of("rows", files["rows"])
        (chunk,) = plan_chunks(dataset, WINDOW, WINDOW)
        return next(chunk.batches(dataset.schema(names, names))).table.to_pydict()


def test_every_dtype_gives_the_model_of_plain_values_on_every_way_in(train):
    draw = np.random.default_rng(0)
    picks = {name: draw.integers(0, 4, ROWS) for name in COLUMNS}
    label = picks["cut"] % 2
    odd = pd.DataFrame({name: drawn(own, picks[name]) for name, (own, _) in COLUMNS.items()} | {"label": label})
    plain = pd.DataFrame({name: drawn(series(twin), picks[name]) for name, (_, twin) in COLUMNS.items()})
    expected = load_model(train(plain.assign(label=label)[30:])).outputs(plain)["score"]

    model = load_model(uri := train(odd[30:], test=odd[:30]))
    assert model.feature_names_in_.tolist() == list(COLUMNS)
    for predict in (model.outputs, mlflow.pyfunc.load_model(uri).predict):
        for rows in (slice(None), slice(0, 1), slice(1, 2), slice(2, 9)):
            np.testing.assert_allclose(predict(odd[rows])["score"], expected[rows], atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "names"),
    [([1, 0], ["1", "0"]), (pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), ["('a', '1')", "('a', '2')"])],
)
def test_any_labels_and_named_index_levels_are_columns(labels, names):
    frame = pd.DataFrame([[1, 2], [3, 4]], columns=labels)
    assert read(frame.rename_axis("key"), [*names, "key"]) == {names[0]: [1, 3], names[1]: [2, 4], "key": [0, 1]}
    index = pd.MultiIndex.from_arrays([pd.interval_range(0, 2), [7, "x"], [1j, 2j]], names=["bin", 5, None])
    assert read(frame.set_axis(index), ["bin", "5"]) == {"bin": ["(0, 1]", "(1, 2]"], "5": ["7", "x"]}


def test_a_model_finds_integer_names_and_the_index_by_name(train):
    X = np.random.default_rng(1).normal(size=(ROWS, 2))
    frame = pd.DataFrame({1: X[:, 0], 0: X[:, 1], 2: X[:, 0] > 0}).rename_axis("row")
    model = load_model(uri := train(frame, label=2, features=[1, 0, "row"]))
    expected = model.outputs(np.column_stack([X, np.arange(ROWS)]))["score"].to_numpy()
    np.testing.assert_array_equal(model.outputs(frame[[0, 1]])["score"], expected)
    np.testing.assert_allclose(mlflow.pyfunc.load_model(uri).predict(frame)["score"], expected)
    np.testing.assert_allclose(model.outputs(frame[5:7])["score"], expected[5:7])
    np.testing.assert_array_equal(model.outputs(frame.reset_index().to_dict("records"))["score"], expected)


@pytest.mark.parametrize(
    "ids",
    [
        pd.Series([2**63 + 1, -1, None], dtype=object),
        pd.Series([10**40 + 1, 10**40 + 2, np.nan], dtype=object),
        pd.Series([2**53 + 1, 0.5, pd.NA], dtype=object),
        pd.Series([2**64 - 1, Decimal(10**19 + 1), None], dtype=object),
        pd.Series([2**60 + 1, 1, np.nan], dtype=object),
        pd.Series([2**64 - 1, 1, None], dtype="UInt64"),
        pd.Series([2**60 + 1, 1, None], dtype="Int64").astype("category"),
    ],
)
def test_an_id_keeps_every_digit(ids):
    assert read(pd.DataFrame({"key": ids}), ["key"], id="key")["key"] == [*ids[:2], None]


def test_a_period_is_its_first_moment_unless_it_is_a_named_feature():
    frame = pd.DataFrame({"month": pd.period_range("1970-03", periods=1, freq="M")})
    assert read(frame, ["month"], time="month") == {"month": [dt.datetime(1970, 3, 1)]}
    assert read(frame, ["month"], features="month") == {"month": [2]}


@pytest.mark.parametrize("values", [[1j, 2j], [[1], "a"], [pd.Period("2025"), pd.Period("2025-01")]])
def test_what_cannot_be_stored_is_refused_by_name_unless_it_is_excluded(values):
    frame = pd.DataFrame({"odd": values, "x": [1, 2]})
    with pytest.raises(DataError, match="column 'odd'"):
        read(frame, ["x"])
    assert read(frame, ["x"], exclude="odd") == read(frame, ["x"], features="x") == {"x": [1, 2]}


def test_the_empty_name_is_refused():
    with pytest.raises(DataError, match="column named ''"):
        read(pd.DataFrame({"": [1], "x": [1]}), ["x"])
