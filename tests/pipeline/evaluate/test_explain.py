"""The importance of columns, and the reasons for a prediction."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.config.schema import Mlflow
from pipeline.evaluate.explain import reasons
from pipeline.track.models import open_model
from svm_core.stored.frames import columns_of
from tests.pipeline.export import made_up
from tests.samples import ROOT, accounts, frame_of, write


@pytest.mark.pictures
def test_importance_finds_columns_that_matter_only_together(train, tmp_path):
    X = np.random.default_rng(0).normal(size=(2000, 5))
    frame = frame_of(X, X[:, 1] * X[:, 3] > 0)
    plots = Path(train(write(frame, tmp_path / "a.parquet")).result["plots"])
    table = json.loads((plots.parent / "importance.json").read_text())
    assert {each["column"] for each in table[:2]} == {"x1", "x3"}
    assert table[1]["importance"] > 3 * table[2]["importance"]
    assert (plots / "importance.png").exists()


def test_reasons_of_a_linear_model_add_up_to_its_score(cli, model, tmp_path):
    rows = write(frame := accounts(300, 1), tmp_path / "a.parquet")
    cli("predict", model, rows, tmp_path / "out.parquet", "predict.reasons=9")
    found, loaded = pd.read_parquet(tmp_path / "out.parquet"), open_model(model, Mlflow())
    effects = pd.DataFrame([{each["column"]: each["effect"] for each in row} for row in found["reasons"]])
    assert np.ptp(found["score"] - effects.sum(axis=1)) < 1e-9
    at_mean = loaded.predict(frame.assign(amount=loaded.preprocessor.fill[0]))["score"]
    np.testing.assert_allclose(effects["amount"], found["score"] - at_mean, atol=1e-9)
    assert [row[0]["column"] for row in found["reasons"]] == effects.abs().idxmax(axis=1).tolist()


@pytest.mark.parametrize("fixture", ["rbf-classes", "rbf-sparse"])
def test_reasons_leave_the_predictions_as_they_are(cli, tmp_path, fixture):
    folder = ROOT / "tests" / "fixtures" / "format-1" / fixture
    cli("predict", folder, folder / "rows.parquet", tmp_path / "out.parquet", "predict.reasons=1")
    found = pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_allclose(found["score"], pd.read_parquet(folder / "expected.parquet")["score"], atol=1e-9)
    assert all(len(row) == 1 for row in found["reasons"])
    assert any(row[0]["effect"] for row in found["reasons"])


@pytest.mark.parametrize("few", [0, 100])
@pytest.mark.parametrize("kernel", [None, "laplacian"])
@pytest.mark.parametrize("task", ["first is positive", "coupled", "softmax", "regression", "outliers"])
def test_an_effect_is_what_scoring_the_changed_row_gives(monkeypatch, task, kernel, few):
    monkeypatch.setattr("pipeline.evaluate.explain.FEW_FEATURES", few)
    model, frame = made_up.made_up(task, kernel), made_up.rows(40)
    steps = model.preprocessor
    X = steps.transform(columns_of(frame, steps.inputs))
    first, typical = model.score(X), steps.scaling.apply(steps.fill)
    found = [{each["column"]: each["effect"] for each in row} for row in reasons(model, {}, X, first, 9, 2).to_pylist()]
    for spec, span in zip(steps.inputs, steps.spans, strict=True):
        changed = X.copy()
        changed[:, span] = typical[span]
        expected = first.score - model.rescored(model.score(changed), first)
        np.testing.assert_allclose([row[spec.name] for row in found], expected, atol=1e-9)
