from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics, model_selection, svm
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline.columns.targets import Classes
from pipeline.config.loading import load_config
from pipeline.search.cross_validation import fit_fold
from pipeline.search.sample import Sample
from svm_core.stored.inputs import Number
from tests.samples import frame_of, messy, noisy, rare, write


def children(tracking, outcome):
    parent = tracking.get_run(outcome.result["run_id"]).info
    return tracking.search_runs([parent.experiment_id], f"tags.`mlflow.parentRunId` = '{parent.run_id}'")


@pytest.mark.pictures
def test_each_candidate_is_a_child_run_and_the_best_is_trained(train, tracking, cluster, tmp_path):
    X, y = noisy(1500)
    grid = "tune.grid={C: [0.01, 1], gamma: [0.1, 30]}"
    outcome = train(
        write(frame_of(X, y), tmp_path / "a"),
        grid,
        "data.holdout=0",
        f"cluster.address={cluster.scheduler_address}",
        command="tune",
    )
    assert outcome.result["best_params"] == {"C": 1, "gamma": 0.1}
    assert tracking.get_run(outcome.result["run_id"]).data.params["model.gamma"] == "0.1"
    assert len(found := children(tracking, outcome)) == 4
    peer = cross_val_score(
        make_pipeline(StandardScaler(), svm.SVC(gamma=0.1)),
        X,
        y,
        scoring="roc_auc",
        cv=StratifiedKFold(5, shuffle=True, random_state=0),
    )
    assert max(run.data.metrics["cv_roc_auc"] for run in found) == pytest.approx(peer.mean(), abs=0.01)
    assert Path(tracking.download_artifacts(outcome.result["run_id"], "plots/tuning_heat_map.png")).exists()


@pytest.mark.parametrize(("free_rows", "kept"), [(0, 3), (11_000, 4), (10**6, 6)])
def test_the_best_move_on_to_larger_samples_of_the_training_rows(
    train, tracking, tmp_path, monkeypatch, free_rows, kept
):
    monkeypatch.setattr("pipeline.search.halving.FREE_ROWS", free_rows)
    monkeypatch.setattr("pipeline.search.halving.FIRST_ROWS", 200)
    grid = "tune.grid={C: [0.001, 0.01, 0.1, 1, 10, 100]}"
    outcome = train(write(messy(), tmp_path / "a"), "model.type=logistic", "data.id=key", grid, command="tune")
    rows = sorted(run.data.metrics["cv_rows"] for run in children(tracking, outcome))
    total = outcome.metrics["train_rows"]
    assert rows == [pytest.approx(total / 4, abs=2)] * (6 - kept) + [total] * kept


def test_a_default_grid_is_extended_beyond_a_winner_on_its_edge(train, tmp_path):
    X, y = noisy(300)
    job = (write(frame_of(X / 100, y), tmp_path / "a"), "model.type=logistic", "preprocess.scale=none")
    assert train(*job, "tune.metric=accuracy", command="tune").result["best_params"]["C"] > 100


def test_a_search_that_max_seconds_keeps_stopping_ends_as_an_unbroken_one(train, tracking, tmp_path, monkeypatch):
    def scores(outcome):
        found = children(tracking, outcome)
        return {run.info.run_name: (run.data.metrics["cv_roc_auc"], run.data.metrics["cv_rows"]) for run in found}

    monkeypatch.setattr("pipeline.search.halving.FIRST_ROWS", 200)
    monkeypatch.setattr("pipeline.search.halving.FREE_ROWS", 0)
    monkeypatch.setattr("pipeline.cluster.engine.usable_cores", lambda: 2)
    job = (write(frame_of(*noisy(600)), tmp_path / "a"), "tune.grid={C: [0.1, 1, 10], gamma: [0.1, 1]}")
    whole = train(*job, command="tune")
    for logged in (4, 6, 6, 6):
        stop = train(*job, "force=true", "max_seconds=1e-9", command="tune", code=4)
        assert len(children(tracking, stop)) == logged
    assert "the best setting" in stop.log
    resumed = train(*job, "force=true", command="tune")
    assert (resumed.result["resumed"], "searching" in resumed.log) == (True, False)
    assert (resumed.result["best_params"], scores(resumed)) == (whole.result["best_params"], scores(whole))
    experiment = tracking.get_run(whole.result["run_id"]).info.experiment_id
    assert len(tracking.search_runs([experiment], "tags.`mlflow.parentRunId` != ''")) == 2 * 6
    for child in children(tracking, resumed):
        steps = [each.step for each in tracking.get_metric_history(child.info.run_id, "cv_rows")]
        assert steps in ([0], [0, 1])
    assert Path(tracking.download_artifacts(resumed.result["run_id"], "plots/tuning_heat_map.png")).exists()


def test_a_candidate_fits_its_preprocessing_on_its_own_fold():
    sample = Sample((Number("x"),), Classes("label", (0, 1)), {"x": np.arange(20.0)[:, None]}, np.arange(20) % 2, None)
    fold = sample[np.arange(10)]
    for scale, factor in (("standard", 1 / np.arange(10).std()), ("minmax", 1 / 4.5)):
        scaling = fit_fold(
            load_config(["model.kernel=rbf", f"preprocess.scale={scale}"]).recipe, fold
        ).preprocessor.scaling
        assert (scaling.shift[0], scaling.factor[0]) == pytest.approx((4.5, factor))


@pytest.mark.pictures
def test_failing_candidates_are_reported_and_do_not_sink_the_search(train, tracking, tmp_path):
    data, grid = (
        write(frame_of(*noisy(400)), tmp_path / "a"),
        "tune.grid={C: [1, inf], degree: [1, 900], max_iter: [1, 100000]}",
    )
    outcome = train(data, "model.kernel=poly", "model.gamma=2", grid, command="tune")
    assert outcome.result["best_params"] == {"C": 1, "degree": 1, "max_iter": 100_000}
    errors = {run.data.tags.get("svm_pipeline.error", "").split(":")[0] for run in children(tracking, outcome)}
    assert errors == {"", "too slow", "the kernel overflows", "the classes cannot be separated with a hard margin"}
    write(frame_of(*noisy(1500)), data)  # smaller folds are solved in one step, which no limit cuts short
    assert "too slow" in train(data, "tune.grid={C: [1]}", "tune.candidate_seconds=1e-9", command="tune", code=4).error


@pytest.mark.parametrize("grid", ["{c: [1]}", "{C: [-1]}", "{C: []}", "{batch_size: [1]}", "{gamma: [1], sigma: [1]}"])
def test_a_bad_grid_is_refused(train, grid):
    assert "tune.grid" in train("unread", f"tune.grid={grid}", command="tune", code=2).error


def test_a_candidate_that_ranks_well_and_predicts_one_class_does_not_win(train, tmp_path):
    path = write(frame_of(*rare(3000, share=0.1)), tmp_path / "a")
    outcome = train(path, "model.type=logistic", "tune.grid.C=1e-9,1e-6,1", command="tune")
    assert (outcome.result["best_params"], outcome.result["promoted"]) == ({"C": 1}, True)


def test_a_search_scores_the_positive_class_at_the_threshold(train, fraud):
    def best_score(*settings):
        return train(*fraud, "model.type=logistic", "tune.grid.C=1", *settings, command="tune").result["best_score"]

    X = pd.read_parquet(fraud[0])
    hits = X.pop("label") == "fraud"
    scores = model_selection.cross_val_predict(linear_model.LogisticRegression(), X, hits, method="decision_function")
    precision, recall, _ = metrics.precision_recall_curve(hits, scores)
    average = metrics.average_precision_score(hits, scores)
    assert best_score("tune.metric=average_precision") == pytest.approx(average, abs=0.04)
    at_goal = best_score("tune.metric=precision", "threshold.min_recall=0.7")
    assert at_goal == pytest.approx(precision[recall >= 0.7].max(), abs=0.08)
