"""From readings to the features that rulers give them. No value in the graph has a place for each knot."""

from collections.abc import Sequence

import numpy as np

from pipeline.export.onnx.graph import DOUBLE, Graph, Value
from svm_core.stored.matrices import Array
from svm_core.stored.rulers import Pair, Ruler


def measured(g: Graph, rulers: Sequence[Ruler], readings: Value) -> Value:
    """(rows, rulers) of one reading for each ruler, with NaN for null. All rulers share one table of knots."""
    sizes = np.array([len(each.knots) for each in rulers], np.int64)
    last = np.cumsum(sizes) - 1
    first = last - sizes + 1
    knots = np.concatenate([each.knots for each in rulers], dtype=np.float64)
    marks = np.concatenate([each.marks for each in rulers], dtype=np.float64)
    gaps, rises = np.diff(knots, append=0), np.diff(marks, append=0)
    gaps[last], rises[last] = 1, 0
    gaps[gaps == 0] = 1

    table = g.constant(knots)
    at = _last_reached(g, readings, table, first, last)
    within = g("Min", g("Max", readings, knots[first]), knots[last])
    share = g("Div", g("Sub", within, g("Gather", table, at)), g("Gather", gaps, at))
    values = g("Add", g("Gather", marks, at), g("Mul", share, g("Gather", rises, at)))
    return g("Where", g("IsNaN", readings), np.array([each.null for each in rulers], np.float64), values)


def cell_of(g: Graph, pair: Pair, own: Value, theirs: Value) -> Value:
    """As `Pair.cells`, for (rows, 1) readings."""
    return g("Add", g("Mul", _nearest(g, pair.own, own), float(pair.shape[1])), _nearest(g, pair.theirs, theirs))


def _nearest(g: Graph, values: Array, readings: Value) -> Value:
    passed = g("Cast", g("Greater", readings, values[:-1] / 2 + values[1:] / 2), to=DOUBLE)
    return g("Where", g("IsNaN", readings), float(len(values)), g("ReduceSum", passed, [1]))


def _last_reached(g: Graph, readings: Value, knots: Value, first: Array, last: Array) -> Value:
    """By bisection, the last of its ruler's knots that each reading has reached, or else the first."""
    at, end = g.constant(first), g.constant(last)
    for bit in reversed(range(int((last - first).max()).bit_length())):
        further = g("Min", g("Add", at, 1 << bit), end)
        at = g("Where", g("Less", readings, g("Gather", knots, further)), at, further)
    return at
