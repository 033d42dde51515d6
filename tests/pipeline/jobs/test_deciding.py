"""The positive class, thresholds, and the gate, on data with rare positives."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model, metrics, model_selection

from pipeline.config.schema import Threshold
from pipeline.evaluate.class_summary import Sketch
from pipeline.evaluate.thresholds import LEAST_FLAGGED, choose
from tests.processes import ask, free_port, listening, wait_until
from tests.samples import frame_of, noisy, rare, shared, write


def payments(rows, seed):
    X, y = rare(rows, seed)
    return frame_of(X, np.where(y, "fraud", "ok"))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rare")
    test = write(payments(8000, 1), folder / "test.parquet")
    return write(payments(4000, 0), folder / "train.parquet"), f"data.test={test}", "data.positive=fraud"


def predictions(cli, outcome, rows, tmp_path):
    cli("predict", outcome.result["model_uri"], rows, tmp_path / "scores.parquet")
    return pd.read_parquet(tmp_path / "scores.parquet"), pd.read_parquet(rows)["label"]


def reference_metrics(truth, scores, positive):
    hits, flagged = truth == positive, scores["prediction"] == positive
    by_label = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
    found = {name: getattr(metrics, f"{name}_score")(hits, flagged) for name in by_label}
    found |= {
        name: getattr(metrics, f"{name}_score")(hits, scores["score"]) for name in ("roc_auc", "average_precision")
    }
    return found | {"baseline_accuracy": truth.value_counts(normalize=True).max()}


@pytest.mark.parametrize("kind", ["svm", "logistic", "lda", "perceptron"])
def test_class_weights_and_probabilities_work_together(train, cli, job, tmp_path, kind):
    outcome = train(*job, f"model.type={kind}", "model.class_weight=balanced", "model.probability=true")
    scores, _ = predictions(cli, outcome, job[1].partition("=")[2], tmp_path)
    share = (pd.read_parquet(job[0])["label"] == "fraud").mean()
    assert outcome.metrics["test_recall"] > 0.7
    assert scores["probability_fraud"].mean() == pytest.approx(share, rel=0.2)
    assert ((scores["probability_fraud"] > share) == (scores["prediction"] == "fraud")).all()
    assert scores["score"].corr(scores["probability_fraud"], method="spearman") > 0.999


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
    train, cli, job, tmp_path, settings, metric, least, most
):
    outcome, rows = train(*job, *settings), job[1].partition("=")[2]
    scores, truth = predictions(cli, outcome, rows, tmp_path)
    assert least < outcome.metrics[f"test_{metric}"] < most
    assert ((scores["score"] > outcome.metrics["threshold"]) == (scores["prediction"] == "fraud")).all()
    evaluated = cli("evaluate", outcome.result["model_uri"], rows).metrics
    for key, value in reference_metrics(truth, scores, "fraud").items():
        assert outcome.metrics[f"test_{key}"] == evaluated[key] == pytest.approx(value, abs=1e-12)
    served = mlflow.pyfunc.load_model(outcome.result["model_uri"])
    assert served.metadata.metadata["format_version"] == 3
    assert served.predict(pd.read_parquet(rows))["prediction"].tolist() == scores["prediction"].tolist()


def test_a_threshold_depends_on_neither_the_test_rows_nor_the_workers(train, job, tmp_path, cluster):
    other = f"data.test={write(payments(500, 2), tmp_path / 'other.parquet')}"
    goal = ("threshold.min_recall=0.7", "model.type=lda", "cascade.partitions=4")
    here, there = train(*job, *goal), train(*job, *goal, other, f"cluster.address={cluster.scheduler_address}")
    assert here.metrics["threshold"] == pytest.approx(there.metrics["threshold"], rel=1e-9)


def customers(count, visits=8):
    """Each customer's rows are nearly equal, so a flexible model learns them by heart."""
    X, y = (np.repeat(each, visits, axis=0) for each in noisy(count, noise=1.5))
    X = X + np.random.default_rng(0).normal(0, 0.01, X.shape)
    return frame_of(X, y).assign(customer=np.repeat(np.arange(count), visits))


def test_a_threshold_and_probabilities_come_from_other_customers(train, tmp_path):
    path, by_heart = write(customers(1000, 4), tmp_path / "a.parquet"), ("model.gamma=0.5", "model.C=100")
    found = train(path, "data.id=customer", *by_heart, "threshold.min_recall=0.8", "model.probability=true").metrics
    assert found["test_recall"] == pytest.approx(0.8, abs=0.13)
    assert found["test_log_loss"] < np.log(2)


def test_a_search_keeps_a_customer_in_one_fold(train, tmp_path):
    path = write(customers(800, 4), tmp_path / "a.parquet")
    outcome = train(path, "data.id=customer", "tune.grid={C: [10], gamma: [0.02, 4]}", command="tune")
    assert outcome.result["best_params"]["gamma"] == 0.02
    assert outcome.result["best_score"] == pytest.approx(outcome.metrics["test_roc_auc"], abs=0.12)


def test_a_search_scores_the_positive_class_at_the_threshold(train, job):
    def best_score(*settings):
        return train(*job, "model.type=logistic", "tune.grid.C=1", *settings, command="tune").result["best_score"]

    X = pd.read_parquet(job[0])
    hits = X.pop("label") == "fraud"
    scores = model_selection.cross_val_predict(linear_model.LogisticRegression(), X, hits, method="decision_function")
    precision, recall, _ = metrics.precision_recall_curve(hits, scores)
    average = metrics.average_precision_score(hits, scores)
    assert best_score("tune.metric=average_precision") == pytest.approx(average, abs=0.04)
    at_goal = best_score("tune.metric=precision", "threshold.min_recall=0.7")
    assert at_goal == pytest.approx(precision[recall >= 0.7].max(), abs=0.08)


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


def test_a_goal_that_cannot_be_met_keeps_the_model_out_of_service(train, job):
    outcome = train(*job, "model.type=lda", "data.features=x1,x2", "threshold.min_precision=0.9", code=5)
    assert "threshold.min_precision=0.9 cannot be met" in outcome.error
    assert not outcome.result["promoted"]


def test_a_floor_is_about_the_rare_word_and_one_on_a_larger_number_warns(train, job, tmp_path):
    floor = ("model.type=lda", "promotion.min_recall=0.9")
    assert "test_recall is 0.17" in train(*job[:2], *floor, code=5).error
    assert "min_average_precision" in train(*job, "model.type=lda", "promotion.min_average_precision=0.9", code=5).error
    X, y = rare(500)
    zeros = write(frame_of(X, 1 - y), tmp_path / "a.parquet")
    assert "promotion.min_recall is about the larger class, 1" in train(zeros, *floor, command="check").log
    assert "data.positive" not in train(zeros, *floor, "data.positive=0", command="check").log
    assert "data.positive" not in train(zeros, command="check").log


def test_the_champion_is_compared_at_its_threshold_about_the_current_positive_class(train, cli, job):
    first = train(*job[:2], "data.positive=ok", "model.type=lda", "threshold.value=4")
    recall = cli("evaluate", first.result["model_uri"], job[1].partition("=")[2], job[2]).metrics["recall"]
    second = train(*job, "model.type=lda", "promotion.metric=recall", "threshold.value=-2")
    assert recall > 0.8
    assert f"worse than version 1's {recall:.6g}" in second.result["promotion_reason"]
    assert not second.result["promoted"]


def test_a_useless_model_never_replaces_a_useful_one(train, job, tmp_path):
    useful = train(*job, "model.type=lda", "model.class_weight=balanced")
    constant = train(*job, "model.type=lda", "threshold.value=50")
    assert constant.metrics["test_accuracy"] > useful.metrics["test_accuracy"]
    assert "it predicts one class for every row" in constant.result["promotion_reason"]

    frame = payments(2000, 3)
    shuffled = write(frame.assign(label=frame["label"].to_numpy()[::-1]), tmp_path / "shuffled.parquet")
    on_noise = train(shuffled, job[2], "model.type=lda", "threshold.min_recall=0.1")
    assert "does no better than a constant" in on_noise.result["promotion_reason"]

    all_ok = write(frame.query("label == 'ok'"), tmp_path / "ok.parquet")
    unjudged = train(*job, "model.type=lda", "threshold.value=50", f"data.test={all_ok}")
    assert "hold one class" in unjudged.result["promotion_reason"]
    assert not any(each.result["promoted"] for each in (constant, on_noise, unjudged))


@pytest.mark.parametrize(
    ("classes", "settings", "words"),
    [
        (2, ["data.positive=7"], "data.positive names '7'"),
        (3, ["data.positive=1"], "data.positive needs two classes"),
        (3, ["threshold.maximize=f1"], "threshold.maximize=f1 needs two classes"),
        (2, ["threshold.value=0", "threshold.min_recall=0.5"], "threshold.value and threshold.min_recall"),
        (2, ["threshold.min_recall=80"], "threshold.min_recall"),
    ],
)
@pytest.mark.parametrize("command", ["train", "check"])
def test_a_bad_rule_names_its_key(train, tracking, name, tmp_path, classes, settings, words, command):
    path = write(frame_of(*noisy(90, classes=classes)), tmp_path / "a.parquet")
    assert words in train(path, *settings, code=2, command=command).error
    assert not tracking.search_model_versions(f"name = '{name}'")


@pytest.mark.slow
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


def test_a_goal_that_the_test_rows_clearly_miss_blocks_promotion(train, job, tmp_path):
    fainter = payments(8000, 1).assign(x0=lambda frame: frame["x0"] - (frame["label"] == "fraud"))
    goal = ("model.type=lda", "threshold.min_recall=0.8")
    missed = train(*job, *goal, f"data.test={write(fainter, tmp_path / 'fainter.parquet')}", code=5)
    assert (missed.result["promoted"], "clearly under threshold.min_recall=0.8" in missed.error) == (False, True)
    assert train(*job, *goal).result["promoted"]


def test_probabilities_never_invert_a_model_of_two_rows(train, cli, tmp_path):
    rows = write({"x": [0.0, 1.0], "label": [0, 1]}, tmp_path / "a.parquet")
    scores, truth = predictions(cli, train(rows, "data.holdout=0", "model.probability=true"), rows, tmp_path)
    assert scores["prediction"].tolist() == truth.tolist()


def test_a_constant_does_not_replace_a_champion_that_was_never_tested(train, job, tmp_path):
    train(job[0], "model.type=lda", "data.holdout=0")
    frame = payments(2000, 3)
    broken = write(frame.assign(label=frame["label"].to_numpy()[::-1], x0=frame["x0"] - 100), tmp_path / "a.parquet")
    assert "predicts one class" in train(broken, "model.type=lda").result["promotion_reason"]


def test_a_champion_that_wins_by_accuracy_and_fails_the_floor_yields(train, job):
    train(*job, "model.type=lda")
    rules = ("threshold.min_recall=0.8", "promotion.min_recall=0.7", "promotion.metric=accuracy")
    second = train(*job, "model.type=lda", *rules).result
    assert second["comparison"]["metrics"]["accuracy"]["high"] < 0
    assert (second["promoted"], "version 1's test_recall" in second["promotion_reason"]) == (True, True)


def test_positives_of_one_id_cannot_be_cross_validated(train, job, tmp_path):
    frame = payments(1000, 0).assign(who=lambda frame: np.where(frame["label"] == "fraud", -1, frame.index))
    job = (write(frame, tmp_path / "a.parquet"), *job[1:], "data.id=who", "model.type=lda")
    assert "too few values of data.id" in train(*job, "threshold.min_recall=0.8", code=5).error
    assert "two values of data.id" in train(*job, "tune.folds=3", command="check", code=3).error
