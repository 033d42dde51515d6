"""The fold that measures how much closer a model lies to its own rows than to new ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.learners.learning import fit_inputs, learn
from svm_core import training
from svm_core.monitor import Monitor
from svm_core.solver.outcome import Outcome
from tests.pipeline.searched import context_of

MEMORISING = ("model.type=svr", "preprocess.target=log", "model.C=30", "model.gamma=8")


def amounts(rows, seed=0):
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame(draw.normal(size=(rows, 4)), columns=list("abcd"))
    return frame.assign(label=0.01 + draw.beta(0.5, 0.3, rows))  # a geometric mean far under the mean, and no tail


def fitted(frame, folder, *settings, on_a_sample=False):
    with context_of(frame, folder, *MEMORISING, *settings) as context:
        sample = context.first_sample(context.plan.transform_budget)[1]
        with fit_inputs(context.plan.recipe, sample if on_a_sample else context.data) as inputs:
            return learn(inputs, Monitor()).model


@pytest.mark.parametrize(("settings", "on_a_sample"), [((), False), ((), True), (("data.id=key",), False)])
def test_duplicates_and_the_rows_of_an_id_do_not_hide_the_bias(tmp_path, settings, on_a_sample):
    frame = pd.concat([amounts(400)] * 3)
    if settings:
        frame = frame.assign(key=frame.index, a=frame.a + np.random.default_rng(1).normal(0, 0.02, len(frame)))
    found = fitted(frame, tmp_path, *settings, on_a_sample=on_a_sample).predict(amounts(2000, seed=1))
    assert np.mean(found) == pytest.approx(frame.label.mean(), rel=0.15)


def test_drift_stays_out_of_the_correction(tmp_path):
    frame = amounts(600).assign(day=pd.date_range("2024-01-01", periods=600))
    frame["label"] *= np.linspace(1, 10, 600)
    settings, new = ("data.features=a,b,c,d",), amounts(100, seed=1)
    in_time = fitted(frame, tmp_path, *settings, "data.time=day").predict(new)
    np.testing.assert_allclose(in_time, fitted(frame, tmp_path, *settings).predict(new), rtol=0.01)


def test_a_second_fit_that_does_not_converge_is_not_used(tmp_path, monkeypatch):
    def cut_short(partitions, settings, weighting, monitor, fit=training.fit):
        found = fit(partitions, settings, weighting, monitor)
        return found if weighting.held_out is None else replace(found, outcome=Outcome.OUT_OF_BUDGET)

    monkeypatch.setattr(training, "fit", cut_short)
    frame = amounts(300)
    assert np.sum(fitted(frame, tmp_path).predict(frame)) == pytest.approx(frame.label.sum())


@pytest.mark.parametrize("key", range(6))
def test_one_id_may_hold_all_the_rows(tmp_path, key):
    frame = amounts(60).assign(key=key)
    assert np.sum(fitted(frame, tmp_path, "data.id=key").predict(frame)) == pytest.approx(frame.label.sum())
