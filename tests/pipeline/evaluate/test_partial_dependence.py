"""How the mean score goes with a column."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.columns.sampling import RowSample
from pipeline.evaluate import partial_dependence as module
from pipeline.evaluate.explain import row_work
from pipeline.evaluate.partial_dependence import partial_dependence
from pipeline.report.files import write_partial_dependence
from svm_core.stored.frames import columns_of
from svm_core.stored.inputs import Calendar
from svm_core.stored.machines import LinearMachine
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.transforms import PiecewiseLinear
from tests.pipeline.export.made_up import made_up, model_of, rows, with_steps
from tests.samples import frame_of, write

RANKED = [{"column": name, "importance": 1.0} for name in ("v", "colour", "a", "shape")]
RANKED += [{"column": "constant", "importance": 0.0}, {"column": "b", "importance": None}]
RULERS = {"a": (PiecewiseLinear(0, np.array([5.0, 10, 15]), np.array([8.0, 13, 14]), 9.0),)}


def effects_of(model, frame, ranked=RANKED):
    sample = RowSample(len(frame), np.arange(len(frame)), columns_of(frame, model.preprocessor.inputs))
    return partial_dependence(model, sample, ranked, 1)


@pytest.mark.parametrize("preprocessor", [{}, {"sparse": True}, {"transforms": RULERS}])
@pytest.mark.parametrize(("task", "classes"), [("two", [1]), ("first is positive", [-3]), ("regression", [])])
def test_partial_dependence_is_the_mean_prediction_for_rows_given_that_value(task, classes, preprocessor):
    model, frame = with_steps(made_up(task, "laplacian"), **preprocessor), rows()
    found = effects_of(model, frame)
    assert (found.rows, found.classes) == (100, classes)
    assert [each.column for each in found.columns] == ["colour", "a", "shape"]
    assert set(found.columns[0].values) == {"blue", "rød", "unseen", None}
    assert found.columns[1].values[-1] is None
    for column, _, values, scores, _ in found.columns:
        expected = [model.predict(frame[:100].assign(**{column: value})).iloc[:, -1].mean() for value in values]
        np.testing.assert_allclose(scores, [expected], atol=1e-9)


def test_of_many_classes_those_that_move_most_are_shown(monkeypatch):
    model, frame = made_up("votes"), rows()
    every = effects_of(model, frame, RANKED[2:3])
    changed = columns_of(frame[:100].assign(a=every.columns[0].values[0]), model.preprocessor.inputs)
    leads = model.score(model.preprocessor.transform(changed)).leads
    np.testing.assert_allclose(every.columns[0].scores[:, 0], leads.mean(axis=0))
    monkeypatch.setattr(module, "MOST_CLASSES", 2)
    moved = np.ptp(every.columns[0].scores, axis=1)
    assert effects_of(model, frame, RANKED[2:3]).classes == [model.classes[at] for at in sorted(moved.argsort()[2:])]


@pytest.mark.parametrize(
    ("weights", "part", "value", "moved"),
    [
        ([3, 0, 1, 0, 0, 1], "hour", 6, lambda at: at.dt.normalize() + pd.Timedelta(hours=6)),
        ([1, 0, 3, 0, 0, 1], "weekday", "Wed", None),
        ([1, 0, 1, 0, 0, 3], "month", "Jan", None),
    ],
)
def test_a_timestamp_shows_the_circle_that_moves_the_score_most(weights, part, value, moved):
    preprocessor = Preprocessor((Calendar("at"),), np.zeros(6), None, False)
    model = model_of("regression", LinearMachine(np.array([weights], float), np.zeros(1)), preprocessor)
    frame = pd.DataFrame({"at": pd.date_range("2025-01-01", periods=120, freq="73h")})
    frame.loc[119, "at"] = None
    (found,) = effects_of(model, frame, [{"column": "at", "importance": 1.0}]).columns
    assert (found.part, found.values[found.scores.argmax()]) == (part, value)
    assert (found.values[-1], found.scores[0, -1]) == (None, model.shift)
    if moved:
        assert found.scores.max() == pytest.approx(model.predict(frame[:100].apply(moved)).prediction.mean())


def test_the_rare_values_of_a_column_of_zeros_are_tried():
    frame = rows(2000).assign(a=np.where(np.arange(2000) < 30, np.arange(2000) + 1.0, 0))
    values = effects_of(made_up(), frame).columns[1].values
    assert values[0] == 0
    assert len(values) == 11


@pytest.mark.parametrize(("affordable", "shape"), [(400, (20, 3)), (130, (8, 2)), (9, (2, 1))])
def test_a_costly_model_gets_fewer_rows_and_then_fewer_columns(monkeypatch, affordable, shape):
    monkeypatch.setattr(module, "MOST_WORK", affordable * row_work(model := made_up(), np.zeros((1, 12))))
    found = effects_of(model, rows())
    assert (found.rows, len(found.columns)) == shape


@pytest.mark.pictures
@pytest.mark.parametrize("task", ["votes", "regression", "outliers"])
def test_names_are_drawn_as_text(tmp_path, task):
    model, frame = made_up(task), rows().replace({"colour": {"unseen": r"$\bad{$"}})
    write_partial_dependence(tmp_path, model, effects_of(model, frame))
    assert (tmp_path / "plots" / "effects.png").stat().st_size


def test_without_numbers_or_categories_there_is_no_picture(tmp_path):
    write_partial_dependence(tmp_path, made_up(), effects_of(made_up(), rows(), RANKED[:1]))
    assert [path.name for path in tmp_path.iterdir()] == ["effects.json"]


def test_a_run_shows_which_way_a_column_speaks(train, tmp_path):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    plots = Path(train(write(frame_of(X, 2 * X[:, 1] > X[:, 2]), tmp_path / "a.parquet")).result["plots"])
    rising, falling = json.loads((plots.parent / "effects.json").read_text())["columns"][:2]
    assert (rising["column"], falling["column"]) == ("x1", "x2")
    assert rising["scores"][0][0] < 0 < rising["scores"][0][-1]
    assert falling["scores"][0][0] > falling["scores"][0][-1]
    assert (plots / "effects.png").exists()
