"""The automatic model on a table for which an exact fit would be slow. The bounds are lowered to suit small tables."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pipeline import load_model
from pipeline.search import linear_time
from tests.pipeline.searched import searched
from tests.samples import write

QUICK = ("model.kernel=auto", "model.C=0.25", "tune.folds=2")


@pytest.fixture
def large(monkeypatch):
    for name, value in {"EXACT_ROWS": 0, "MOST_WORK": 1e6, "MOST_RBF_WORK": 1e6}.items():
        monkeypatch.setattr(linear_time, name, value)
    for name, value in {"TRIAL_VECTORS": 80, "VECTORS": 90}.items():
        monkeypatch.setattr(linear_time, name, value)


def steps(rows=1200, seed=0):
    """Returns the table and each row's log-odds, which two steps decide."""
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame(draw.lognormal(size=(rows, 4)), columns=list("abcd"))
    odds = 2.5 * (frame.a > 1) - 2.5 * frame.b.between(0.6, 1.7)
    return frame.assign(label=draw.logistic(size=rows) < odds), odds


def test_a_binned_model_is_chosen_explained_proved_and_repeated(train, cli, tmp_path, large):
    outcome = train(write(steps()[0], tmp_path / "a.parquet"), *QUICK, "data.holdout=0")
    chosen, (new, odds) = outcome.result["best_params"], steps(4000, seed=1)
    assert chosen["grids"] == outcome.metrics["n_grids"] == linear_time.GRIDS
    assert "an exact fit would be slow, so the kernel is binned" in outcome.result["choice_reason"]
    assert outcome.result["converged"]
    assert outcome.metrics["duality_gap"] <= 1e-3
    scores = load_model(outcome.result["model_uri"]).outputs(new)["score"]
    assert roc_auc_score(new.label, scores) > roc_auc_score(new.label, odds) - 0.02
    run = mlflow.artifacts.download_artifacts(run_id=outcome.result["run_id"], dst_path=tmp_path / "run")
    assert cli("train", f"{run}/config.yaml").metrics["primal_objective"] == outcome.metrics["primal_objective"]


def test_large_weights_get_a_small_c(tmp_path, large):
    frame, job = steps(600)[0].assign(w=50.0), ("data.weight=w", "model.grids=auto")
    result = searched(frame, tmp_path, *job)
    assert result.chosen.grids
    assert result.chosen.C <= 1.01 / 50
    assert not any(trial.failure for trial in result.trials if trial.candidate.grids)


def test_rows_that_cannot_be_binned_get_another_model_of_linear_time(tmp_path, large, monkeypatch):
    monkeypatch.setattr("svm_core.binned.drawing.MOST_CUTS", 0)
    chosen = searched(steps(400)[0], tmp_path, *QUICK).chosen
    assert not chosen.grids
    assert chosen.kernel == "linear" or chosen.max_vectors


def test_the_model_for_too_few_positives_is_binned_too(tmp_path, large):
    result = searched(steps(400)[0].assign(label=np.arange(400) < 5), tmp_path)
    assert result.validation is None
    assert result.chosen.grids == linear_time.GRIDS


@pytest.mark.parametrize("setting", ["model.exact=true", "model.max_vectors=30"])
def test_the_config_can_rule_it_out(tmp_path, large, setting):
    chosen = searched(steps(400)[0], tmp_path, *QUICK, setting).chosen
    assert (chosen.grids, chosen.max_vectors) == (None, None)


def test_few_support_vectors_keep_the_exact_kernel(tmp_path, large, monkeypatch):
    monkeypatch.setattr(linear_time, "MOST_WORK", 3e7)
    monkeypatch.setattr(linear_time, "MOST_RBF_WORK", 3e7)
    noisy = steps()[0]
    clean = noisy.assign(label=noisy.a > 1)
    found = [
        searched(each, tmp_path, "model.kernel=auto", "model.C=4", "tune.folds=2").chosen for each in (noisy, clean)
    ]
    assert [bool(each.grids) for each in found] == [True, False]


@pytest.mark.parametrize(("grids", "rows"), [("auto", 400), (64, 400), (64, 30)])
def test_the_config_can_ask_for_grids_on_any_table(tmp_path, grids, rows):
    chosen = searched(steps(rows)[0], tmp_path, *QUICK, f"model.grids={grids}").chosen
    assert chosen.kernel == "laplacian"
    assert chosen.grids == (linear_time.GRIDS if grids == "auto" else grids)


def test_asked_for_grids_a_text_is_read_as_its_scores(tmp_path):
    frame, draw = steps(300)[0], np.random.default_rng(0)
    words = np.column_stack([draw.choice(list("pqrstuvw"), (300, 4)), np.where(frame.label, "good", "bad")])
    result = searched(
        frame.assign(note=list(map(" ".join, words))), tmp_path, *QUICK, "data.text=note", "model.grids=64"
    )
    assert (result.chosen.grids, result.chosen.scale) == (64, "learned")
    assert result.validation.score > 0.99


def test_a_smooth_function_gets_a_budget_of_vectors(tmp_path, large):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (600, 4)), columns=list("abcd"))
    frame["label"] = np.sin(frame.sum(axis=1))
    chosen = searched(frame, tmp_path, "model.type=svr", "model.kernel=auto", "model.C=64", "tune.folds=2").chosen
    assert (chosen.kernel, chosen.max_vectors, chosen.loss) == ("rbf", 90, "squared_epsilon_insensitive")
