"""The steps of the job without MLflow, and the seam for a new type of model."""

import numpy as np
import pytest
from sklearn.neighbors import NearestCentroid

from pipeline.learners import LEARNERS
from pipeline.learners.learner import CLASS_KEYS, Learner
from svm_core.fitting import Fit
from svm_core.stored.machines import LinearMachine
from tests.pipeline.steps import model_of
from tests.samples import curved, frame_of, noisy, write


def class_sums(partition):
    members = np.eye(2)[partition.codes].T
    return members @ partition.features(), members.sum(axis=1, keepdims=True)


class Centroids(Learner):
    """A whole new type of model: the plane halfway between the means of two classes."""

    def keys(self, model):
        return CLASS_KEYS

    def grid(self, model, typical_gamma):
        return {"class_weight": [None, "balanced"]}

    def settings(self, recipe, partitions, budget):
        return self

    def fit(self, partitions, weighting, monitor):
        first, second = np.divide(*partitions.total(class_sums))
        return Fit(LinearMachine((second - first)[None], np.array([(first @ first - second @ second) / 2])))


def test_a_new_learner_is_one_class_and_one_line(train, tmp_path, monkeypatch):
    monkeypatch.setitem(LEARNERS, "centroids", Centroids())
    X, y = noisy(600)
    path, settings = write(frame_of(X, y), tmp_path / "a.parquet"), ("model.type=centroids", "preprocess.scale=none")
    predicted = model_of(path, *settings, "data.holdout=0").predict(frame_of(X, y))["prediction"]
    assert predicted.tolist() == NearestCentroid().fit(X, y).predict(X).tolist()
    assert train(path, *settings, "model.probability=true", command="tune").result["promoted"]


@pytest.mark.parametrize("scale", ["minmax", "none"])
def test_a_winner_with_other_preprocessing_is_the_model_of_that_config(tmp_path, scale):
    frame = frame_of(*curved(300))
    path = write(frame, tmp_path / "a.parquet")
    svr = ("model.type=svr", "model.kernel=rbf")
    named, standard = (model_of(path, *svr, f"preprocess.scale={each}") for each in (scale, "standard"))
    chosen = model_of(path, *svr, chosen={"preprocess.scale": scale})
    assert chosen.predict(frame).equals(named.predict(frame))
    assert not chosen.predict(frame).equals(standard.predict(frame))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["model.type=forest"], "bad value for model.type: should be one of svm, svr"),
        (["model.type=svr", "model.C=inf"], "svr needs a finite model.C"),
        (["model.type=logistic", "model.C=inf"], "logistic needs a finite model.C"),
    ],
)
def test_settings_that_no_learner_takes_are_refused(train, settings, words):
    assert words in train("unread", *settings, code=2).error


def test_a_key_that_the_learner_ignores_is_named(train):
    assert (
        "model.gamma has no effect on linear svm" in train("unread", "model.kernel=linear", "model.gamma=1", code=3).log
    )
