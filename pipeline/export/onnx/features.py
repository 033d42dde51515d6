"""From raw columns to prepared rows, as `Preprocessor.transform`."""

import logging
from collections.abc import Mapping

import numpy as np

from pipeline.export.onnx.calendar import calendar_features
from pipeline.export.onnx.graph import DOUBLE, Graph, Value
from svm_core.stored.inputs import NULL_REFUSED, Calendar, Category, Input
from svm_core.stored.preprocessor import Preprocessor

log = logging.getLogger(__name__)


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


def _encoded(g: Graph, spec: Input, column: Value, refuse_nulls: bool) -> Value:
    if isinstance(spec, Category):
        return _indicators(g, spec, column, refuse_nulls)
    return calendar_features(g, column, spec.zone) if isinstance(spec, Calendar) else column


def _indicators(g: Graph, spec: Category, column: Value, refuse_nulls: bool) -> Value:
    """The empty string is null, unless training saw it as a category and saw no null."""
    blank_is_known = "" in spec.categories and not spec.null
    if "" in spec.categories:
        meaning = "that category" if blank_is_known else "null"
        log.warning('ONNX cannot tell null from the category "" of column %r: "" stands for %s', spec.name, meaning)
    known = g("Equal", column, np.array(spec.categories, object))
    null = g("Equal", column, np.array([""], object))
    if "" in spec.categories and spec.null:
        known = g("And", known, g("Not", null))
    other = [g("Not", g("Or", g.any(known), null))] if spec.other else []
    indicators = g("Cast", g("Concat", known, *other, *[null] * spec.null, axis=1), to=DOUBLE)
    return g("Where", null, np.nan, indicators) if refuse_nulls and not blank_is_known else indicators
