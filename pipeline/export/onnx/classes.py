"""From decision values to classes, scores and probabilities, as `Classifier.score`."""

import numpy as np

from pipeline.export.onnx.graph import DOUBLE, Graph, Value
from pipeline.export.onnx.pairs import against, coupled
from svm_core.stored.classifier import Classifier


def classified(g: Graph, rule: Classifier, decisions: Value) -> Value:
    """One float64 table: the place of the predicted class, the score, and any probabilities."""
    probabilities = [_probabilities(g, rule, decisions)] if rule.has_probabilities else []
    if not probabilities:
        merits = _merits(g, rule, decisions)
    elif rule.class_weights is None:
        merits = probabilities[0]
    else:
        merits = g("Mul", probabilities[0], rule.class_weights.astype(np.float64))
    codes = g("ArgMax", merits, axis=1)
    score = _score(g, rule, decisions, codes)
    if rule.threshold is not None:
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
    if rule.pairwise:
        leads = g("ReduceMin", against(g, rule, decisions, g("Neg", decisions), np.inf), [2], keepdims=0)
        return g("GatherElements", leads, codes, axis=1)
    rivals = g("Where", g("Equal", codes, np.arange(rule.n_classes)), -np.inf, decisions)
    return g("Sub", g("GatherElements", decisions, codes, axis=1), g("ReduceMax", rivals, [1]))


def _probabilities(g: Graph, rule: Classifier, logits: Value) -> Value:
    if rule.platt is not None:
        logits = g("Add", g("Mul", logits, rule.platt[None, :, 0]), rule.platt[None, :, 1])
    if rule.softmax and rule.class_weights is not None:
        tilt = np.log(np.where(rule.class_weights > 0, rule.class_weights, 1.0))
        logits = g("Sub", logits, np.diff(tilt) if rule.n_classes == 2 else tilt)
    if rule.n_classes == 2:
        return g("Exp", _log_sigmoid(g, _both_signs(g, logits)))
    if rule.pairwise:
        return coupled(g, rule, g("Exp", _log_sigmoid(g, logits)))
    return g("Softmax", logits if rule.softmax else _log_sigmoid(g, logits), axis=1)


def _both_signs(g: Graph, values: Value) -> Value:
    return g("Concat", g("Neg", values), values, axis=1)


def _log_sigmoid(g: Graph, logits: Value) -> Value:
    return g("Sub", g("Min", logits, 0.0), g("Log", g("Add", g("Exp", g("Neg", g("Abs", logits))), 1.0)))
