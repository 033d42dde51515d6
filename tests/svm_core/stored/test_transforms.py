"""Transforms, dropped columns and the logarithm: what they compute, and how they are stored."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from svm_core.stored.files import load_model, save_model
from svm_core.stored.inputs import Category, Number, Vector
from svm_core.stored.machines import LinearMachine
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.regression_model import Logarithm, RegressionModel
from svm_core.stored.transforms import PiecewiseLinear

ROWS = pd.DataFrame(
    {"a": [-9, 1, np.nan, 9], "b": [1, np.nan, 3, 4], "c": ["x", "y", "unseen", None], "v": [[0, 0.25]] * 4}
)
FEATURES = [[0, 0, 1, 3, 0.5], [0.5, 0, 7, 4, 0.5], [-1, 1, 3, 5, 0.5], [1, 0, 4, 6, 0.5]]


def transform(knots, outputs, null, part=0):
    return PiecewiseLinear(part, np.array(knots, float), np.array(outputs, float), null)


@pytest.fixture
def model():
    inputs = (Number("a"), Number("b"), Category("c", ("x", "y")), Vector("v", 2))
    transforms = {
        "v": (transform([0, 1], [0, 2], 0, part=1),),
        "a": (transform([0, 2], [0, 1], -1), transform([0], [0], 1)),
        "c": (transform([0, 1, 2], [3, 4, 5], 6),),
    }
    preprocessor = Preprocessor(
        inputs, np.full(5, 7.0), None, False, transforms, (Number("noise"), Category("code", ("k",)))
    )
    return RegressionModel(
        preprocessor=preprocessor,
        regressor=LinearMachine(np.ones((1, 5)), np.zeros(1)),
        label="label",
        label_type="float64",
        shift=-3.0,
        scale=0.5,
        epsilon=0.1,
        logarithm=Logarithm(10.0, 2.8),
    )


def naive(each, value):
    if np.isnan(value):
        return each.null
    if value <= each.knots[0]:
        return each.outputs[0]
    for (left, low), (right, high) in pairwise(zip(each.knots, each.outputs, strict=True)):
        if value <= right:
            return low + (high - low) * (value - left) / (right - left)
    return each.outputs[-1]


@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_a_transform_runs_straight_between_knots_and_level_beyond(size):
    draw = np.random.default_rng(size)
    each = transform(np.sort(draw.normal(size=size)), draw.normal(size=size), 0.7, part=1)
    values = np.concatenate([each.knots, draw.normal(0, 2, 200), [-1e300, 1e300, np.nan]])
    found = each(np.column_stack([np.full(len(values), np.nan), values]))
    np.testing.assert_allclose(found, [naive(each, value) for value in values], rtol=0, atol=1e-12)


def test_a_loaded_model_measures_and_predicts_without_its_dropped_columns(model, tmp_path):
    save_model(model, tmp_path)
    loaded = load_model(tmp_path)
    preprocessor = loaded.preprocessor
    assert (preprocessor.dropped, loaded.logarithm) == (model.preprocessor.dropped, model.logarithm)
    found = preprocessor.transform({each.name: each.read(ROWS[each.name]) for each in preprocessor.inputs})
    np.testing.assert_array_equal(found, FEATURES)
    expected = 10 * np.sinh(np.minimum(np.sum(FEATURES, axis=1) * 0.5 - 3, 2.8))
    np.testing.assert_allclose(loaded.predict(ROWS)["prediction"], expected, rtol=1e-14)


def test_the_files_are_as_documented(model, tmp_path):
    save_model(model, tmp_path)
    keys = json.loads((tmp_path / "model.json").read_text())
    assert keys["logarithm"] == {"unit": 10, "limit": 2.8, "floor": None}
    assert [(each["name"], each["kind"]) for each in keys["dropped"]] == [("noise", "number"), ("code", "category")]
    with np.load(tmp_path / "arrays.npz") as arrays:
        assert {name: arrays[name].tolist() for name in arrays if name.startswith("ruler_")} == {
            "ruler_inputs": [0, 0, 2, 3],
            "ruler_parts": [0, 0, 0, 1],
            "ruler_nulls": [-1, 1, 6, 0],
            "ruler_starts": [0, 2, 3, 6, 8],
            "ruler_knots": [0, 2, 0, 0, 1, 2, 0, 1],
            "ruler_marks": [0, 1, 0, 3, 4, 5, 0, 2],
        }


def test_a_model_without_them_loads_without_them(model, tmp_path):
    preprocessor = Preprocessor((Vector("v", 5),), None, None, False)
    save_model(replace(model, preprocessor=preprocessor, logarithm=None), tmp_path)
    loaded = load_model(tmp_path)
    assert (loaded.preprocessor, loaded.logarithm) == (preprocessor, None)
