"""The best candidates meet again on more rows."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from pipeline.search import plan
from tests.samples import write


@pytest.fixture(autouse=True)
def small_search(monkeypatch):
    monkeypatch.setattr("pipeline.search.larger_sample.VALIDATION_ROWS", 500)
    monkeypatch.setattr(plan, "TRAIN_BUDGET", plan.Budget(sample_rows=900, fit_rows=300, validation_rows=600, moves=4))


def ripples(rows):
    """Broad waves that few rows can show, and fine ones that need many."""
    draw = np.random.default_rng(0)
    X = draw.normal(size=(rows, 4))
    label = sum(np.sin(X @ draw.normal(size=4) * pace) for pace in (0.3, 0.6, 1, 1.5, 2, 2.5, 3))
    return pd.DataFrame(X, columns=list("abcd")).assign(label=label)


def search_of(outcome):
    found = mlflow.artifacts.download_artifacts(run_id=outcome.result["run_id"], artifact_path="search.json")
    return json.loads(Path(found).read_text())


@pytest.mark.slow
def test_many_rows_get_a_sharper_model_that_is_better_on_the_test_rows(train, tmp_path, monkeypatch):
    job = (write(ripples(4000), tmp_path / "a.parquet"), "model.type=svr", "force=true", "tune.from_champion=false")
    outcome = train(*job, automatic=True)
    assert search_of(outcome)["final"]["rows"] == pytest.approx(1200, abs=10)
    assert "it gains most from more rows" in outcome.result["choice_reason"]

    monkeypatch.setattr("pipeline.search.larger_sample.LEAST_GROWTH", np.inf)
    without = train(*job, automatic=True)
    assert "final" not in search_of(without)
    assert outcome.metrics["test_r2"] > without.metrics["test_r2"] + 0.02


def overlapping(rows):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame(draw.normal(size=(rows, 2)), columns=["a", "b"])
    return frame.assign(label=np.abs(frame.a) + draw.normal(size=rows) > 0.8)


def test_noise_gets_no_sharper_model_and_a_named_setting_stays(train, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.search.larger_sample.CLOSE", 0)  # another kernel may win on its merits
    named = ("model.kernel=auto", "model.C=0.5", "model.loss=hinge")
    outcome = train(write(overlapping(4000), tmp_path / "a.parquet"), *named)
    finalists = search_of(outcome)["final"]["candidates"]
    assert len(finalists) > 1
    assert not any(each["params"].keys() & {"C", "loss"} for each in finalists)
    assert "more rows" not in outcome.result["choice_reason"]


@pytest.mark.slow
def test_both_losses_meet_in_the_final(train, tmp_path):
    outcome = train(write(overlapping(4000), tmp_path / "a.parquet"), "model.kernel=auto", "model.C=0.5")
    assert {each["params"].get("loss") for each in search_of(outcome)["final"]["candidates"]} == {None, "squared_hinge"}
    assert outcome.result["best_params"]["loss"] == "squared_hinge"


def test_a_few_positives_hold_no_final(train, tmp_path):
    frame = ripples(2000).assign(label=lambda rows: rows.label > rows.label.quantile(0.95))
    assert "final" not in search_of(train(write(frame, tmp_path / "a.parquet"), automatic=True))
