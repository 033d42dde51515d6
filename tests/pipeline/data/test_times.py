"""Times in text, in folder names, and as Spark stores them."""

import zoneinfo
from datetime import datetime
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline import load_model
from pipeline.data.times import earlier, instant_of, time_text
from svm_core.stored.inputs import Calendar
from svm_core.stored.timestamps import read_timestamp
from tests.samples import ROOT, frame_of, noisy, write

MODEL = ROOT / "tests" / "fixtures" / "format-2" / "regression"
INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}


def rows_with(**columns):
    """Rows that MODEL can score, numbered in `row`, with these columns beside them."""
    count = len(next(iter(columns.values())))
    return dict(frame_of(*noisy(count, 3))) | {"row": np.arange(count)} | columns


@pytest.fixture
def rows_kept(cli, tmp_path):
    def call(location, condition):
        cli("predict", MODEL, location, tmp_path / "out.parquet", "data.id=row", f"data.filters=[{condition}]")
        return sorted(pd.read_parquet(tmp_path / "out.parquet")["row"])

    return call


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("20240709081559Z", "2024-07-09T08:15:59+00:00"),
        ("20240709081559.25+0530", "2024-07-09T08:15:59.250000+05:30"),
        ("202407090815", "2024-07-09T08:15:00"),
        ("20240709T081559z", "2024-07-09T08:15:59+00:00"),
        ("20240709", "2024-07-09T00:00:00"),
        ("2024-W28-2", "2024-07-09T00:00:00"),
        ("2024-07-09 08:15:59 -03", "2024-07-09T08:15:59-03:00"),
        ("2024-07-09T08:15:59,123456789", "2024-07-09T08:15:59.123456"),
        ("2024-07-09_08:15", "2024-07-09T08:15:00"),
        ("2024-07-09-08", "2024-07-09T08:00:00"),
    ],
)
def test_text_is_read_as_the_time_it_names(text, expected):
    assert read_timestamp(text).isoformat() == expected


@pytest.mark.parametrize(
    "text",
    [
        "2024-07-09+01:00",
        "2024-07-09-05:00",
        "2024-07-09-08-15",
        "2024-07-09T08-15",
        "2024-07-09T08.5",
        "2024-07-09T08:15.5",
        "2024-07-09T08:15+01:75",
        "2024-07-09108:15",
        "2024-02-30",
        "1701011210",
        "1701011210000",
        "",
    ],
)
def test_text_that_could_be_misread_is_refused(text):
    with pytest.raises(ValueError, match="is not a time in ISO form"):
        read_timestamp(text)


def test_a_model_reads_a_time_without_separators():
    spec = Calendar("t", "UTC")
    expected = spec.read(pd.Series([datetime(2024, 7, 9, 8, 15, 59)]))
    np.testing.assert_array_equal(spec.read_list(["20240709081559Z"]), expected)


def test_int96_times_may_lie_beyond_the_years_of_nanoseconds(rows_kept, tmp_path):
    days = [datetime(1, 1, 1), datetime(1500, 6, 1), datetime(2024, 1, 1), datetime(9999, 12, 31, 23, 59, 59), None]
    path = write(rows_with(until=pa.array(days, pa.timestamp("us"))), tmp_path / "spark.parquet", **INT96)
    assert rows_kept(path, "[until, '>', '2300-01-01']") == [3]
    assert rows_kept(path, "[until, '<', '1600-01-01']") == [0, 1]


def test_the_ends_of_the_calendar_can_bound_a_window():
    assert time_text(instant_of("0001-01-01") - 1, "UTC") == "0000-12-31"
    last = instant_of("9999-12-31T23:30Z")
    assert time_text(last, "Asia/Tokyo") == "9999-12-31"
    assert earlier(last, "2mo", "Asia/Tokyo") == instant_of("9999-10-31T23:30Z")


def test_a_model_of_int96_times_gives_one_instant_one_answer(train, tmp_path):
    times = pd.date_range("2024-01-01", periods=240, freq="7h")
    path = write({"t": times, "label": (times.hour < 12).astype(int)}, tmp_path / "spark.parquet", **INT96)
    model = load_model(train(path, "model.type=lda", "preprocess.timestamps=calendar").result["model_uri"])
    one_instant = ["2024-02-01T05:00Z", "2024-02-01T14:00+09:00", "2024-01-31T21:00-08:00", "2024-02-01T05:00"]
    assert model.predict(pd.DataFrame({"t": one_instant})).tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    "keys",
    [
        ["2024-07-08 22:00:00.000000Z", "2024-07-09 22:00:00.000000Z", "9999-12-31 22:00:00.000000Z"],
        ["2024-07-10T06:00+09:00", "2024-07-10 00:00:00+02", "2024-07-09T18:00-0500"],
        ["20240709215959Z", "20240709220000Z", "20240709220001Z"],
        ["2024-07-09", "2024-07-09T22", "9999-12-31 00:00:00"],
    ],
)
def test_partition_keys_that_are_times_are_compared_as_times(rows_kept, tmp_path, keys):
    for row, key in enumerate(keys):
        write(rows_with(row=[row]), tmp_path / "in" / f"at={quote(key)}" / "part.parquet")
    assert rows_kept(tmp_path / "in", "[at, '<', '2024-07-10T00:00:00+02:00']") == [0]
    assert rows_kept(tmp_path / "in", "[at, '==', '2024-07-10T00:00:00+02:00']") == [1]


def test_a_key_that_the_files_hold_too_is_compared_in_their_zone(rows_kept, tmp_path):
    for row, day in enumerate(pd.date_range("2024-07-08", periods=3, tz="Asia/Tokyo")):
        write(rows_with(row=[row], day=[day]), tmp_path / "in" / f"day={quote(str(day))}" / "part.parquet")
    assert rows_kept(tmp_path / "in", "[day, '>=', '2024-07-09']") == [1, 2]


def test_text_is_put_in_order_with_a_time_as_times(rows_kept, cli, tmp_path):
    path = write(rows_with(at=["2024-07-10T06:00+09:00", "2024-07-09 23:00", "2024-07"]), tmp_path / "in.parquet")
    assert rows_kept(path, "[at, '<', '2024-07-09T22:00Z']") == [0, 2]
    write(rows_with(at=["09/07/2024"]), path)
    refused = cli("predict", MODEL, path, tmp_path / "out.parquet", "data.filters=[[at, '<', '2024-01-01']]", code=3)
    assert "'09/07/2024' is not a time" in refused.error


@pytest.fixture
def no_system_zones():
    before = zoneinfo.TZPATH
    zoneinfo.reset_tzpath([])
    zoneinfo.ZoneInfo.clear_cache(only_keys=["Canada/Newfoundland"])
    yield
    zoneinfo.reset_tzpath(before)


def test_a_legacy_zone_is_read_and_written_on_a_system_without_it(no_system_zones, cli, tmp_path):
    noon = int(pd.Timestamp("2024-01-01T15:30Z").timestamp()) * 1000
    times = pa.array([noon - 1, noon], pa.timestamp("ms", "Canada/Newfoundland"))
    path = write(rows_with(t=times), tmp_path / "in.parquet")
    cli("predict", MODEL, path, tmp_path / "out.csv", "data.id=t", "data.filters=[[t, '>=', '2024-01-01T12:00']]")
    assert pd.read_csv(tmp_path / "out.csv")["t"].tolist() == ["2024-01-01 15:30:00.000Z"]


def test_an_unknown_zone_is_named(train, tmp_path):
    path = write(rows_with(t=pa.array(range(20), pa.timestamp("ms", "Mars/Olympus"))), tmp_path / "in.parquet")
    for setting in ("data.time=t", "preprocess.timestamps=calendar"):
        assert "unknown time zone 'Mars/Olympus'" in train(path, setting, code=3).error
