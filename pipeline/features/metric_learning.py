"""Metric learning for the Laplacian kernel: a segment's next weight is how far crossing it moves the model's output.

This is the gradient outer product of recursive feature machines (Radhakrishnan and others), kept to the diagonal and
taken segment by segment. `search/transforms.py` runs the rounds of fitting and reweighting.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from pipeline.config.schema import Preprocess
from pipeline.features.rows import LabelledRows
from pipeline.features.transforms import FeatureSet, training_features
from svm_core.stored.class_model import ClassModel
from svm_core.stored.columns import at_rows
from svm_core.stored.machines import BinnedMachine, KernelMachine
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model

PROBE_ROWS = 128  # a root mean square over so many is good to about 6%
PERMUTED_ROWS = 4000  # of a binned model, which scores them in a few milliseconds
DISTANCE_ROWS = 1000  # a mean distance among so many is good to a few percent
DIGITS = 3  # the last bits of a product can differ from run to run, and the next round's fit would magnify that
NEGLIGIBLE = 1e-3  # of the mean distance between rows. Such a feature moves a kernel value by a thousandth of gamma


def sensitivities(model: Model, X: Array, features: FeatureSet) -> Array:
    """Returns, for every segment, the root mean square change of the output when a row is moved across it.

    Each of up to `PROBE_ROWS` rows of `X` is put at the segment's two ends, whatever its own value.

    The kernel is a product over the features, so moving a row along one feature changes only that factor.
    """
    if isinstance(model.machine, BinnedMachine):
        return _rounded(_by_permutation(model, X[:: -(-len(X) // PERMUTED_ROWS)], features))
    machine, X = model.machine, X[:: -(-len(X) // PROBE_ROWS)]
    assert isinstance(machine, KernelMachine)
    gamma = machine.kernel.gamma
    shape = (len(machine.intercepts), len(machine.vectors))
    beta = csr_array((machine.beta, machine.index, machine.starts), shape)[_deciding_outputs(model, X)].toarray()
    distances = gamma * cdist(X, machine.vectors, "cityblock")
    rows, vectors = gamma * X.T.astype(np.float64), gamma * machine.vectors.T
    changes = []
    for feature, x, z in zip(features.features, rows, vectors, strict=True):
        other_factors = beta * np.exp(np.abs(x[:, None] - z) - distances)
        at_knots = other_factors @ np.exp(-np.abs(z[:, None] - gamma * feature.outputs))
        changes.append(np.sqrt(np.mean(np.diff(at_knots) ** 2, axis=0)))
    return _rounded(np.concatenate(changes))


def _by_permutation(model: Model, X: Array, features: FeatureSet) -> Array:
    """Scales each feature as a whole, until its part of the distance between rows is its effect on the output.

    A binned model has only a few cuts in one segment, so its change across that is mostly noise.
    """
    outputs, weights = model.machine.decide(X), []
    for at, feature in enumerate(features.features):
        permuted = X.copy()
        permuted[:, at] = np.roll(X[:, at], 1)
        moves = np.flatnonzero(permuted[:, at] != X[:, at])
        if not len(moves):  # a rare flag, of which these rows say nothing
            weights.append(np.full(len(feature.weights), np.nan))
            continue
        change = np.sqrt(np.mean((model.machine.decide(permuted[moves]) - outputs[moves]) ** 2))
        weights.append(feature.weights * change / np.abs(permuted[moves, at] - X[moves, at]).mean())
    found, old = np.concatenate(weights), features.weights
    known = ~np.isnan(found)
    return np.where(known, found, old * found[known].sum() / (old[known].sum() or 1.0))


def _rounded(weights: Array) -> Array:
    fraction, exponent = np.frexp(weights)
    return np.asarray(np.ldexp(fraction.round(DIGITS), exponent))


def normalised(features: FeatureSet, sample: LabelledRows) -> FeatureSet:
    """Scales the weights so that two rows lie 1 apart on average. A gamma of 1 then suits any table."""
    return features.with_weights(features.weights / (_mean_distances(features, sample).sum() or 1.0))


def column_importance(features: FeatureSet, sample: LabelledRows) -> dict[str, float]:
    """Returns what each column adds to the mean distance between two rows."""
    importance = dict.fromkeys((spec.name for spec in features.inputs), 0.0)
    for feature, distance in zip(features.features, _mean_distances(features, sample), strict=True):
        for name in feature.columns:
            importance[name] += distance
    return importance


def worth_keeping(features: FeatureSet) -> list[bool]:
    """Tells which features have more than a negligible range. Each column keeps one, since only validation drops it."""
    widest: dict[str, int] = {}
    for at, feature in sorted(enumerate(features.features), key=lambda each: each[1].outputs[-1]):
        if not feature.is_cross:
            widest[feature.column] = at
    return [each.outputs[-1] > NEGLIGIBLE or widest[each.column] == at for at, each in enumerate(features.features)]


def _mean_distances(features: FeatureSet, sample: LabelledRows) -> Array:
    """Returns the mean distance between two rows along each feature."""
    first = slice(DISTANCE_ROWS)
    X = training_features(features.preprocessor(Preprocess()), at_rows(sample.columns, first), sample.groups[first])
    X = np.sort(X, axis=0)
    return np.asarray((2 * np.arange(len(X)) - len(X) + 1) @ X * 2 / len(X) ** 2)


def _deciding_outputs(model: Model, X: Array) -> Array:
    """Among many classes, returns the one-against-one output between each row's best two."""
    if not isinstance(model, ClassModel) or len(model.classes) == 2:
        return np.zeros(len(X), int)
    first, second = np.sort(np.argsort(model.classifier.score(X).by_class, axis=1)[:, -2:], axis=1).T
    return np.asarray(first * (2 * len(model.classes) - first - 3) // 2 + second - 1)
