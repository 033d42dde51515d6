"""`model.max_vectors` in a job."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import load_model
from tests.pipeline.export import test_libsvm, test_onnx
from tests.samples import curved, frame_of, noisy, public, write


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


@pytest.mark.parametrize("kind", [pytest.param("svm", marks=pytest.mark.slow), "svr"])
def test_workers_give_the_same_model_as_threads(train, cluster, tmp_path, kind):
    rows = write(frame_of(*(noisy(900, classes=3) if kind == "svm" else curved(900))), tmp_path / "rows.parquet")
    settings = (f"model.type={kind}", "model.max_vectors=20", "cascade.partitions=5", "force=true")
    here, there = train(rows, *settings), train(rows, *settings, f"cluster.address={cluster.scheduler_address}")
    ours, theirs = (load_model(each.result["model_uri"]).model.machine for each in (here, there))
    np.testing.assert_array_equal(ours.beta, theirs.beta)
    assert here.metrics["dual_objective"] == there.metrics["dual_objective"]


def test_a_stopped_job_resumes_on_partitions_that_lie_on_disk(train, tmp_path, monkeypatch):
    rows = write(frame_of(*noisy(900)), tmp_path / "rows.parquet")
    settings = ("model.max_vectors=20", "cascade.partitions=3", f"checkpoint.location={tmp_path}/saved")
    monkeypatch.setattr("pipeline.cluster.partitioning.IN_MEMORY_SHARE", 0)
    train(rows, *settings, "max_seconds=1e-9", code=4)
    resumed = train(rows, *settings)
    assert resumed.result["resumed"]
    assert "kept on disk" in resumed.log
    assert "sampled for vectors" not in resumed.log
    assert resumed.metrics["budget_gap"] <= 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [0.3, 0.002])  # the second has large coefficients that cancel
def test_the_exports_repeat_the_model(train, cli, tmp_path, gamma):
    frame = frame_of(*noisy(900, classes=3))
    settings = ("model.max_vectors=40", f"model.gamma={gamma}", "model.C=100")
    uri = train(write(frame, tmp_path / "rows.parquet"), *settings).result["model_uri"]
    model = load_model(uri).model
    expected = model.predict(frame)
    cli("export", uri, tmp_path / "m.onnx")
    pd.testing.assert_frame_equal(test_onnx.answers(str(tmp_path / "m.onnx"), model, frame), expected, atol=1e-6)
    cli("export", uri, tmp_path / "m", "--format", "libsvm")
    np.testing.assert_array_equal(test_libsvm.answers(tmp_path / "m", model, frame)[:, 0], expected["prediction"])


def test_a_squared_regression_keeps_to_the_budget_and_predicts_the_mean(train, tmp_path):
    X, y = curved(600)
    frame, loss = frame_of(X, np.exp(y)), ("model.loss=squared_epsilon_insensitive", "model.epsilon=0")
    outcome = train(
        write(frame, tmp_path / "a.parquet"), "model.type=svr", *loss, "model.max_vectors=20", "data.holdout=0"
    )
    assert outcome.metrics["n_vectors"] == 20
    predicted = load_model(outcome.result["model_uri"]).model.predict(frame)["prediction"]
    assert predicted.mean() == pytest.approx(np.exp(y).mean(), rel=1e-3)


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


@pytest.mark.long
def test_poker_is_nearly_as_accurate_as_the_exact_model(train, tmp_path):
    (X, y), (unseen, truth) = public("poker", "test"), public("poker")
    rows = write(frame_of(X[:200_000], y[:200_000] != 0), tmp_path / "rows.parquet")
    test = write(frame_of(unseen, truth != 0), tmp_path / "test.parquet")
    found = train(rows, f"data.test={test}", "model.gamma=0.1", "model.max_vectors=2000").metrics
    assert found["test_accuracy"] > 0.6314 - 0.005
    assert found["duality_gap"] < 0.07


def test_max_iter_counts_newtons_steps_and_not_the_exact_attempts(train, tmp_path):
    rows = write(frame_of(*noisy(1500)), tmp_path / "a.parquet")
    outcome = train(rows, "model.max_vectors=300", "model.max_iter=100")
    assert outcome.metrics["n_vectors"] <= 300
    assert outcome.metrics["budget_gap"] <= 1e-3
