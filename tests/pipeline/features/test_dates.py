"""A timestamp's date as a feature."""

from contextlib import closing
from datetime import date, datetime

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline.cluster.engine import Threads
from pipeline.columns.dates import real_range
from pipeline.columns.kinds import column_of, kind_for, summarise
from pipeline.columns.roles import training_roles
from pipeline.columns.targets import Classes
from pipeline.config.loading import load_config
from pipeline.config.schema import Preprocess
from pipeline.data.dataset import open_dataset
from pipeline.features.initial import Encodings, Table, initial_features
from pipeline.features.preprocessor import fit_preprocessor
from pipeline.features.rows import LabelledRows
from pipeline.prepare.training_rows import training_rows
from pipeline.serve.compatibility import breaking_changes
from svm_core.stored.inputs import Calendar
from tests.pipeline.prepared import sides
from tests.samples import write

DATED = Calendar("at", has_date=True)
DAYS = [str(day) for day in np.arange("2023-01-01", "2025-01-01", dtype="datetime64[D]")]
SCALES = ["auto", "standard", "minmax", "none", "learned"]


def learned(texts, spec=DATED):
    columns, rows = {"at": spec.read_list(texts)}, len(texts)
    sample = LabelledRows(columns, np.zeros((rows, 1)), None, np.arange(rows), None)
    table = Table(rows, summarise(columns, [spec]), lambda cells: [])
    return initial_features([spec], sample, table, Preprocess(), Encodings(crosses=False))


def fitted(texts, scale, timestamps, spec=DATED):
    settings, columns = Preprocess(scale=scale, timestamps=timestamps), {"at": spec.read_list(texts)}
    if scale == "learned":
        return learned(texts, spec).preprocessor(settings)
    return fit_preprocessor([spec], summarise(columns, [spec]), len(texts), settings, columns, clips=True)


def date_feature(preprocessor, texts):
    parts = [each.part for each in preprocessor.transforms["at"]]
    return preprocessor.transform({"at": DATED.read_list(texts)})[:, parts.index(Calendar.DATE)]


def test_the_date_is_the_seconds_on_the_training_zones_clock_in_any_form():
    spec, moment = Calendar("at", "Asia/Tokyo", has_date=True), pd.Timestamp("1969-04-01 06:30:07.9", tz="Asia/Tokyo")
    seconds = (datetime(1969, 4, 1, 6, 30, 7) - datetime(1970, 1, 1)).total_seconds()
    for value in (moment, moment.tz_convert("UTC"), moment.tz_localize(None), "1969-03-31T21:30:07.9Z"):
        for column in (spec.read(pd.Series([value, None])), column_of(pa.array([value, None]), spec)):
            np.testing.assert_array_equal(column[:, -1], [seconds, np.nan])


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo", "America/New_York"])
def test_the_ends_of_the_calendar_do_not_overflow(zone):
    spec, ends = Calendar("at", zone, has_date=True), [date.min, date.max]
    expected = [(day - date(1970, 1, 1)).total_seconds() for day in ends]
    for array in (pa.array(ends), pa.array(map(str, ends))):
        assert column_of(array, spec)[:, -1].tolist() == expected
    assert spec.read_list(ends)[:, -1].tolist() == expected
    aware = pa.array(ends).cast(pa.timestamp("us")).cast(pa.timestamp("us", zone))
    np.testing.assert_allclose(column_of(aware, spec)[:, -1], expected, rtol=0, atol=86_400)
    last = spec.read(pd.Series([pd.Timestamp.max]).dt.tz_localize("UTC"))[0, -1]
    assert last == pytest.approx(2**63 / 1e9, abs=86_400)


@pytest.mark.parametrize(
    ("years", "expected"),
    [
        ([2020], (2020, 2020)),
        ([2010, 2015, 2020], (2010, 2020)),
        ([2020, 2024, 9999], (2020, 2024)),
        ([1, 1900, 1970, *range(2015, 2026), 2099, 9999], (2015, 2025)),
        ([1990, *range(2000, 2026)], (1990, 2025)),
        ([1970, 2025.001, 2025.002, 2025.003, 2025.5], (2025.001, 2025.5)),
    ],
)
def test_sentinels_lie_beyond_a_wide_gap(years, expected):
    year = 365.25 * 86_400
    np.testing.assert_allclose(np.divide(real_range(year * np.array(years)), year), expected)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("timestamps", ["date", "trend"])
def test_sentinels_count_as_the_ends_and_leave_the_real_dates_apart(scale, timestamps):
    preprocessor = fitted([*DAYS, *["9999-12-31"] * 2000, "0001-01-01", "1970-01-01", None], scale, timestamps)
    real = date_feature(preprocessor, DAYS)
    assert 0.99 < np.ptp(real) < 5
    assert np.diff(real).min() > 0.2 * np.diff(real).mean()
    ends = date_feature(preprocessor, ["0001-01-01", "1970-01-01", "9999-12-31", None])
    np.testing.assert_allclose(ends[:3], real[[0, 0, -1]])
    assert real[0] < ends[3] <= real[-1]


@pytest.mark.parametrize("scale", SCALES)
def test_only_a_trend_goes_on_past_the_training_range(scale):
    texts = [DAYS[0], DAYS[-1], "2026-12-31", "2021-01-01", "9999-12-31"]  # two more are 730 days out
    first, last, *beyond = date_feature(fitted(DAYS, scale, "date"), texts)
    np.testing.assert_allclose(beyond, [last, first, last])
    rise = 0 if scale == "learned" else last - first
    expected = [first, last, last + rise, first - rise, last]
    np.testing.assert_allclose(date_feature(fitted(DAYS, scale, "trend"), texts), expected)


def test_the_date_is_scaled_as_a_number_is():
    days = np.arange(len(DAYS))
    for scale, expected in {"standard": (days - days.mean()) / days.std(), "minmax": days / days.mean() - 1}.items():
        np.testing.assert_allclose(date_feature(fitted(DAYS, scale, "date"), DAYS), expected, atol=1e-12)
    assert date_feature(fitted(DAYS[:1] * 3, "auto", "trend"), [*DAYS[:2], None]).tolist() == [0, 0, 0]


@pytest.mark.parametrize("scale", SCALES)
def test_adding_the_date_breaks_no_caller(scale):
    assert not breaking_changes(fitted(DAYS, scale, "calendar", Calendar("at")), fitted(DAYS, scale, "date"))


def test_sweeps_move_one_part_and_keep_a_real_date():
    kind, column = kind_for(DATED), DATED.read_list([None, *DAYS])
    *circles, dates = kind.sweeps(column)
    kind.put(column, -1, "Feb", circles[-1].part)
    kind.put(column, -2, dates.values[3], dates.part)
    assert column[-2:, -1].tolist() == DATED.read_list(["2024-01-01", DAYS[0]])[:, -1].tolist()


@pytest.mark.parametrize("others", [{}, {"x": np.arange(600) % 200}])
def test_the_date_changes_no_split(others, tmp_path):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"at": pd.to_datetime(draw.choice(DAYS, 600)), "label": draw.integers(2, size=600), **others})
    path = write(frame.assign(key=frame.index), tmp_path / "a.parquet")
    assert sides(path, "preprocess.timestamps=date") == sides(path, "preprocess.timestamps=calendar")


def test_the_background_has_the_training_dates():
    kind, column = kind_for(DATED), DATED.read_list([None, *DAYS])
    values, _ = kind.background(DATED, kind.profile(DATED, column, None))
    assert np.isnan(values[-1]).all()
    assert values[:-1, -1].mean() == pytest.approx(column[1:, -1].mean(), abs=86_400)


@pytest.mark.parametrize("otherwise", [None, "9999-12-31"])
def test_a_date_that_only_one_class_has_is_named_as_a_leak(otherwise, tmp_path):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"x": draw.normal(size=len(DAYS)), "label": draw.integers(2, size=len(DAYS))})
    frame["closed"] = [day if label else otherwise for day, label in zip(DAYS, frame["label"], strict=True)]
    dataset, config = (
        open_dataset(str(write(frame, tmp_path / "a.parquet"))),
        load_config(["preprocess.timestamps=date"]),
    )
    with closing(Threads()) as engine:
        rows = training_rows(engine, dataset, training_roles(dataset, config.data), Classes("label"), config)
    assert rows.leakage.columns == ["closed"]


def test_a_trend_reaches_every_way_of_scoring(train, cli, tmp_path):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"at": DAYS, "x": draw.normal(size=len(DAYS))})
    frame["label"] = frame.index / 100 + frame["x"] + draw.normal(0, 0.01, len(frame))
    frame.loc[::50, "at"] = None
    settings = ("model.type=svr", "model.kernel=linear", "preprocess.timestamps=trend")
    uri = train(write(frame, tmp_path / "a.parquet"), *settings).result["model_uri"]

    later = pd.DataFrame({"at": pd.date_range("2026-01-01", periods=300), "x": frame["x"][:300]})
    cli("predict", uri, write(later, tmp_path / "b.parquet"), tmp_path / "out")
    found = pd.read_parquet(tmp_path / "out")["prediction"]
    np.testing.assert_allclose(found, (1096 + later.index) / 100 + later["x"], atol=0.5)
    served = mlflow.pyfunc.load_model(uri).predict(later.astype({"at": str}))
    np.testing.assert_allclose(served["prediction"], found, atol=1e-9)
