"""From decision values to classes, scores and probabilities, as `Classifier.score`."""

import numpy as np

from pipeline.export.onnx.graph import DOUBLE, Graph, Value
from pipeline.export.onnx.pairs import against, coupled
from svm_core.stored.classifier import Classifier
from svm_core.stored.curve import CalibrationCurve


def classified(g: Graph, rule: Classifier, decisions: Value) -> Value:
    """One float64 table: the place of the predicted class, the score, and any probabilities."""
    probabilities = [_probabilities(g, rule, decisions)] if rule.has_probabilities else []
    if not probabilities or rule.curve is not None:
        merits = _merits(g, rule, decisions)
    elif rule.class_weights is None:
        merits = probabilities[0]
    else:
        merits = g("Mul", probabilities[0], rule.class_weights.astype(np.float64))
    codes = g("ArgMax", merits, axis=1)
    score = _score(g, rule, decisions, codes)
    if rule.probability_threshold is not None:
        chance = g("Gather", probabilities[0], [rule.positive], axis=1)
        codes = g("Where", g("Greater", chance, rule.probability_threshold), rule.positive, 1 - rule.positive)
    elif rule.threshold is not None:
        codes = g("Where", g("Greater", score, float(rule.threshold)), rule.positive, 1 - rule.positive)
    return g("Concat", g("Cast", codes, to=DOUBLE), score, *probabilities, axis=1)


def _merits(g: Graph, rule: Classifier, decisions: Value) -> Value:
    """(rows, classes), of which the first greatest wins."""
    if rule.n_classes == 2:
        return _both_signs(g, decisions)
    if not rule.pairwise:
        return decisions
    wins = g("Cast", g("Greater", decisions, 0.0), to=DOUBLE)
    return g("ReduceSum", against(g, rule, wins, g("Sub", 1.0, wins), 0.0), [2], keepdims=0)


def _score(g: Graph, rule: Classifier, decisions: Value, codes: Value) -> Value:
    if rule.n_classes == 2:
        return decisions if rule.positive else g("Neg", decisions)
    return g("GatherElements", _leads(g, rule, decisions), codes, axis=1)


def _leads(g: Graph, rule: Classifier, decisions: Value) -> Value:
    """(rows, classes): each class's value against its closest rival, beyond two classes."""
    if rule.pairwise:
        return g("ReduceMin", against(g, rule, decisions, g("Neg", decisions), np.inf), [2], keepdims=0)
    is_best = g("Equal", g("ArgMax", decisions, axis=1), np.arange(rule.n_classes))
    second = g("ReduceMax", g("Where", is_best, -np.inf, decisions), [1])
    return g("Sub", decisions, g("Where", is_best, second, g("ReduceMax", decisions, [1])))


def _probabilities(g: Graph, rule: Classifier, decisions: Value) -> Value:
    if rule.curve is not None:
        logits = _along(g, rule.curve, decisions if rule.n_classes == 2 else _leads(g, rule, decisions))
    elif rule.platt is not None:
        logits = g("Add", g("Mul", decisions, rule.platt[None, :, 0]), rule.platt[None, :, 1])
    else:
        logits = g("Sub", decisions, rule.tilt)
    if rule.n_classes == 2:
        return g("Exp", _log_sigmoid(g, _both_signs(g, logits)))
    if rule.pairwise and rule.curve is None:
        return coupled(g, rule, g("Exp", _log_sigmoid(g, logits)))
    return g("Softmax", logits if rule.platt is None else _log_sigmoid(g, logits), axis=1)


def _along(g: Graph, curve: CalibrationCurve, leads: Value) -> Value:
    at = g.constant(np.zeros((1, 1), np.int64))
    for place, knot in enumerate(curve.knots[1:].tolist(), 1):
        at = g("Where", g("Less", leads, knot), at, place)
    knots, heights, slopes = (g("Gather", each, at) for each in (curve.knots, curve.heights, curve.slopes))
    return g("Add", g("Add", heights, g("Mul", slopes, g("Sub", leads, knots))), curve.offsets)


def _both_signs(g: Graph, values: Value) -> Value:
    return g("Concat", g("Neg", values), values, axis=1)


def _log_sigmoid(g: Graph, logits: Value) -> Value:
    return g("Sub", g("Min", logits, 0.0), g("Log", g("Add", g("Exp", g("Neg", g("Abs", logits))), 1.0)))
