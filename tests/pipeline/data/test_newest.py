"""Tables whose files gain and lose columns."""

import json
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline import DataError, load_model
from pipeline.config.schema import Data
from pipeline.splitting.sources import open_for_scoring
from tests.pipeline.data.tables import whole
from tests.samples import frame_of, noisy, write

UUIDS = ("f3a1c2d4-2099-12ab-8cde-0123456789ab", "0b7e9f10-1111-4abc-9def-ba9876543210")


def written_at(second, rows, path):
    os.utime(write(rows, path), (second, second))


@pytest.mark.parametrize(
    ("older", "newer", "seconds"),
    [
        ("part-9.parquet", "part-10.parquet", (2, 1)),
        ("shop=z/day=2025-01-31/a.parquet", "shop=a/day=2025-02-01/b.parquet", (2, 1)),
        ("year=2025/month=9/z.parquet", "year=2025/month=10/a.parquet", (2, 1)),
        ("2024/12/31/z.parquet", "2025/01/01/a.parquet", (2, 1)),
        ("west_20250131.parquet", "east_20250201.parquet", (2, 1)),
        ("region=2/a.parquet", "region=1/a.parquet", (1, 2)),
        ("old.parquet", "new.parquet", (1, 2)),
        (f"part-00001-{UUIDS[0]}.parquet", f"part-00000-{UUIDS[1]}.parquet", (1, 2)),
        ("a.parquet", "b.parquet", (1, 1)),
    ],
)
def test_an_added_column_is_null_and_a_lost_one_is_an_error(older, newer, seconds, tmp_path):
    written_at(seconds[0], {"x": [1], "lost": [1.0]}, tmp_path / older)
    written_at(seconds[1], {"x": [2], "added": ["a"]}, tmp_path / newer)
    assert whole(tmp_path, ["x", "added"]).sort_by("x")["added"].to_pylist() == [None, "a"]
    with pytest.raises(DataError, match=rf"{newer} has no column 'lost'.*data\.exclude"):
        whole(tmp_path, ["lost"])


def test_one_feed_of_the_last_day_can_lose_a_column(tmp_path):
    for second, path in enumerate(("day=2025-01-01/a", "day=2025-01-02/a", "day=2025-01-02/b")):
        written_at(second, {"x": [1]} | ({} if second == 1 else {"lost": [1]}), tmp_path / f"{path}.parquet")
    with pytest.raises(DataError, match=r"2025-01-02/a\.parquet has no column 'lost'"):
        whole(tmp_path, ["lost"])


def test_the_times_in_the_rows_count_before_numbers_and_the_time_of_writing(tmp_path):
    written_at(1, {"at": pd.to_datetime(["2024-01-01", "2025-02-01"]), "added": [1, 2]}, tmp_path / "1.parquet")
    written_at(2, {"at": pd.to_datetime(["2025-01-01"])}, tmp_path / "2.parquet")
    assert open_for_scoring(str(tmp_path), Data(time="AT")).schema(["added"]).names == ["added"]
    with pytest.raises(DataError, match=r"data\.exclude"):
        open_for_scoring(str(tmp_path), Data()).schema(["added"])


def test_a_file_with_none_of_the_columns_asked_for_keeps_its_rows(tmp_path):
    write({"x": [1, 2, 3]}, tmp_path / "1.parquet")
    write(pa.table({"x": [4], "v": [[1.0, 2.0]]}), tmp_path / "2.parquet")
    assert whole(tmp_path, ["v"])["v"].to_pylist() == [None, None, None, [1.0, 2.0]]


def test_added_columns_give_the_model_of_written_nulls(train, cli, tracking, tmp_path):
    frame = frame_of(*noisy(400, 3)).assign(plan=["a", "b"] * 200)
    write(frame[:150].drop(columns=["x0", "plan"]), tmp_path / "grown" / "1.parquet")
    write(frame[150:], tmp_path / "grown" / "2.parquet")
    frame.loc[:149, ["x0", "plan"]] = None
    grown, filled = train(tmp_path / "grown"), train(write(frame, tmp_path / "filled.parquet"))
    assert grown.log.count("column 'x0' is missing from 1 older file(s)") == 1
    with open(tracking.download_artifacts(grown.result["run_id"], "data.json", str(tmp_path))) as facts:
        assert json.load(facts)["train"]["rows_without_column"] == {"x0": 150, "plan": 150}

    scored = cli("predict", grown.result["model_uri"], tmp_path / "grown", tmp_path / "out.parquet")
    assert "null in their 150 rows" in scored.log
    expected = load_model(filled.result["model_uri"]).outputs(frame)["score"]
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "out.parquet")["score"], expected, atol=1e-2)

    write(frame[150:].drop(columns="x1"), tmp_path / "grown" / "3.parquet")
    assert (
        "3.parquet has no column 'x1'" in cli("evaluate", grown.result["model_uri"], tmp_path / "grown", code=3).error
    )
    assert "data.exclude" in train(tmp_path / "grown", code=3).error
    train(tmp_path / "grown", "data.exclude=x1", command="check")


@pytest.mark.parametrize("key", ["weight", "id", "time"])
def test_no_file_may_lack_the_weight_the_id_or_the_time(key, train, tmp_path):
    frame = frame_of(*noisy(60, 3)).assign(weight=1.0, id=range(60), time=pd.Timestamp("2025-01-01"))
    write(frame[:30].drop(columns=key), tmp_path / "1.parquet")
    write(frame[30:], tmp_path / "2.parquet")
    assert f"1.parquet has no column '{key}' (data.{key})" in train(tmp_path, f"data.{key}={key}", code=3).error


def test_only_older_files_may_lack_the_label(train, tmp_path):
    frame = frame_of(*noisy(100, 3))
    write(frame[:30].drop(columns="label"), tmp_path / "1.parquet")
    write(frame[30:], tmp_path / "2.parquet")
    assert train(tmp_path, "data.holdout=0", command="check").result["train_rows"] == 70
    write(frame[:30].drop(columns="label"), tmp_path / "3.parquet")
    error = train(tmp_path, code=3).error
    assert "3.parquet has no column 'label' (data.label)" in error
    assert "data.exclude" not in error


def test_a_lost_column_may_stay_excluded_once_the_window_has_passed_it(train, tmp_path):
    frame = frame_of(*noisy(100, 3))
    write(frame, tmp_path / "day=2025-01-01" / "a.parquet")
    write(frame.drop(columns="x1"), tmp_path / "day=2025-01-09" / "a.parquet")
    window = ("data.time=day", "data.train_last=2d")
    assert train(tmp_path, *window, "data.exclude=X1", command="check").result["columns"] == 2
    assert "no column 'x9' (data.exclude)" in train(tmp_path, *window, "data.exclude=x9", code=3).error
