"""Shapley values, against enumerating every coalition and every background row through the model's own `predict`."""

import json
import pickle
from dataclasses import replace
from itertools import permutations, product
from math import comb
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pipeline.columns.sampling import RowSample
from pipeline.columns.statistics import Counts
from pipeline.evaluate.attributions import explainer as module
from pipeline.evaluate.attributions.background import marginals_of
from pipeline.evaluate.attributions.explainer import Explainer
from pipeline.evaluate.drift import profile_of
from svm_core.stored.frames import columns_of
from svm_core.stored.inputs import Calendar, Category, Number, Vector
from svm_core.stored.kernel import Kernel
from svm_core.stored.machines import LinearMachine
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.regression_model import Logarithm
from svm_core.stored.scaling import Scaling
from svm_core.stored.transforms import Cross, PiecewiseLinear
from tests.pipeline.export import made_up

INPUTS = (Number("a"), Number("b"), Category("colour", ("blue", "red"), other=True, null=True), Number("c"))
VALUES = {
    "a": [-1.0, 0.0, 0.5, 2.0],
    "b": [0.0, 1.0, np.nan, np.nan],
    "colour": ["blue", "red", "green", None],
    "c": [-2.0, 1.0, 1.0, 1.0],
}
TRAINING = pd.DataFrame(product(*VALUES.values()), columns=list(VALUES))
NEW = pd.DataFrame(
    {"a": [1.5, np.nan, -3], "b": [0, 2, np.nan], "colour": ["red", None, "pink"], "c": [0.3, -2, 1]}, dtype=object
)


def profiled(model, frame):
    """With the profile that training on these rows stores."""
    inputs = model.preprocessor.inputs
    columns = columns_of(frame, inputs)
    summaries = {
        spec.name: Counts.of(columns[spec.name]) if isinstance(spec, Category) else SimpleNamespace(mean=[0])
        for spec in inputs
    }
    profile = profile_of(model, RowSample(len(frame), np.arange(len(frame)), columns), summaries)
    return replace(model, profile=json.loads(json.dumps(profile)))


def model_on(preprocessor, task="two", kernel="rbf", gamma=0.3):
    draw, outputs = np.random.default_rng(0), {"votes": 6, "rest": 4}.get(task, 1)
    vectors = draw.normal(size=(45, preprocessor.width)) * (draw.random((45, preprocessor.width)) < 0.7)
    machine = LinearMachine(vectors[:outputs], np.zeros(outputs))
    if kernel == "binned":
        machine = made_up.binned_machine(preprocessor.width, outputs)
    elif kernel:
        stored = sparse.csr_array(vectors) if preprocessor.sparse else vectors
        machine = made_up.kernel_machine(Kernel(kernel, gamma, 3, 0.5), stored, outputs)
    machine = replace(machine, intercepts=draw.normal(0, 0.3, outputs))
    if task == "logarithm":
        model = made_up.model_of("regression", machine, preprocessor)
        return replace(model, shift=3.0, scale=0.4, logarithm=Logarithm(10.0, 8.0))
    return made_up.model_of(task, machine, preprocessor)


def preprocessor(form="scaled"):
    if form in ("scaled", "sparse"):
        scaling = Scaling(np.linspace(-0.5, 0.5, 7), np.linspace(0.5, 1, 7))
        return Preprocessor(INPUTS, np.array([0.4, 0.3, 0, 0, 0, 0, 0.2]), scaling, form == "sparse")
    transforms = {
        "a": (made_up.transform([-1, 0, 2]),),
        "colour": (made_up.transform([0, 1, 2]), made_up.transform([0, 2])),
    }
    if form == "crossed":
        pair = Cross("colour", np.array([-1.0, 0, 2]), np.arange(3.0))
        transforms["a"] += (PiecewiseLinear(0, np.arange(16.0), np.random.default_rng(0).normal(size=16), 0, pair),)
    preprocessor = Preprocessor(INPUTS, None, None, False, transforms)
    return replace(preprocessor, fill=np.zeros(preprocessor.width))


def scored(model, frame):
    columns = columns_of(frame, model.preprocessor.inputs)
    X = model.preprocessor.transform(columns)
    return columns, X, model.score(X)


def attributions(model, frame, threads=1):
    return Explainer(model).attributions(*scored(model, frame), threads)


def enumerated(model, row, background):
    """The baseline and the Shapley values, by their definition."""
    names = list(background)
    coalitions = list(product([False, True], repeat=len(names)))
    mixed = [
        background.assign(**{n: [row[n]] * len(background) for n in np.compress(own, names)}) for own in coalitions
    ]
    scores = scored(model, pd.concat(mixed))[2]
    values = scores.leads[:, scores.codes[-1]] if len(getattr(model, "classes", ())) > 2 else scores.score
    worth, found = dict(zip(coalitions, values.reshape(len(coalitions), -1).mean(axis=1), strict=True)), []
    for at in range(len(names)):
        gains = [
            (worth[(*own[:at], True, *own[at + 1 :])] - worth[own]) / comb(len(names) - 1, sum(own))
            for own in coalitions
            if not own[at]
        ]
        found.append(sum(gains) / len(names))
    return [worth[coalitions[0]], *found]


def both_ways(model, rows=NEW, background=TRAINING):
    found = attributions(model, rows)
    np.testing.assert_allclose(found.baseline + found.values.sum(axis=1), scored(model, rows)[2].score, atol=1e-10)
    return np.column_stack(found), np.array([enumerated(model, row, background) for _, row in rows.iterrows()])


@pytest.mark.parametrize(
    ("task", "kernel", "form"),
    [
        *product(["two"], [None, "linear", "rbf", "laplacian"], ["scaled", "sparse", "learned"]),
        *product(["first is positive", "regression", "outliers"], [None, "rbf"], ["scaled"]),
    ],
)
def test_the_closed_forms_equal_enumeration(task, kernel, form):
    np.testing.assert_allclose(*both_ways(profiled(model_on(preprocessor(form), task, kernel), TRAINING)), atol=1e-10)


@pytest.mark.parametrize("shift", [0.05, -0.05])
def test_under_a_lower_limit_the_values_keep_their_signs_and_add_up(shift):
    free = profiled(model_on(preprocessor(), "regression", None), TRAINING)
    free = replace(free, shift=free.shift - attributions(free, NEW).baseline[0] + shift)
    limited, rows = replace(free, non_negative=True), TRAINING[::11]
    found, predictions = attributions(limited, rows), scored(limited, rows)[2].score
    assert 0 < np.mean(predictions == 0) < 1
    np.testing.assert_allclose(found.baseline + found.values.sum(axis=1), predictions, atol=1e-10)
    assert (found.values * attributions(free, rows).values >= 0).all()


@pytest.mark.parametrize(
    ("task", "kernel", "form"),
    [
        *product(["two"], ["poly", "sigmoid"], ["scaled", "sparse"]),
        *product(["votes", "rest", "logarithm"], [None, "laplacian"], ["scaled"]),
        *product(["two", "votes"], [None, "rbf", "poly"], ["crossed"]),
        *product(["first is positive", "rest"], ["binned"], ["sparse", "crossed"]),
        ("logarithm", "binned", "learned"),
    ],
)
def test_the_estimate_is_close_to_enumeration(task, kernel, form):
    found, expected = both_ways(profiled(model_on(preprocessor(form), task, kernel), TRAINING))
    assert np.abs(found - expected).max() < 0.05 * np.abs(expected[:, 1:]).max()


@pytest.mark.parametrize(("task", "kernel"), [*product(["two", "votes"], [None, "rbf"]), ("rest", "binned")])
@pytest.mark.parametrize("form", ["learned", "sparse", "crossed"])
def test_a_row_has_the_same_values_in_any_batch_thread_or_process(task, kernel, form, monkeypatch):
    model, rows = profiled(model_on(preprocessor(form), task, kernel), TRAINING), TRAINING[::37]
    expected = np.column_stack(attributions(model, rows))
    assert (np.column_stack(attributions(model, rows[2:3])) == expected[2:3]).all()
    monkeypatch.setattr(module, "BLOCK_VALUES", 700)
    sent = pickle.loads(pickle.dumps(Explainer(model)))
    assert (np.column_stack(sent.attributions(*scored(model, rows[::-1]), 2)) == expected[::-1]).all()


@pytest.mark.parametrize("kernel", ["rbf", "sigmoid"])
def test_a_huge_value_does_not_swallow_the_other_columns(kernel):
    model = profiled(model_on(preprocessor(), "two", kernel), TRAINING)
    found, expected = both_ways(model, NEW[:1].assign(a=1e30))
    assert np.abs(found - expected).max() < 0.05 * np.abs(expected[:, 1:]).max()


@pytest.mark.parametrize("form", ["scaled", "crossed"])
@pytest.mark.parametrize("task", ["two", "rest"])
def test_against_one_background_row_a_binned_models_values_are_those_of_all_orders(task, form, monkeypatch):
    orders = np.array(list(permutations(range(4))))
    monkeypatch.setattr("pipeline.evaluate.attributions.permutations.DRAWS", len(orders))
    monkeypatch.setattr("pipeline.evaluate.attributions.permutations._evenly_spread", lambda *_: np.tile(orders, 2))
    background = TRAINING.iloc[[81] * 4]
    model = profiled(model_on(preprocessor(form), task, "binned"), background)
    np.testing.assert_allclose(*both_ways(model, background=background), atol=1e-10)


@pytest.mark.parametrize("kernel", [None, "rbf", "poly", "binned"])
def test_a_column_that_never_varied_has_no_effect(kernel):
    model = profiled(model_on(preprocessor(), "two", kernel), TRAINING.assign(c=0.7))
    assert not attributions(model, NEW.assign(c=0.7)).values[:, 3].any()


@pytest.mark.parametrize("gamma", [0.003, 0.3])
def test_few_quadrature_nodes_are_enough_for_many_columns(gamma, monkeypatch):
    preprocessor = Preprocessor(tuple(Number(f"x{at}") for at in range(120)), None, None, False)
    model, names = model_on(preprocessor, gamma=gamma), [spec.name for spec in preprocessor.inputs]
    rows = pd.DataFrame(model.machine.vectors[:3] + 0.05, columns=names)  # a narrow kernel is flat elsewhere
    found = attributions(model, rows)
    np.testing.assert_allclose(found.baseline + found.values.sum(axis=1), scored(model, rows)[2].score, atol=1e-12)
    monkeypatch.setattr("svm_core.kernels.shapley.MOST_NODES", 60)
    np.testing.assert_allclose(found.values, attributions(model, rows).values, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("kernel", [None, "rbf", "laplacian", "poly"])
def test_a_vector_is_measured_against_the_training_vectors_without_storing_them(kernel, is_sparse):
    """With one column the baseline is the mean training score, though the support vectors lie elsewhere."""
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"v": list(draw.normal(1, 0.5, (1800, 6)) * (draw.random((1800, 6)) < 0.7))})
    model = profiled(model_on(Preprocessor((Vector("v", 6),), np.zeros(6), None, is_sparse), kernel=kernel), frame)
    found, scores = attributions(model, frame[:20]), scored(model, frame)[2].score
    assert found.baseline[0] == pytest.approx(scores.mean(), abs=0.05 * scores.std())
    np.testing.assert_allclose(found.baseline + found.values[:, 0], scores[:20], atol=1e-10)
    assert len(model.profile["columns"]["v"]["offsets"]) == 1


def test_a_timestamp_is_measured_against_the_training_hours_weekdays_and_months():
    times = pd.to_datetime(["2024-01-01 09:00", "2024-01-06 09:00", "2024-01-01 17:00", "2024-01-06 17:00", None])
    training = pd.DataFrame(product(times, [0.0, 1.0]), columns=["at", "a"])
    preprocessor = Preprocessor((Calendar("at"), Number("a")), np.zeros(7), None, False)
    rows = pd.DataFrame({"at": pd.to_datetime(["2025-07-02 03:00"]), "a": 2.0})
    np.testing.assert_allclose(
        *both_ways(profiled(model_on(preprocessor, kernel=None), training), rows, training), atol=1e-10
    )


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("kind", ["skewed", "counts", "signed", "zeros"])
def test_the_background_of_a_number_follows_its_bulk_even_from_deciles(kind, stored):
    draw = np.random.default_rng(0)
    kinds = {"skewed": draw.lognormal(size=4000), "counts": draw.poisson(0.7, 4000), "signed": draw.normal(size=4000)}
    bulk = kinds.get(kind, np.zeros(4000))
    model = model_on(Preprocessor((Number("a"),), None, None, False), kernel=None)
    model = profiled(model, pd.DataFrame({"a": np.append(bulk, [1e6] * 8)}))
    if not stored:
        del model.profile["columns"]["a"]["percentiles"]
    (marginal,) = marginals_of(model)
    assert marginal.mean[0] == pytest.approx(bulk.mean(), abs=0.1 * bulk.std())
    assert kind != "counts" or not (marginal.features % 1).any()


@pytest.mark.parametrize("name", made_up.FIXTURES)
def test_models_of_earlier_releases_add_up_with_or_without_their_profile(name):
    model, frame = made_up.fixture(name)
    for each in [model, replace(model, profile=None)] if model.profile else [model]:
        found, scores = attributions(each, frame[:6]), scored(each, frame[:6])[2].score
        np.testing.assert_allclose(found.baseline + found.values.sum(axis=1), scores, rtol=1e-9, atol=1e-9)
        assert found.values.any()
