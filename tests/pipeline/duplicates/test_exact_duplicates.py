"""Duplicates of a row never lie on both sides of a test, and rows that are equal by chance do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.duplicates.seen import LowestHashes
from pipeline.splitting.periods import Occurrences, Periods
from tests.pipeline.prepared import training_rows
from tests.samples import frame_of, messy, noisy, rare, write

BY_HEART = ("model.gamma=2", "model.C=100")


def coin_flips(rows, seed=0):
    draw = np.random.default_rng(seed)
    return frame_of(draw.normal(size=(rows, 6)), draw.integers(0, 2, rows))


def days(count, rows):
    return pd.date_range("2025-01-01", periods=count).repeat(rows // count)


@pytest.mark.parametrize(
    ("duplicates", "extra", "settings"),
    [
        (3, {}, []),
        (12, {}, []),
        (3, {"line": lambda frame: [f"line-{at}" for at in range(len(frame))]}, []),
        (3, {"line": lambda frame: range(len(frame))}, ["data.id=line"]),
        (3, {"at": lambda frame: days(30, len(frame))}, ["preprocess.timestamps=calendar"]),
    ],
)
def test_coin_flips_that_come_several_times_show_no_skill(train, tmp_path, duplicates, extra, settings):
    frame = pd.concat([coin_flips(500)] * duplicates, ignore_index=True).assign(**extra)
    outcome = train(write(frame, tmp_path / "a.parquet"), *BY_HEART, *settings, code=5)
    assert outcome.metrics["test_roc_auc"] < 0.65
    assert outcome.metrics["train_rows"] + outcome.metrics["test_rows"] == len(frame)
    assert (outcome.metrics["repeated_test_rows"], outcome.result["promoted"]) == (0, False)
    assert "gives the label away" not in outcome.log


@pytest.mark.parametrize("table", ["a grid", "a lookup", "a hierarchy", "a hierarchy with noise"])
def test_a_table_of_few_distinct_rows_is_learnt(train, tmp_path, table):
    draw = np.random.default_rng(0)
    codes, answers = draw.integers(0, 80, 1600), draw.integers(0, 2, 80)
    frame, noise = {
        "a grid": (pd.DataFrame({"a": codes // 10, "b": codes % 10}), 0),
        "a lookup": (pd.DataFrame({"shop": codes.astype(str)}), 0),
        "a hierarchy": (pd.DataFrame({"shop": codes, "area": codes // 10, "rent": np.sin(codes)}), 0),
        "a hierarchy with noise": (pd.DataFrame({"shop": codes.astype(str), "area": codes // 10}), 0.05),
    }[table]
    frame["label"] = answers[codes] ^ (draw.random(1600) < noise)
    other = write(frame.sample(300, random_state=0), tmp_path / "b.parquet")
    for settings in ([], [f"data.test={other}"]):
        outcome = train(write(frame, tmp_path / "a.parquet"), "model.gamma=200", *settings)
        assert outcome.metrics["test_accuracy"] > 0.99 - 2 * noise
        assert outcome.metrics["repeated_test_rows"] == outcome.metrics["test_rows"]


@pytest.mark.parametrize("table", ["few rows", "labels that differ", "a few heavy rows", "whole numbers"])
def test_rows_that_agree_in_their_measurements_are_duplicates_however_often_they_come(tmp_path, table):
    frame = {
        "few rows": pd.concat([coin_flips(40)] * 30),
        "labels that differ": pd.concat([coin_flips(150)] * 12).assign(label=np.arange(1800) % 7 > 3),
        "a few heavy rows": pd.concat([coin_flips(600), *[coin_flips(10)] * 40]),
        "whole numbers": pd.concat([coin_flips(40).mul([3] * 6 + [1]).round()] * 30),
    }[table]
    trained = np.isin(np.arange(len(frame)), list(training_rows(write(frame, tmp_path / "a.parquet"))))
    sides = frame.assign(trained=trained).groupby(list(frame.columns[:6]))["trained"]
    assert (sides.nunique().max(), sides.first().nunique()) == (1, 2)


def test_duplicates_share_a_fold(train, tmp_path):
    path = write(pd.concat([frame_of(*noisy(700, noise=1))] * 3), tmp_path / "a.parquet")
    found = train(path, "model.gamma=0.5", "model.C=100", "model.probability=true").metrics
    assert found["test_log_loss"] < np.log(2)
    assert train(path, "tune.grid={C: [10], gamma: [0.02, 4]}", command="tune").result["best_params"]["gamma"] == 0.02


@pytest.mark.parametrize("record", [10**6, 300])
def test_a_window_does_not_test_on_rows_that_were_sent_again(train, tmp_path, monkeypatch, record):
    monkeypatch.setattr("pipeline.duplicates.seen.MOST_VALUES", record)
    old, job = coin_flips(1000).assign(at=days(10, 1000)), ("data.time=at", "data.test_last=1d", *BY_HEART)
    again = old[:600].assign(at=pd.Timestamp("2025-01-11"))
    path = write(pd.concat([old, again]), tmp_path / "a.parquet")
    assert "all 600 test rows" in train(path, *job, code=3).error
    new = coin_flips(400, seed=1).assign(at=pd.Timestamp("2025-01-11"))
    found = train(write(pd.concat([old, again, new]), path), *job, code=5).metrics
    assert found["test_roc_auc"] == pytest.approx(0.5, abs=0.15)
    if record > 1000:
        assert (found["test_rows"], found["repeated_test_rows"]) == (400, 600)
    else:  # it knows of three tenths of the rows
        assert (found["test_rows"], found["repeated_test_rows"]) == (pytest.approx(120, 0.3), pytest.approx(600, 0.15))


@pytest.mark.parametrize("change", ["a corrected value", "float32"])
def test_a_row_that_is_sent_again_in_another_form_is_still_a_copy(train, tmp_path, change):
    old = coin_flips(500).assign(at=days(10, 500), key=np.arange(500))
    again = old.assign(x3=old["x3"].round(3)) if "value" in change else old.astype({f"x{at}": "f4" for at in range(6)})
    write(old, tmp_path / "a.parquet")
    write(again[:200].assign(at=pd.Timestamp("2025-01-11")), tmp_path / "b.parquet")
    role = "data.id=key" if "value" in change else "data.exclude=key"
    assert "all 200 test rows" in train(tmp_path, "data.time=at", "data.test_last=1d", role, code=3).error


def test_test_files_are_scored_whole_but_their_repeats_do_not_fool_the_gate(train, cli, tmp_path):
    rows, new = coin_flips(600), coin_flips(200, seed=1)
    path, mixed = write(rows, tmp_path / "a.parquet"), write(pd.concat([rows[:400], new]), tmp_path / "b.parquet")
    outcome = train(path, f"data.test={mixed}", *BY_HEART, code=5)
    assert (outcome.metrics["test_rows"], outcome.metrics["repeated_test_rows"]) == (600, 400)
    assert outcome.metrics["test_accuracy"] > 0.8
    evaluated = cli("evaluate", outcome.result["model_uri"], mixed)
    assert (evaluated.metrics["repeated_test_rows"], "flatter" in evaluated.log) == (400, True)
    assert cli("evaluate", outcome.result["model_uri"], write(new, mixed)).metrics["repeated_test_rows"] == 0


@pytest.mark.parametrize("command", ["train", "check"])
def test_test_data_that_is_all_training_data_is_refused(train, tmp_path, command):
    path = write(frame := messy(), tmp_path / "a.parquet")
    part = write(frame[frame.columns[::-1]].sample(100, random_state=0).assign(key="x"), tmp_path / "b.parquet")
    assert "also in data.test" in train(path, f"data.test={path}", command=command, code=3).error
    assert "all 100 test rows repeat" in train(path, f"data.test={part}", command=command, code=3).error


def test_folds_with_a_time_test_on_later_rows(train, tmp_path):
    """Each day has a mood that its rows share, and that a fold of random rows would learn by heart."""
    draw = np.random.default_rng(0)
    day, moods, weather = np.arange(2000) // 10, draw.normal(0, 2, 200), draw.normal(size=(200, 3))
    x = draw.normal(size=2000)
    frame = frame_of(np.column_stack([x, weather[day]]), 2 * x + moods[day] > 0).assign(at=days(200, 2000))
    job = (write(frame.sample(frac=1, random_state=0), tmp_path / "a.parquet"), "data.time=at", "data.test_last=50d")
    tuned = train(*job, "tune.grid={C: [10], gamma: [0.01, 1]}", command="tune")
    assert tuned.result["best_params"]["gamma"] == 0.01
    assert tuned.result["best_score"] == pytest.approx(tuned.metrics["test_roc_auc"], abs=0.06)
    assert train(*job, "model.C=10", "model.gamma=1", "model.probability=true").metrics["test_log_loss"] < 0.66


def test_a_row_that_was_sent_again_is_in_the_period_of_its_first_sending():
    hashes, times = np.append(np.arange(80), [3, 35]).astype(np.uint64), np.append(np.arange(80), [79, 79])
    folds = Periods.of(Occurrences.of(hashes, times, times), 5).folds(hashes, times)
    assert folds.tolist() == [127] * 30 + np.repeat([4, 3, 2, 1, 0], 10).tolist() + [127, 4]


@given(st.lists(st.lists(st.integers(0, 60), max_size=30), min_size=1, max_size=5), st.integers(1, 20))
def test_a_bounded_record_is_never_wrong_about_what_it_knows(parts, size):
    first, *others = (LowestHashes.of(np.array(part, np.uint64), size) for part in parts)
    record, members = sum(others, first), {each for part in parts for each in part}
    seen, known = record.recognise(np.arange(61, dtype=np.uint64))
    assert record.hashes.tolist() == sorted(members)[:size]
    assert np.flatnonzero(seen).tolist() == [each for each in np.flatnonzero(known) if each in members]
    assert known.all() == (len(members) <= size)


@pytest.mark.parametrize("kind", ["a multiple", "only nulls", "a category", "a regression's"])
def test_a_column_that_gives_the_label_away_is_named(train, tmp_path, kind):
    X, y = rare(1000, share=0.1)
    leak = {
        "a multiple": y * 12.5,
        "only nulls": np.where(y, X[:, 0] ** 2, np.nan),
        "a category": np.char.add("code", (2 * (np.arange(1000) % 9) + y).astype(str)),
        "a regression's": np.exp(X[:, 0] + X[:, 1]),
    }[kind]
    frame = frame_of(X, X[:, 0] + X[:, 1] if "regression" in kind else y).assign(after=leak, same=1.0)
    path, model = write(frame.sort_values("label"), tmp_path / "a.parquet"), "svr" if "regression" in kind else "svm"
    log = train(path, f"model.type={model}", command="check").log
    assert (log.count("gives the label away"), "column 'after' alone" in log) == (1, True)
