"""Training and test rows by their time."""

import pandas as pd
import pytest

from tests.pipeline.prepared import sides
from tests.samples import frame_of, keyed, noisy, write


@pytest.mark.parametrize(
    ("times", "settings", "training", "test"),
    [
        (pd.date_range("2025-01-01", periods=240, freq="h"), "test_last=12h", range(228), range(228, 240)),
        (
            pd.date_range("2025-01-01", periods=240, freq="h"),
            "test_last=1d train_last=1w",
            range(48, 216),
            range(216, 240),
        ),
        (pd.date_range("2025-01-01", periods=90).date, "test_last=1mo train_last=1mo", range(28, 59), range(59, 90)),
        (pd.date_range("2025-01-01", periods=90).date, "train_last=30d holdout=0", range(60, 90), []),
        (pd.date_range("2025-01-01", periods=90).date, "test_last=1w filters=[key,<,50]", range(43), range(43, 50)),
        (
            pd.date_range("2025-01-01", periods=3, freq="MS", tz="Europe/Berlin").repeat(20),
            "test_last=1mo",
            range(40),
            range(40, 60),
        ),
    ],
)
def test_windows_count_back_from_the_newest_row(tmp_path, times, settings, training, test):
    path = write(keyed(len(times), at=times).sample(frac=1, random_state=0), tmp_path / "a.parquet")
    assert sides(path, "data.time=at", *(f"data.{each}" for each in settings.split())) == [set(training), set(test)]


@pytest.mark.parametrize(
    ("values", "span"),
    [(["2013-10", "2013-11", "2013-12", "2014-01"], "1mo"), ([f"2013-12-0{d}" for d in "1234"], "1d")],
)
def test_files_that_partition_keys_rule_out_are_not_opened(tmp_path, values, span):
    frame = keyed(160)
    for at, value in enumerate(values):
        write(frame[40 * at : 40 * at + 40], tmp_path / f"when={value}" / "site=a" / "part.parquet")
    write(frame[:0], tmp_path / f"when=2020{values[0][4:]}" / "site=a" / "empty.parquet")
    write(frame.assign(key=-1), tmp_path / f"when=2019{values[0][4:]}" / "site=a" / "filtered.parquet")
    for damaged in (f"when={values[0]}/site=a", f"when=2021{values[0][4:]}/site=b"):
        write(frame, tmp_path / damaged / "part.parquet").write_bytes(b"PAR1 damaged")
    window = ("data.time=when", f"data.test_last={span}", f"data.train_last=2{span[1:]}")
    found = sides(tmp_path, *window, "data.filters=[[site, ==, a], [key, '>=', 0]]")
    assert found == [set(range(40, 120)), set(range(120, 160))]


def test_the_window_is_counted_without_the_test_files(train, tmp_path):
    for day in range(1, 6):
        test = write(frame_of(*noisy(50 + day, seed=day)), tmp_path / f"day=2025-01-0{day}" / "a.parquet")
    for span, rows in (("1d", 54), ("3d", 52 + 53 + 54)):
        job = (f"data.test={test}", "data.time=day", f"data.train_last={span}")
        assert train(tmp_path, *job, command="check").result["train_rows"] == rows
