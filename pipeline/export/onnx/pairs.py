"""Values of class pairs: as a table of class against class, and coupled into probabilities."""

import numpy as np

from pipeline.export.onnx.graph import INT64, Graph, Value
from svm_core.stored.classifier import LEAST_PROBABILITY, Classifier


def against(g: Graph, rule: Classifier, values: Value, mirrored: Value, diagonal: float) -> Value:
    """(rows, classes, classes): [:, a, b] is a's value against b. `values` speak for each pair's second class."""
    (first, second), pairs = rule.pairs.T, np.arange(len(rule.pairs))
    places = np.full((rule.n_classes, rule.n_classes), 2 * len(pairs))
    places[second, first], places[first, second] = pairs, pairs + len(pairs)
    return g("Gather", g("Pad", g("Concat", values, mirrored, axis=1), [0, 0, 0, 1], diagonal), places, axis=1)


def coupled(g: Graph, rule: Classifier, chances: Value) -> Value:
    """The linear system of Wu, Lin and Weng (2004), solved as exactly as the stored model solves it."""
    chances = g("Clip", chances, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    beats = against(g, rule, chances, g("Sub", 1.0, chances), 0.0)
    diagonal = g("Mul", g("ReduceSum", g("Mul", beats, beats), [1]), np.eye(rule.n_classes))
    quadratic = g("Sub", diagonal, g("Mul", beats, g("Transpose", beats, perm=[0, 2, 1])))
    shares = g("Max", _solve_for_ones(g, g("Add", quadratic, 1.0), rule.n_classes), 1e-300)
    return g("Div", shares, g("ReduceSum", shares, [1]))


def _solve_for_ones(g: Graph, matrices: Value, size: int) -> Value:
    """Gauss-Jordan elimination. The matrices are positive definite, so no rows are exchanged."""

    def eliminate(system: Value, place: Value, unit: Value) -> Value:
        at = g("Cast", place, to=INT64)
        row, column = g("Gather", system, at, axis=1), g("Gather", system, at, axis=2)
        return g("Sub", system, g("Mul", g("Sub", column, unit), g("Div", row, g("Gather", row, at, axis=2))))

    system = g("Pad", matrices, [0, 0, 0, 0, 0, 1], 1.0)
    solved = g.fold(eliminate, system, np.arange(float(size))[:, None], np.eye(size)[:, :, None])
    return g("Gather", solved, size, axis=2)
