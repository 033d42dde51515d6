"""Choosing a threshold, and keeping to it wherever the model is used."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from pipeline.config.schema import Threshold
from pipeline.evaluate.class_summary import Sketch
from pipeline.evaluate.thresholds import LEAST_FLAGGED, choose, is_steadily_better, shares_differ
from tests.outputs import predictions
from tests.ports import free_port
from tests.processes import ask, listening, wait_until
from tests.samples import frame_of, noisy, payments, shared, write


def reference_metrics(truth, scores, positive):
    hits, flagged = truth == positive, scores["prediction"] == positive
    by_label = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
    found = {name: getattr(metrics, f"{name}_score")(hits, flagged) for name in by_label}
    found |= {
        name: getattr(metrics, f"{name}_score")(hits, scores["score"]) for name in ("roc_auc", "average_precision")
    }
    return found | {"baseline_accuracy": truth.value_counts(normalize=True).max()}


@pytest.mark.parametrize(
    ("settings", "metric", "least", "most"),
    [
        (["threshold.min_recall=0.8", "model.class_weight=balanced", "model.probability=true"], "recall", 0.72, 0.88),
        (["threshold.min_precision=0.3", "model.type=logistic"], "precision", 0.24, 0.36),
        (
            ["threshold.maximize=balanced_accuracy", "model.kernel=linear", "model.class_weight=balanced"],
            "balanced_accuracy",
            0.77,
            1,
        ),
        (["threshold.maximize=f1", "model.type=lda"], "f1", 0.3, 1),
        (["threshold.value=-3", "model.type=lda"], "recall", 0.6, 0.9),
    ],
)
def test_a_threshold_meets_its_goal_wherever_the_model_is_used(
    train, cli, fraud, tmp_path, settings, metric, least, most
):
    outcome, rows = train(*fraud, *settings), fraud[1].partition("=")[2]
    scores, truth = predictions(cli, outcome, rows, tmp_path)
    assert least < outcome.metrics[f"test_{metric}"] < most
    assert ((scores["score"] > outcome.metrics["threshold"]) == (scores["prediction"] == "fraud")).all()
    evaluated = cli("evaluate", outcome.result["model_uri"], rows).metrics
    for key, value in reference_metrics(truth, scores, "fraud").items():
        assert outcome.metrics[f"test_{key}"] == evaluated[key] == pytest.approx(value, abs=1e-12)
    served = mlflow.pyfunc.load_model(outcome.result["model_uri"])
    assert served.metadata.metadata["format_version"] == 5
    assert served.predict(pd.read_parquet(rows))["prediction"].tolist() == scores["prediction"].tolist()


@pytest.mark.parametrize("folds", [("data.time=at", "data.holdout=0"), ("data.holdout=0",)])
def test_a_threshold_carries_over_from_folds_whose_intercepts_differ(train, tmp_path, folds):
    """With so small a C, the intercept is near 1 or -1, by whichever class is the larger among a fit's rows."""
    draw, hours = np.random.default_rng(0), np.arange(1000)
    urge = (x := draw.normal(size=1000)) + 0.5 * draw.normal(size=1000) + 0.8 * (hours > 700)
    frame = pd.DataFrame({"at": pd.to_datetime(hours, unit="h"), "x": x, "label": urge > np.quantile(urge, 0.498)})
    job = ("model.kernel=linear", "model.C=0.00005", "data.features=x", "threshold.maximize=accuracy")
    outcome = train(write(frame, tmp_path / "a.parquet"), *job, *folds)
    assert outcome.metrics["train_accuracy"] > metrics.accuracy_score(frame["label"], x > 0) - 0.03


@pytest.mark.parametrize(("hits", "better"), [([95, 90, 10, 20, 85], False), ([60, 62, 58, 65, 60], True)])
def test_a_cut_must_win_in_most_periods_and_not_only_in_their_sum(hits, better):
    periods = [Sketch.of(np.zeros(1), np.array([[100 - each, each]]), 10) for each in hits]
    assert is_steadily_better(periods, -1, 1) == better
    assert shares_differ(periods) != better


def test_a_threshold_depends_on_neither_the_test_rows_nor_the_workers(train, fraud, tmp_path, cluster):
    other = f"data.test={write(payments(500, 2), tmp_path / 'other.parquet')}"
    goal = ("threshold.min_recall=0.7", "model.type=lda", "cascade.partitions=4")
    here, there = train(*fraud, *goal), train(*fraud, *goal, other, f"cluster.address={cluster.scheduler_address}")
    assert here.metrics["threshold"] == pytest.approx(there.metrics["threshold"], rel=1e-9)


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.booleans()), min_size=2, max_size=60).filter(
        lambda rows: len({hit for _, hit in rows}) == 2
    ),
    st.sampled_from(
        [{"maximize": "f1"}, {"maximize": "balanced_accuracy"}, {"min_recall": 0.6}, {"min_precision": 0.6}]
    ),
)
def test_no_other_threshold_is_better(rows, rule):
    scores, hits = map(np.array, zip(*rows, strict=True))

    def merit(threshold):
        flagged = scores > threshold
        recall, precision = flagged[hits].mean(), hits[flagged].mean()
        if "min_recall" in rule:
            return precision if recall >= 0.6 else -1
        if "min_precision" in rule:
            return recall if precision >= 0.6 and flagged.sum() >= min(LEAST_FLAGGED, hits.sum()) else -1
        return getattr(metrics, f"{rule['maximize']}_score")(hits, flagged)

    choice = choose(Sketch.of(scores.astype(float), np.column_stack([~hits, hits]), 1000), Threshold(**rule))
    best = max(map(merit, np.unique(scores) - 0.5))
    assert merit(choice.value) == pytest.approx(best)
    assert bool(choice.shortfall) == (best == -1)


def test_a_goal_that_cannot_be_met_keeps_the_model_out_of_service(train, fraud):
    outcome = train(*fraud, "model.type=lda", "data.features=x1,x2", "threshold.min_precision=0.9", code=5)
    assert "threshold.min_precision=0.9 cannot be met" in outcome.error
    assert not outcome.result["promoted"]


@pytest.mark.parametrize(
    ("classes", "settings", "words"),
    [
        (2, ["data.positive=7"], "data.positive names '7'"),
        (3, ["data.positive=1"], "data.positive needs two classes"),
        (3, ["threshold.maximize=f1"], "threshold.maximize=f1 needs two classes"),
        (2, ["threshold.value=0", "threshold.min_recall=0.5"], "threshold.value and threshold.min_recall"),
        (2, ["threshold.min_recall=80"], "threshold.min_recall"),
        (2, ["threshold.probability=1"], "threshold.probability"),
        (3, ["threshold.probability=0.1"], "threshold.probability=0.1 needs two classes"),
        (2, ["threshold.probability=0.1", "model.probability=false"], "model.probability=false gives none"),
        (2, ["threshold.probability=0.1", "model.type=svr"], "model.type=svr gives none"),
        (2, ["threshold.probability=0.1", "model.type=one_class"], "model.type=one_class gives none"),
    ],
)
@pytest.mark.parametrize("command", ["train", "check"])
def test_a_bad_rule_names_its_key(train, tracking, name, tmp_path, classes, settings, words, command):
    path = write(frame_of(*noisy(90, classes=classes)), tmp_path / "a.parquet")
    assert words in train(path, *settings, code=2, command=command).error
    assert not tracking.search_model_versions(f"name = '{name}'")


def test_mammography_has_the_recall_asked_for_in_train_predict_and_serve(train, cli, processes, tmp_path):
    rows = shared("data/mammography/test.parquet")
    outcome = train(rows.with_name("train.parquet"), f"data.test={rows}", "threshold.min_recall=0.8")
    scores, truth = predictions(cli, outcome, rows, tmp_path)
    assert outcome.metrics["test_recall"] == pytest.approx(0.8, abs=0.08)
    for key, value in reference_metrics(truth, scores, 1).items():
        assert outcome.metrics[f"test_{key}"] == pytest.approx(value, abs=1e-9)
    server = processes.job("serve", outcome.result["model_uri"], "--port", port := free_port())
    wait_until(lambda: listening(port), server)
    served = ask(port, {"dataframe_records": pd.read_parquet(rows).to_dict("records")})
    assert served["prediction"].tolist() == scores["prediction"].tolist()


def test_a_goal_that_the_test_rows_clearly_miss_blocks_promotion(train, fraud, tmp_path):
    fainter = payments(8000, 1).assign(x0=lambda frame: frame["x0"] - (frame["label"] == "fraud"))
    goal = ("model.type=lda", "threshold.min_recall=0.8")
    missed = train(*fraud, *goal, f"data.test={write(fainter, tmp_path / 'fainter.parquet')}", code=5)
    assert (missed.result["promoted"], "clearly under threshold.min_recall=0.8" in missed.error) == (False, True)
    assert train(*fraud, *goal).result["promoted"]
