"""The search does what the config says."""

import numpy as np
import pandas as pd
import pytest

from pipeline.config.loading import load_config
from pipeline.report.choice import choice_reason
from pipeline.search.imbalance import default_threshold
from pipeline.search.plan import SearchPlan
from tests.pipeline.searched import context_of, searched

QUICK = ("model.kernel=auto", "model.C=1", "model.gamma=1", "model.loss=hinge")  # only a few candidates are left


def table(rows=200):
    """`a` and `b` decide the label, `noise` does not, and `echo` repeats it."""
    draw = np.random.default_rng(0)
    frame = pd.DataFrame(draw.normal(size=(rows, 3)), columns=["a", "b", "noise"])
    label = frame.a + frame.b + draw.normal(0, 0.3, rows) > 0
    return frame.assign(key=np.arange(rows), echo=label + draw.normal(0, 0.1, rows), label=label)


@pytest.mark.parametrize("model", [QUICK, ("model.kernel=laplacian", "preprocess.scale=learned")])
def test_a_dropped_column_shapes_as_little_as_an_excluded_one(tmp_path, model):
    dropped, excluded = (
        searched(table(), tmp_path, *model, "data.id=key", f"{key}=echo") for key in ("preprocess.drop", "data.exclude")
    )
    np.testing.assert_array_equal(dropped.data.features.weights, excluded.data.features.weights)
    assert [each.mean("roc_auc") for each in dropped.trials] == [each.mean("roc_auc") for each in excluded.trials]


def test_the_chosen_recipe_keeps_the_configs_drop_and_learns_the_same_transforms_again(tmp_path):
    frame = table().assign(noise=np.random.default_rng(0).permutation(200))  # a counter, which always goes
    settings = (*QUICK, "data.id=key", "preprocess.drop=echo", "preprocess.scale=learned")
    first = searched(frame, tmp_path, *settings)
    chosen = first.recipe(load_config(settings).recipe).preprocess
    assert (chosen.drop, chosen.pruned) == (["echo", "noise"], ["noise"])
    named = ("model.kernel=laplacian", "preprocess.drop=echo,noise", "preprocess.pruned=noise")
    again = searched(frame, tmp_path, *settings, *named)
    np.testing.assert_array_equal(again.data.features.weights, first.data.features.weights)


@pytest.mark.parametrize(("tune", "folds"), [(False, 2), (True, 7)])
def test_the_folds_and_the_metric_are_the_configs(tmp_path, tune, folds):
    settings = (*QUICK, "data.features=a,b", f"tune.folds={folds}", "tune.metric=average_precision")
    validation = searched(table(), tmp_path, *settings, tune=tune).validation
    assert len(validation.winner.scores) == folds
    assert validation.scorer == ("average_precision", 1, 200)


@pytest.mark.parametrize(
    ("settings", "maximized"),
    [
        ([], "accuracy"),
        (["tune.metric=balanced_accuracy"], "balanced_accuracy"),
        (["promotion.metric=f1"], "f1"),
        (["promotion.metric=recall"], "f1"),
        (["tune.metric=roc_auc", "promotion.metric=balanced_accuracy"], "balanced_accuracy"),
        (["model.class_weight=balanced"], None),
        (["model.class_weight=balanced", "promotion.metric=f1"], "f1"),
        (["threshold.value=0.2", "promotion.metric=f1"], None),
    ],
)
def test_the_threshold_follows_the_jobs_metric(tmp_path, settings, maximized):
    with context_of(table(), tmp_path, "data.features=a,b", *settings) as context:
        assert default_threshold(context.plan, context.data).threshold == maximized


@pytest.mark.parametrize(
    ("settings", "metrics"),
    [
        ([], (None, None)),
        (["promotion.metric=mae"], ("mae", "mae")),
        (["tune.metric=mae"], ("mae", "mae")),
        (["tune.metric=r2", "promotion.metric=mae"], ("r2", "mae")),
        (["tune.metric=mae", "model.C=1"], (None, None)),
        (["promotion.metric=recall"], ("f1", "recall")),
    ],
)
def test_one_named_metric_counts_for_the_search_and_the_gate(settings, metrics):
    plan = SearchPlan.of(load_config(settings))
    assert (plan.metric, plan.gate_metric) == metrics


@pytest.mark.parametrize(("first_positive", "words"), [(0, "over 5 folds"), (150, "on a single split")])
def test_one_split_is_not_passed_off_as_cross_validation(tmp_path, first_positive, words):
    frame = table().assign(
        at=pd.date_range("2025-01-01", periods=200), label=lambda rows: rows.label & (rows.key >= first_positive)
    )
    settings = (*QUICK, "data.features=a,b", "data.time=at")
    assert words in choice_reason(searched(frame, tmp_path, *settings), SearchPlan.of(load_config(settings)))
