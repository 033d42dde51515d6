"""The importance of columns, and the reasons for a prediction."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.evaluate.attributions.explainer import Explainer
from pipeline.evaluate.explain import reasons
from svm_core.stored.frames import columns_of
from tests.pipeline.export import made_up
from tests.samples import ROOT, accounts, frame_of, write


@pytest.mark.pictures
def test_importance_finds_columns_that_matter_only_together(train, tmp_path):
    X = np.random.default_rng(0).normal(size=(2000, 5))
    frame = frame_of(X, X[:, 1] * X[:, 3] > 0)
    plots = Path(train(write(frame, tmp_path / "a.parquet"), "model.kernel=rbf").result["plots"])
    table = json.loads((plots.parent / "importance.json").read_text())
    assert {each["column"] for each in table[:2]} == {"x1", "x3"}
    assert table[1]["importance"] > 3 * table[2]["importance"]
    assert (plots / "importance.png").exists()


def test_reasons_of_a_linear_model_add_up_to_its_score(cli, model, tmp_path):
    rows = write(accounts(300, 1), tmp_path / "a.parquet")
    cli("predict", model, rows, tmp_path / "out.parquet", "predict.reasons=9")
    found = pd.read_parquet(tmp_path / "out.parquet")
    effects = pd.DataFrame([{each["column"]: each["effect"] for each in row} for row in found["reasons"]])
    np.testing.assert_allclose(found["baseline"] + effects.sum(axis=1), found["score"], atol=1e-9)
    assert (effects.mean().abs() < 0.2 * effects.std()).all()  # these rows are like the training rows


def test_outliers_in_training_do_not_turn_a_reason_round(train, cli, tmp_path):
    draw = np.random.default_rng(0)
    used, age = draw.beta(0.6, 1.6, 1500), draw.normal(size=1500)
    frame = pd.DataFrame({"used": used, "age": age, "label": used + draw.normal(0, 0.1, 1500) - 0.1 * age > 0.7})
    frame.loc[:3, ["used", "label"]] = 3000.0, False  # which makes the mean 8
    uri = train(write(frame, tmp_path / "a.parquet"), automatic=True).result["model_uri"]
    at_limit = write(frame[frame.used.between(0.85, 1)], tmp_path / "b.parquet")
    cli("predict", uri, at_limit, tmp_path / "out.parquet", "predict.reasons=1")
    first = pd.DataFrame([row[0] for row in pd.read_parquet(tmp_path / "out.parquet").query("prediction")["reasons"]])
    assert len(first) > 20
    assert (first.column == "used").all()
    assert (first.effect > 0).all()


@pytest.mark.parametrize("fixture", ["rbf-classes", "rbf-sparse"])
def test_reasons_leave_the_predictions_as_they_are(cli, tmp_path, fixture):
    folder = ROOT / "tests" / "fixtures" / "format-1" / fixture
    cli("predict", folder, folder / "rows.parquet", tmp_path / "out.parquet", "predict.reasons=1")
    found = pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_allclose(found["score"], pd.read_parquet(folder / "expected.parquet")["score"], atol=1e-9)
    assert all(len(row) == 1 for row in found["reasons"])
    assert any(row[0]["effect"] for row in found["reasons"])


@pytest.mark.parametrize(
    "task", ["two", "threshold for the first", "platt and weights", "votes", "outliers", "regression"]
)
def test_the_reasons_that_speak_for_the_prediction_come_first(task):
    model, frame = made_up.made_up(task, None), made_up.rows(100)
    found = explained(model, frame, 9)
    effects = np.array([[each["effect"] for each in row] for row in found["reasons"]])
    if task == "regression":
        high = found["prediction"] > found["baseline"]
    else:
        high = found["prediction"] == (found["prediction"] if task == "votes" else model.positive)
    assert task == "votes" or 0 < high.mean() < 1
    assert (np.diff(effects[high]) <= 0).all()
    assert (np.diff(effects[~high]) >= 0).all()
    assert explained(model, frame, 2)["reasons"].tolist() == [row[:2] for row in found["reasons"]]


def test_the_words_of_a_reason_do_not_depend_on_the_batch():
    model, frame = made_up.fixture("text")
    together = explained(model, frame[:12], 9)["reasons"].tolist()
    assert any(each["words"] for row in together for each in row)
    assert explained(model, frame[:12][::-1], 9)["reasons"].tolist() == together[::-1]


def explained(model, frame, count):
    columns = columns_of(frame, model.preprocessor.inputs)
    scores = model.score(X := model.preprocessor.transform(columns))
    told = reasons(Explainer(model), columns, X, scores, count, 1)
    return pd.DataFrame(model.outputs(scores) | {name: values.to_pylist() for name, values in told.items()})
