"""Probabilities of a trained model."""

import pandas as pd
import pytest

from tests.outputs import predictions
from tests.samples import write


@pytest.mark.parametrize("kind", ["svm", "logistic", "lda", "perceptron"])
def test_class_weights_and_probabilities_work_together(train, cli, fraud, tmp_path, kind):
    outcome = train(*fraud, f"model.type={kind}", "model.class_weight=balanced", "model.probability=true")
    scores, _ = predictions(cli, outcome, fraud[1].partition("=")[2], tmp_path)
    share = (pd.read_parquet(fraud[0])["label"] == "fraud").mean()
    assert outcome.metrics["test_recall"] > 0.7
    assert scores["probability_fraud"].mean() == pytest.approx(share, rel=0.2)
    assert ((scores["probability_fraud"] > share) == (scores["prediction"] == "fraud")).all()
    assert scores["score"].corr(scores["probability_fraud"], method="spearman") > 0.999


def test_probabilities_never_invert_a_model_of_two_rows(train, cli, tmp_path):
    rows = write({"x": [0.0, 1.0], "label": [0, 1]}, tmp_path / "a.parquet")
    scores, truth = predictions(cli, train(rows, "data.holdout=0", "model.probability=true"), rows, tmp_path)
    assert scores["prediction"].tolist() == truth.tolist()
