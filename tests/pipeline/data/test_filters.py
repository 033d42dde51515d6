"""`data.filters` chooses the rows of every command."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.pipeline.prepared import sides
from tests.samples import keyed, messy, write


@pytest.mark.parametrize(
    "filters",
    [
        [("colour", "in", ["red", "blue"]), ("count", ">=", 3)],
        [("colour", "!=", "red")],
        [("colour", "not in", ["red"])],
        [("colour", "<", "green")],
        [("size", "<=", 55.5)],
        [("count", ">", 2.5), ("flag", "==", True)],
        [("shape", "=", "flat"), ("count", "not in", [1, 2])],
        [("seen", ">=", pd.Timestamp("2025-01-09 12:00"))],
        [("day", "<", date(2025, 1, 20))],
    ],
)
def test_filters_choose_the_rows_that_pyarrow_does(tmp_path, filters):
    frame = messy(2500)
    path = write(frame.assign(day=frame["seen"].dt.date), tmp_path / "a.parquet", row_group_size=700)
    training, test = sides(path, f"data.filters={json.dumps(filters, default=str)}")
    assert training | test == set(pq.read_table(path, filters=filters)["key"].to_pylist())
    assert test == sides(path)[1] & (training | test)


def test_a_row_that_is_filtered_out_cannot_stop_the_job(tmp_path):
    frame = keyed(200).astype({"key": "Int64", "label": float})
    frame.loc[0, "x0"], frame.loc[1, "key"], frame.loc[2, ["x0", "label"]] = np.inf, None, (99, 0.5)
    path = write(frame, tmp_path / "a.parquet")
    assert set.union(*sides(path, "data.filters=[[X0, <, 50], [key, '!=', null]]")) == set(range(3, 200))


def test_a_fault_is_blamed_on_its_own_file_after_filtering(train, tmp_path):
    for name, last in (("a", 0), ("b", np.inf), ("c", 0)):
        write(keyed(50, x0=[*range(49), last]), tmp_path / f"{name}.parquet")
    assert "b.parquet: column 'x0'" in train(tmp_path, "data.filters=[key, '>', 40]", code=3).error


def test_text_is_ordered_against_a_number_as_a_number(tmp_path):
    for at, month in enumerate(("05", "09", "10")):
        write(keyed(120)[40 * at : 40 * at + 40], tmp_path / f"month={month}" / "a.parquet")
    assert set.union(*sides(tmp_path, "data.filters=[month, '>', 6]")) == set(range(40, 120))


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        (["data.filters=[[colur, ==, red]]"], 3, "(data.filters): did you mean 'colour'"),
        (["data.filters=[[size, '>', big]]"], 2, "data.filters cannot compare it with 'big'"),
        (["data.filters=[[colour, '>', 5]]"], 3, "data.filters cannot compare it with '5'"),
        (["data.filters=[[seen, '>', 1/2/2025]]"], 2, "data.filters cannot compare"),
        (["data.filters=[[flag, ==, maybe]]"], 2, "data.filters cannot compare"),
        (["data.filters=[[size, >=, 5]]"], 2, "data.filters, line 1"),
        (["data.filters=[[size, !=, 5]]"], 2, "data.filters: must be a list"),
        (["data.filters=[[size, like, 5]]"], 2, "data.filters: has the operator"),
        (["data.filters=[[size, in, 5]]"], 2, "data.filters: in takes a list"),
        (["data.filters=[[size, '>', 1000]]"], 3, "no row that meets data.filters"),
        (["data.filters=[[label, ==, '>50K']]"], 3, "chosen by data.filters"),
        (["data.time=seen", "data.test_last=30m"], 2, "data.test_last: must be a whole number"),
        (["data.train_last=3d"], 2, "data.train_last needs data.time"),
        (["data.time=seen", "data.test_last=1d", "data.test=a"], 2, "data.test or data.test_last"),
        (["data.time=seen", "data.test_last=99999mo"], 3, "data.test_last=99999mo leaves no training rows"),
        (["data.time=seen", "data.test_last=1h"], 3, "widen data.test_last"),
        (["data.time=seen", "data.test_last=3d", "data.train_last=1h"], 3, "chosen by data.train_last"),
        (["data.time=gaps", "data.test_last=1d"], 3, "has a null, so it cannot be data.time"),
        (["data.time=size"], 3, "data.time takes timestamps"),
        (["data.time=shape"], 3, "cannot be data.time"),
        (["data.time=when"], 3, "(data.time)"),
    ],
)
@pytest.mark.parametrize("command", ["train", "check"])
def test_a_bad_choice_of_rows_names_its_key(train, tracking, name, tmp_path, settings, code, words, command):
    frame = messy(300)
    path = write(frame.assign(gaps=frame["seen"].mask(frame.index == 7)), tmp_path / "a.parquet")
    assert words in train(path, *settings, code=code, command=command).error
    assert not tracking.search_model_versions(f"name = '{name}'")


def test_filters_apply_to_test_files_predict_and_evaluate(train, cli, tmp_path, cluster):
    old, new = (write(messy(seed=seed), tmp_path / f"{seed}.parquet") for seed in (0, 1))
    rule = ("data.filters=[[colour, ==, red]]", f"cluster.address={cluster.scheduler_address}")
    trained, red = train(old, f"data.test={new}", "data.id=key", *rule), pd.read_parquet(new).query("colour == 'red'")
    assert trained.metrics["test_rows"] == len(red)
    model, output = trained.result["model_uri"], tmp_path / "out.parquet"
    assert cli("evaluate", model, new, *rule).metrics["accuracy"] == trained.metrics["test_accuracy"]
    assert cli("predict", model, new, output, *rule).result["rows"] == len(red)
    assert pd.read_parquet(output)["key"].tolist() == red["key"].tolist()
    assert cli("predict", model, new, output, "data.filters=[size, <, 0]").result["rows"] == 0
