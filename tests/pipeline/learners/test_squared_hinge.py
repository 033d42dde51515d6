"""`model.loss`, by name and as the search's choice."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import roc_auc_score

from pipeline import load_model
from svm_core.problems import squared_hinge
from tests import reference
from tests.pipeline.search.test_larger_sample import search_of
from tests.samples import frame_of, noisy, write

SQUARED = "model.loss=squared_hinge"


def odds(rows, seed=0):
    """The classes overlap everywhere, and the odds bend."""
    draw = np.random.default_rng(seed)
    X = draw.uniform(-1, 1, (rows, 2))
    chance = 0.5 + 0.25 * np.sin(3 * X[:, 0]) + 0.2 * np.cos(4 * X[:, 1])
    return pd.DataFrame(X, columns=["a", "b"]).assign(label=draw.random(rows) < chance)


def artifact(outcome, name):
    return Path(mlflow.artifacts.download_artifacts(run_id=outcome.result["run_id"], artifact_path=name))


def losses_tried(outcome):
    return {each["params"].get("loss") for each in search_of(outcome)["candidates"]}


def test_a_named_model_reaches_the_qp_solvers_optimum_and_lists_no_vector_as_bounded(train, tmp_path):
    X, y = noisy(150)
    plain = ("data.holdout=0", "preprocess.scale=none", "model.gamma=0.3", "model.C=2", "model.tol=1e-6")
    outcome = train(write(frame_of(X, y), tmp_path / "a.parquet"), *plain, SQUARED, "model.class_weight=balanced")
    prices = 2 * (75 / np.bincount(y))[y]
    best = reference.qp_optimum(reference.kernel(X, X, gamma=0.3) + np.diag(0.5 / prices), 2.0 * y - 1, 100 * prices)
    assert outcome.metrics["dual_objective"] == pytest.approx(best, rel=1e-6)
    table = pd.read_parquet(artifact(outcome, "support_vectors.parquet"))
    np.testing.assert_allclose(table["alpha"], 2 * prices[table["row_id"]] * table["slack"], atol=1e-4)
    assert not table["bounded"].any()


@pytest.mark.parametrize("kept", [1, 0.02], ids=["even", "rare"])
def test_its_rough_folds_give_the_probabilities_of_exact_ones(train, tmp_path, monkeypatch, kept):
    frame, new = odds(2000), odds(500, seed=1)
    frame["label"] &= frame.index < kept * len(frame)
    job = (write(frame, tmp_path / "a.parquet"), SQUARED, "model.probability=true", "model.gamma=1", "data.holdout=0")
    job += ("threshold.maximize=balanced_accuracy",)  # or the rare class is never predicted
    outcome = train(*job)
    monkeypatch.setattr(squared_hinge, "FOLD_GAP", 0.0)
    rough, exact = (
        load_model(each.result["model_uri"]).predict_proba(new)[:, 1] for each in (outcome, train(*job, "force=true"))
    )
    assert outcome.metrics["kkt_gap"] <= 1e-3
    np.testing.assert_allclose(rough, exact, rtol=0.01)


def test_on_overlapping_classes_its_scores_are_those_of_kernel_ridge_regression(train, tmp_path):
    """Which tend to 2 P - 1. They differ by the intercept's penalty, and where a row lies beyond the margin."""
    frame, new = odds(600), odds(200, seed=1)
    named = (SQUARED, "model.gamma=2", "model.C=0.1", "preprocess.scale=none", "data.holdout=0")
    model = load_model(train(write(frame, tmp_path / "a.parquet"), *named).result["model_uri"])
    ridge = KernelRidge(alpha=5, kernel="rbf", gamma=2).fit(frame[["a", "b"]], 2 * frame.label - 1)
    assert np.abs(model.decision_function(new) - ridge.predict(new[["a", "b"]])).mean() < 0.02


@pytest.mark.slow
def test_the_search_takes_it_where_it_ranks_better_and_keeps_a_named_loss(train, tmp_path):
    frame, new = odds(2000), odds(5000, seed=1)
    job = (write(frame, tmp_path / "a.parquet"), "data.holdout=0")
    free, named = train(*job, automatic=True), train(*job, "model.loss=hinge", automatic=True)
    assert free.result["best_params"]["loss"] == "squared_hinge"
    assert ", with the squared hinge, has a validated" in free.result["choice_reason"]
    assert "hinge" not in named.result["choice_reason"]
    assert "loss: squared_hinge" in artifact(free, "config.yaml").read_text()
    assert named.result["status"] != "skipped"  # naming the default makes it another job
    assert losses_tried(named) == {None}
    ours, hinge = (load_model(each.result["model_uri"]).decision_function(new) for each in (free, named))
    assert roc_auc_score(new.label, ours) > roc_auc_score(new.label, hinge)


@pytest.mark.slow
def test_a_search_with_the_loss_named_gives_it_to_every_candidate(train, tmp_path):
    outcome = train(write(odds(300), tmp_path / "a.parquet"), "data.holdout=0", SQUARED, automatic=True)
    assert (losses_tried(outcome), outcome.result["failed_candidates"]) == ({None}, 0)
    assert load_model(outcome.result["model_uri"]).model.about["settings"]["loss"] == "squared_hinge"
    assert outcome.metrics["n_bounded_support"] == 0


def test_each_class_against_the_rest_takes_it(train, tmp_path):
    X, y = noisy(90)[0], np.arange(90) % 3
    named = ("model.kernel=linear", "model.multiclass=rest", "preprocess.scale=none", "model.tol=1e-6", SQUARED)
    outcome = train(write(frame_of(X, y), tmp_path / "a.parquet"), "data.holdout=0", *named)
    best = sum(reference.qp_optimum(X @ X.T + np.eye(90) / 2, 2.0 * (y == code) - 1, 100) for code in range(3))
    assert outcome.metrics["dual_objective"] == pytest.approx(best, rel=1e-6)


@pytest.mark.slow
def test_the_search_tries_it_within_a_budget(train, tmp_path):
    job = (write(odds(300), tmp_path / "a.parquet"), "data.holdout=0", "model.max_vectors=20")
    assert losses_tried(train(*job, automatic=True)) == {None, "squared_hinge"}


@pytest.mark.parametrize(
    "other", [(SQUARED, "model.nu=0.5"), (SQUARED, "model.type=svr"), ("model.loss=squared_epsilon_insensitive",)]
)
def test_a_model_without_that_loss_says_that_the_key_has_no_effect(cli, tmp_path, other):
    data = write(frame_of(*noisy(100)), tmp_path / "a.parquet")
    assert "model.loss has no effect" in cli("check", f"data.train={data}", "model.kernel=rbf", *other).log


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ((SQUARED, "model.kernel=sigmoid"), "positive definite"),
        ((SQUARED, "model.kernel=poly", "model.coef0=-1"), "positive definite"),
    ],
)
def test_what_cannot_take_it_is_refused(train, tmp_path, settings, cause):
    assert cause in train(write(odds(100), tmp_path / "a.parquet"), *settings, code=2).error


@pytest.mark.parametrize("grid", ["{nu: [0.5]}", "{kernel: [rbf, sigmoid]}"])
def test_a_grid_cannot_slip_an_exact_model_past_a_budget(train, tmp_path, grid):
    job = (write(odds(100), tmp_path / "a.parquet"), "model.max_vectors=20", f"tune.grid={grid}")
    assert "in tune.grid: model.max_vectors cannot be used" in train(*job, command="tune", code=2).error


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_long_fit_gets_advice_that_it_can_take(cli, tmp_path, monkeypatch, kernel):
    monkeypatch.setattr("pipeline.training.estimating.LONG_SECONDS", 0)
    log = cli("check", f"data.train={write(odds(400), tmp_path / 'a.parquet')}", f"model.kernel={kernel}", SQUARED).log
    assert "set model.loss=hinge" in log
