"""Delta tables, as `deltalake` writes and reads them."""

import datetime as dt
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, Field, write_deltalake

from pipeline import DataError, load_model
from pipeline.config.schema import Data
from pipeline.data.listing import list_files
from pipeline.splitting.sources import open_for_scoring
from tests.pipeline.data.tables import whole
from tests.samples import frame_of, noisy, write


def theirs(path):
    return DeltaTable(path).to_pyarrow_table().sort_by("x").to_pylist()


def commit(path, version, *actions):
    (path / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_the_rows_are_those_of_the_current_version(tmp_path):
    keys = {
        "code": ["01", "7", "a b/%c=", None],
        "at": pa.array([0, 1_500_000, 10**15, None], pa.timestamp("us", "UTC")),
        "day": [dt.date(2025, 1, 31), None, dt.date(2025, 2, 1), dt.date(2025, 2, 1)],
        "flag": [True, False, None, True],
        "n": pa.array([1, -2, 3, None], pa.int16()),
    }
    write_deltalake(path := tmp_path / "table", pa.table({"x": [0, 1, 2, 3], **keys}), partition_by=list(keys))
    later = pa.table({"x": [4, 5, 6, 7], **keys, "added": list("abcd")})
    write_deltalake(path, later, mode="append", schema_mode="merge")
    DeltaTable(path).create_checkpoint()
    DeltaTable(path).delete("x = 1")
    DeltaTable(path).update({"added": "'z'"}, predicate="x = 6")
    (path / "_delta_log" / f"{0:020}.json").unlink()
    write({"x": [99]}, path / "never-committed.parquet")
    expected = theirs(path)
    assert [row["x"] for row in expected] == [0, 2, 3, 4, 5, 6, 7]
    assert whole(shutil.move(path, tmp_path / "50% [moved]")).sort_by("x").to_pylist() == expected


def test_the_schema_says_which_columns_there_are(tmp_path):
    write_deltalake(tmp_path, pa.table({"x": [1, 2]}))
    DeltaTable(tmp_path).alter.add_columns(Field("planned", "double"))
    assert whole(tmp_path).to_pylist() == theirs(tmp_path) == [{"x": 1, "planned": None}, {"x": 2, "planned": None}]


@pytest.fixture(scope="module")
def appended(tmp_path_factory):
    """Three files, of which the last has only nulls in `f`."""
    path = tmp_path_factory.mktemp("appended")
    for part, floats in enumerate([[0.1, np.nan], [0.7, np.inf], [None, None]]):
        times = pa.array([part * 10**6, part * 10**6 + 700], pa.timestamp("us", "UTC"))
        rows = {"x": [10 * part, 10 * part + 5], "f": pa.array(floats, pa.float32()), "at": times, "s": ["a", "b"]}
        write_deltalake(path, pa.table(rows), mode="append")
    return path


@pytest.mark.parametrize(
    ("condition", "first_rows"),
    [
        (["X", ">", 15], [20]),
        (["x", ">=", 15], [10, 20]),
        (["x", "<", 10], [0]),
        (["x", "in", [3, 25]], [0, 20]),
        (["x", "!=", 0], [0, 10, 20]),
        (["x", "in", [3, None]], [0, 10, 20]),
        (["f", "<=", 0.1], [0, 20]),
        (["at", ">", "1970-01-01 00:00:01.0005"], [10, 20]),
        (["s", "==", "z"], [0, 10, 20]),
    ],
)
def test_statistics_rule_out_only_files_without_such_rows(appended, condition, first_rows):
    files = open_for_scoring(str(appended), Data(filters=[condition])).files
    assert [pd.read_parquet(file.place.path)["x"][0] for file in files] == first_rows


def test_infinity_is_not_ruled_out(appended):
    files = open_for_scoring(str(appended), Data(filters=[["f", ">", 5]])).files
    assert 10 in [pd.read_parquet(file.place.path)["x"][0] for file in files]


@pytest.mark.parametrize(
    ("features", "words"),
    [
        (["deletionVectors"], "deletion vectors"),
        (["somethingNew"], "somethingNew"),
        (["catalogManaged"], "(?i)catalog"),
    ],
)
def test_a_reader_feature_is_refused_by_name(features, words, tmp_path):
    write_deltalake(tmp_path, pa.table({"x": [1]}))
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    commit(tmp_path, 1, {"protocol": protocol})
    with pytest.raises(DataError, match=words):
        list_files(str(tmp_path))


def test_column_mapping_is_refused_by_name(train, tmp_path):
    write_deltalake(tmp_path, pa.table({"x": [1]}), configuration={"delta.columnMapping.mode": "name"})
    assert "column mapping (columnMapping)" in train(tmp_path, code=3).error


def test_a_damaged_or_empty_table_and_a_part_of_one(train, tmp_path):
    write_deltalake(tmp_path, pa.table({"x": [1], "k": [1]}), partition_by="k")
    assert "name exactly that folder" in train(tmp_path / "k=1", code=3).error
    (file,) = DeltaTable(tmp_path).file_uris()
    Path(file).unlink()
    assert f"cannot read the Parquet file {file}" in train(tmp_path, code=3).error
    DeltaTable(tmp_path).delete()
    assert "has no rows" in train(tmp_path, code=3).error
    (tmp_path / "_delta_log" / f"{2:020}.json").write_text('{"add": ')
    assert "whose log cannot be read" in train(tmp_path, code=3).error


def test_without_the_extra(train, tmp_path, monkeypatch):
    write_deltalake(tmp_path, pa.table({"x": [1]}))
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "needs the extra `delta`" in train(tmp_path, code=3).error


@pytest.mark.slow
def test_filters_and_a_window_on_workers_give_the_model_of_the_same_parquet(train, cli, tracking, cluster, tmp_path):
    days = np.repeat(pd.date_range("2025-01-01", periods=6).date, 200)
    frame, path = frame_of(*noisy(1200, 3)).assign(day=days, key=range(1200), shop=["a", "b"] * 600), tmp_path / "table"
    write_deltalake(path, frame, partition_by=["day", "shop"])
    DeltaTable(path).delete("x0 > 1")
    settings = ["data.time=day", "data.train_last=3d", "data.test_last=1d", "data.id=key", "data.exclude=shop"]
    settings += [filters := "data.filters=[[shop, '==', a]]", "model.tol=1e-7"]
    for file in path.glob("*/shop=b/*"):
        file.write_bytes(b"never opened")
    delta = train(path, *settings, f"cluster.address={cluster.scheduler_address}")
    plain = train(write(kept := frame[frame["x0"] <= 1], tmp_path / "plain.parquet"), *settings)
    assert "Delta table at version 1" in delta.log
    assert tracking.get_run(delta.result["run_id"]).data.params["data.train_version"] == "1"
    assert delta.metrics["train_rows"] == plain.metrics["train_rows"]

    cli("predict", delta.result["model_uri"], path, tmp_path / "out.parquet", filters)
    expected = load_model(plain.result["model_uri"]).outputs(kept[kept["shop"] == "a"])["score"]
    np.testing.assert_allclose(
        pd.read_parquet(tmp_path / "out.parquet").sort_values("key")["score"], expected, atol=1e-4
    )

    write_deltalake(path, frame[frame["shop"] == "b"], mode="append")
    assert train(path, *settings).result["status"] == "skipped"
    write_deltalake(path, frame[-10:].assign(key=range(2000, 2010), x0=0.0), mode="append")
    assert train(path, *settings).result["status"] == "trained"
