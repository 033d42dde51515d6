"""Which rows train, test or are left out: filters, windows in time, and calendar features."""

import json
import shutil
from contextlib import closing
from datetime import date

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.cluster.engine import Threads
from pipeline.config.loading import load_config
from pipeline.prepare.examples import Examples
from pipeline.prepare.preparing import prepare
from pipeline.prepare.roles import training_roles
from pipeline.prepare.sources import open_for_training
from pipeline.prepare.targets import Classes
from svm_core.stored.inputs import Calendar
from tests.samples import frame_of, messy, noisy, write


def sides(location, *settings):
    """The keys of the training rows and of the test rows."""
    config = load_config(["data.id=key", *settings])
    dataset = open_for_training(str(location), config.data)["train"]
    roles = training_roles(dataset, config.data, calendar=config.preprocess.timestamps == "calendar")
    with closing(Threads()) as engine:
        found = prepare(engine, dataset, roles, Classes(roles.label), config).training
    return [
        {key for chunk in roles.chunks(dataset) for block in side.blocks(chunk) for key in block["ids"][0].to_pylist()}
        for side in (found, Examples(found.roles, found.preprocessor, found.target, found.split, testing=True))
    ]


def keyed(rows, **columns):
    return frame_of(*noisy(rows)).assign(key=np.arange(rows), **columns)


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


@pytest.mark.parametrize("copied", [False, True])
def test_a_test_file_among_the_training_files_is_named_and_left_out(train, tmp_path, copied):
    write(keyed(100), tmp_path / "all" / "a.parquet")
    test = write(frame_of(*noisy(100, seed=1)).assign(key=np.arange(100)), tmp_path / "all" / "b.parquet")
    test = shutil.copy(test, tmp_path / "copy.parquet") if copied else test
    outcome = train(tmp_path / "all", f"data.test={test}", "model.type=lda")
    assert outcome.metrics["train_rows"] == 100
    assert f"not trained on: {tmp_path}/all/b.parquet" in outcome.log


def test_the_window_is_counted_without_the_test_files(train, tmp_path):
    for day in range(1, 6):
        test = write(frame_of(*noisy(50 + day, seed=day)), tmp_path / f"day=2025-01-0{day}" / "a.parquet")
    for span, rows in (("1d", 54), ("3d", 52 + 53 + 54)):
        job = (f"data.test={test}", "data.time=day", f"data.train_last={span}")
        assert train(tmp_path, *job, command="check").result["train_rows"] == rows


def test_check_fails_on_a_partition_key_that_the_test_side_lacks(train, tmp_path):
    for site in "ab":
        write(frame_of(*noisy(50, seed=ord(site))), tmp_path / "train" / f"site={site}" / "a.parquet")
    job = (tmp_path / "train", f"data.test={write(frame_of(*noisy(50)), tmp_path / 'test.parquet')}")
    assert "no column 'site'" in train(*job, command="check", code=3).error == train(*job, code=3).error


def test_calendar_features_are_points_on_circles_in_the_training_zone():
    spec, moment = Calendar("at", "Asia/Tokyo"), pd.Timestamp("2025-04-01 06:30", tz="Asia/Tokyo")  # a Tuesday
    expected = [[1, 0, np.sin(2 * np.pi / 7), np.cos(2 * np.pi / 7), 1, 0], [np.nan] * 6]
    for value in (moment, moment.tz_convert("UTC"), moment.tz_localize(None), "2025-03-31T21:30Z", "2025-04-01 06:00"):
        np.testing.assert_allclose(spec.read(pd.Series([value, None])), expected, atol=1e-12)


def test_calendar_features_reach_every_way_of_scoring_and_leave_the_holdout_alone(train, cli, tmp_path):
    frame = messy(1000).drop(columns="key")
    frame["seen"] = frame["seen"].dt.tz_localize("America/New_York").mask(frame.index % 50 == 0)
    path = write(frame.assign(label=frame["seen"].dt.hour.isin([22, 23, 0, 1, 2, 3])), tmp_path / "a.parquet")
    plain, outcome = train(path, "model.type=lda", code=5), train(path, "preprocess.timestamps=calendar", "model.C=10")
    assert outcome.metrics["test_rows"] == plain.metrics["test_rows"]
    assert outcome.metrics["test_accuracy"] > 0.95 > 0.8 > plain.metrics["test_accuracy"]

    as_text = frame.assign(seen=frame["seen"].dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%MZ"))
    cli("predict", outcome.result["model_uri"], write(pa.table(as_text), tmp_path / "b.parquet"), tmp_path / "out")
    served = mlflow.pyfunc.load_model(outcome.result["model_uri"])
    assert served.metadata.metadata["format_version"] == 3
    for rows in (frame, as_text):
        np.testing.assert_allclose(served.predict(rows)["score"], pd.read_parquet(tmp_path / "out")["score"], atol=1e-9)
    with pytest.raises(mlflow.MlflowException, match="column 'seen' must hold a time"):
        served.predict(frame.assign(seen=1700000000))
