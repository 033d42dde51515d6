"""From raw columns to prepared rows, as `Preprocessor.transform`."""

from collections.abc import Mapping

import numpy as np

from pipeline.export.onnx.calendar import calendar_features
from pipeline.export.onnx.graph import DOUBLE, Graph, Value
from svm_core.stored.inputs import NULL_REFUSED, Calendar, Category, Input
from svm_core.stored.preprocessor import Preprocessor


def features(g: Graph, steps: Preprocessor, columns: Mapping[str, Value]) -> Value:
    X = g("Concat", *(_encoded(g, each, columns[each.name], steps.fill is None) for each in steps.inputs), axis=1)
    X = g.refusing(X, g("IsInf", X), "a column has an infinite value")
    if steps.fill is None:
        X = g.refusing(X, g("IsNaN", X), f"a column {NULL_REFUSED}")
    else:
        X = g("Where", g("IsNaN", X), steps.fill.astype(np.float64), X)
    if steps.scaling is None:
        return X
    shifted = X if steps.sparse else g("Sub", X, steps.scaling.shift.astype(np.float64))
    return g("Mul", shifted, steps.scaling.factor.astype(np.float64))


def null_text(spec: Category) -> str:
    """The text that a caller gives for null. It is "", but for a model of an earlier release that tells them apart."""
    if not (spec.null and "" in spec.categories):
        return ""
    text = "<null>"
    while text in spec.categories:
        text = f"<{text}>"
    return text


def _encoded(g: Graph, spec: Input, column: Value, refuse_nulls: bool) -> Value:
    """Unscaled features, with NaN for a null that is to be filled or refused."""
    if isinstance(spec, Category):
        return _indicators(g, spec, column, refuse_nulls)
    if isinstance(spec, Calendar):
        return calendar_features(g, column, spec.zone)
    return column


def _indicators(g: Graph, spec: Category, column: Value, refuse_nulls: bool) -> Value:
    """As `Category.encode`."""
    null_words = sorted((spec.null_words | {null_text(spec)}).difference(spec.categories))
    known = g("Equal", column, np.array(spec.categories, object))
    other = [g("Not", g.any(known))] if spec.other else []
    indicators = g("Cast", g("Concat", known, *other, axis=1), to=DOUBLE)
    if not null_words:
        return indicators
    if spec.null:
        indicators = g("Pad", indicators, [0, 0, 0, 1])
    null_row = np.full(spec.width, np.nan)
    if spec.null and not refuse_nulls:
        null_row = np.zeros(spec.width)
        null_row[-1] = 1
    return g("Where", g.any(g("Equal", column, np.array(null_words, object))), null_row, indicators)
