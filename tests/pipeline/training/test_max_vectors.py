"""`model.max_vectors` in a job."""

import json
from pathlib import Path

import numpy as np
import pytest

from pipeline import load_model
from tests.samples import curved, frame_of, noisy, write


def test_the_model_is_promoted_and_marked_as_an_approximation(train, tracking, name, tmp_path):
    rows = frame_of(*noisy(900)).assign(w=np.arange(900) % 3)
    settings = ("model.max_vectors=90", "data.weight=w", "model.probability=true", "threshold.min_recall=0.8")
    outcome = train(write(rows, tmp_path / "rows.parquet"), *settings)
    result, metrics, version = outcome.result, outcome.metrics, tracking.get_model_version(name, "1")
    assert (result["promoted"], result["converged"], "kkt_gap" in metrics) == (True, False, False)
    assert len(load_model(result["model_uri"]).model.machine.vectors) == metrics["n_vectors"] == 90
    assert metrics["dual_objective"] < metrics["primal_objective"]
    assert result["approximation"] == version.tags["approximation"]
    assert "an approximation with 90 vectors" in version.description
    assert "exact model's" not in version.description
    proof = json.loads((Path(result["plots"]).parent / "certificate.json").read_text())
    assert (proof["converged"], proof["global_optimum"], proof["best_on_its_vectors"]) == (False, False, True)
    exact = train(tmp_path / "rows.parquet", "data.weight=w").metrics
    assert metrics["test_roc_auc"] > exact["test_roc_auc"] - 0.02
    assert metrics["dual_objective"] <= exact["primal_objective"]
    assert exact["dual_objective"] <= metrics["primal_objective"]


@pytest.mark.parametrize("kind", ["svm", "svr"])
def test_workers_give_the_same_model_as_threads(train, cluster, tmp_path, kind):
    rows = write(frame_of(*(noisy(900, classes=3) if kind == "svm" else curved(900))), tmp_path / "rows.parquet")
    settings = (f"model.type={kind}", "model.max_vectors=20", "cascade.partitions=5", "force=true")
    here, there = train(rows, *settings), train(rows, *settings, f"cluster.address={cluster.scheduler_address}")
    ours, theirs = (load_model(each.result["model_uri"]).model.machine for each in (here, there))
    np.testing.assert_array_equal(ours.beta, theirs.beta)
    assert here.metrics["dual_objective"] == there.metrics["dual_objective"]


def test_a_budget_that_the_exact_model_keeps_changes_nothing(train, small):
    outcome = train(small, "model.max_vectors=1000")
    assert (outcome.result["converged"], outcome.result["approximation"]) == (True, False)
    assert outcome.metrics["n_vectors"] == outcome.metrics["n_support"]


@pytest.mark.slow
def test_the_automatic_model_still_searches(train, tmp_path):
    X = np.random.default_rng(0).normal(size=(1500, 2))
    rows = write(frame_of(X, X[:, 0] * X[:, 1] > 0.1), tmp_path / "rows.parquet")
    outcome = train(rows, "model.max_vectors=15", automatic=True)
    assert outcome.result["best_params"]["kernel"] != "linear"
    assert outcome.metrics["n_vectors"] <= 15
    assert outcome.metrics["test_accuracy"] > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        "model.max_vectors=0",
        "model.max_vectors=2.5",
        "model.max_vectors=1e7",
        *(
            f"model.max_vectors=10 {other}"
            for other in (
                *("model.kernel=linear", "model.kernel=sigmoid", "model.nu=0.2", "model.C=inf"),
                *("model.type=logistic", "model.type=one_class", "compact.agreement=0.9"),
            )
        ),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused_by_name(train, small, settings):
    outcome = train(small, *settings.split(), code=2)
    assert "model.max_vectors" in outcome.error
    assert "warning" not in outcome.log
