"""Metric learning, against finite differences of a model's output and distances taken pair by pair."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from pipeline.config.loading import load_config
from pipeline.config.schema import Preprocess
from pipeline.features.metric_learning import PROBE_ROWS, column_importance, normalised, sensitivities
from pipeline.features.transforms import training_features
from pipeline.search.cross_validation import fit_fold
from pipeline.search.transforms import learn_features, starting_features
from tests.pipeline.searched import context_of, initial_features


def table(rows, classes):
    """`wave` and `colour` decide the label, and `useless` does not. With no classes, the label is a number."""
    draw = np.random.default_rng(0)
    wave, useless, colour = draw.normal(size=rows), draw.exponential(size=rows), draw.choice(list("rgb"), rows)
    value = np.sin(2 * wave) + (colour == "r") + draw.normal(0, 0.1, rows)
    label = pd.qcut(value, classes, labels=False) if classes else value
    return pd.DataFrame({"wave": wave, "useless": useless, "colour": colour, "label": label})


def model_type(classes):
    return "model.type=svm" if classes else "model.type=svr"


def unevenly_weighted(features):
    return features.with_weights(features.weights * np.random.default_rng(1).uniform(0.5, 3, len(features.weights)))


def outputs_that_decide(model, X, classes):
    """Among many classes, each row's is the one-against-one output of its best two."""
    if classes in (None, 2):
        return np.zeros(len(X), int)
    pairs = list(combinations(range(classes), 2))
    return np.array([pairs.index(tuple(sorted(np.argsort(row)[-2:]))) for row in model.score(X).by_class])


@pytest.mark.parametrize("classes", [None, 2, 4])
def test_sensitivities_are_finite_differences_of_the_models_output(tmp_path, classes):
    features, sample = initial_features(table(200, classes), tmp_path, model_type(classes))
    features = unevenly_weighted(features)
    named = (model_type(classes), "model.kernel=laplacian", "model.gamma=0.7", "preprocess.scale=learned")
    model = fit_fold(load_config(named).recipe, replace(sample, features=features))
    X = model.preprocessor.transform(sample[:PROBE_ROWS].columns)
    deciding = outputs_that_decide(model, X, classes)

    def output_with(feature, value):
        moved = X.copy()
        moved[:, feature] = value
        return model.machine.decide_with_numpy(moved)[np.arange(len(X)), deciding]

    expected = []
    for at, feature in enumerate(features.features):
        at_knots = np.array([output_with(at, value) for value in feature.outputs])
        expected.extend(np.sqrt(np.mean(np.diff(at_knots, axis=0) ** 2, axis=1)))
    assert min(expected) > 0
    # They are rounded to three digits of a binary fraction, which is a half at least.
    np.testing.assert_allclose(sensitivities(model, X, features), expected, rtol=1.1e-3)


def test_normalised_rows_lie_one_apart_on_average_and_the_weights_keep_their_ratios(tmp_path):
    features, sample = initial_features(table(200, 2), tmp_path)
    features, rows = unevenly_weighted(features), sample.labelled

    def mean_distance(features):
        X = training_features(features.preprocessor(Preprocess()), rows.columns, rows.groups)
        return cdist(X, X, "cityblock").mean()

    before, scaled = mean_distance(features), normalised(features, rows)
    assert before > 1.2
    assert mean_distance(scaled) == pytest.approx(1)
    np.testing.assert_allclose(scaled.weights, features.weights / before, rtol=1e-6)


def test_a_columns_importance_is_its_part_of_the_mean_distance(tmp_path):
    features, sample = initial_features(table(200, 2), tmp_path)
    features, rows = unevenly_weighted(features), sample.labelled
    X = training_features(features.preprocessor(Preprocess()), rows.columns, rows.groups)
    for name, importance in column_importance(features, rows).items():
        own = X[:, [name in feature.columns for feature in features.features]]
        assert importance == pytest.approx(cdist(own, own, "cityblock").mean())


def test_weights_of_zero_stay_zero(tmp_path):
    features, sample = initial_features(table(200, 2), tmp_path)
    assert not normalised(features.with_weights(0 * features.weights), sample.labelled).weights.any()


@pytest.mark.parametrize("classes", [None, 2, 4])
def test_a_useless_columns_weight_shrinks(tmp_path, classes):
    with context_of(table(400, classes), tmp_path, model_type(classes)) as context:
        budget = context.plan.transform_budget
        context, sample = context.first_sample(budget)
        initial, validator = starting_features(context, sample), context.validator("table", sample, budget)
        learned = learn_features(context, validator, context.plan.recipe, initial).final
    before, after = (column_importance(features, sample.labelled) for features in (initial, learned))
    assert after["useless"] < 0.6 * before["useless"]
    assert after["wave"] > 2 * before["wave"]
