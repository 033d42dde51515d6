"""From readings to the features that transforms give them. No value in the graph has a place for each knot."""

from collections.abc import Sequence

import numpy as np

from pipeline.export.onnx.graph import DOUBLE, Graph, Value
from svm_core.stored.matrices import Array
from svm_core.stored.transforms import Cross, PiecewiseLinear


def measured(g: Graph, transforms: Sequence[PiecewiseLinear], readings: Value) -> Value:
    """`readings` is (rows, transforms), with NaN for null. All the transforms share one table of knots."""
    sizes = np.array([len(each.knots) for each in transforms], np.int64)
    last = np.cumsum(sizes) - 1
    first = last - sizes + 1
    knots = np.concatenate([each.knots for each in transforms], dtype=np.float64)
    outputs = np.concatenate([each.outputs for each in transforms], dtype=np.float64)
    gaps, rises = np.diff(knots, append=0), np.diff(outputs, append=0)
    gaps[last], rises[last] = 1, 0
    gaps[gaps == 0] = 1

    table = g.constant(knots)
    at = _last_reached(g, readings, table, first, last)
    within = g("Min", g("Max", readings, knots[first]), knots[last])
    share = g("Div", g("Sub", within, g("Gather", table, at)), g("Gather", gaps, at))
    values = g("Add", g("Gather", outputs, at), g("Mul", share, g("Gather", rises, at)))
    return g("Where", g("IsNaN", readings), np.array([each.null for each in transforms], np.float64), values)


def cell_of(g: Graph, cross: Cross, own: Value, theirs: Value) -> Value:
    """As `Cross.cells`, for (rows, 1) readings."""
    return g("Add", g("Mul", _nearest(g, cross.own, own), float(cross.shape[1])), _nearest(g, cross.theirs, theirs))


def _nearest(g: Graph, values: Array, readings: Value) -> Value:
    passed = g("Cast", g("Greater", readings, values[:-1] / 2 + values[1:] / 2), to=DOUBLE)
    return g("Where", g("IsNaN", readings), float(len(values)), g("ReduceSum", passed, [1]))


def _last_reached(g: Graph, readings: Value, knots: Value, first: Array, last: Array) -> Value:
    """By bisection, the last of its transform's knots that each reading has reached, or else the first."""
    at, end = g.constant(first), g.constant(last)
    for bit in reversed(range(int((last - first).max()).bit_length())):
        further = g("Min", g("Add", at, 1 << bit), end)
        at = g("Where", g("Less", readings, g("Gather", knots, further)), at, further)
    return at
