"""From prepared rows to a table of the outputs, a tile of rows at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipeline.export.coefficients import expansion
from pipeline.export.onnx.classes import classified
from pipeline.export.onnx.graph import DOUBLE, Graph, Value
from pipeline.export.onnx.grids import cells
from pipeline.export.onnx.kernels import kernel_values
from pipeline.export.onnx.products import packed, product, values_per_row
from svm_core.stored.class_model import ClassModel
from svm_core.stored.machines import BinnedMachine, Machine
from svm_core.stored.model import Model
from svm_core.stored.regression_model import Logarithm, RegressionModel

TILE_VALUES = 1 << 19


class Sums(NamedTuple):
    """A machine's decision values without its intercepts."""

    of_tile: Callable[[Value], Value]
    widest: int  # the size of the largest intermediate value, for one row


def scored(g: Graph, model: Model, X: Value) -> Value:
    """(rows, outputs) in float64. A class is given by its place."""
    machine = model.machine
    sums, widest = _cell_sums(g, machine) if isinstance(machine, BinnedMachine) else _kernel_sums(g, machine)

    def score(tile: Value) -> Value:
        decisions = g("Add", sums(tile), machine.intercepts.astype(np.float64))
        overflows = g("Or", g("IsInf", decisions), g("IsNaN", decisions))
        decisions = g.refusing(decisions, overflows, "a row is far outside the range of the training data")
        if isinstance(model, RegressionModel):
            values = g("Add", g("Mul", decisions, float(model.scale)), float(model.shift))
            values = _undone(g, model.logarithm, values) if model.logarithm else values
            return g("Max", values, 0.0) if model.non_negative else values
        assert isinstance(model, ClassModel)
        return classified(g, model.classifier, decisions)

    widest = max(widest, 2 * len(machine.intercepts), model.preprocessor.width)
    return _in_tiles(g, score, X, model.preprocessor.width, max(1, TILE_VALUES // widest))


def _kernel_sums(g: Graph, machine: Machine) -> Sums:
    kernel, vectors, coefficients = expansion(machine)
    vectors, coefficients = packed(vectors), packed(coefficients)
    widest = max(values_per_row(vectors), values_per_row(coefficients))
    return Sums(lambda tile: product(g, kernel_values(g, kernel, tile, vectors), coefficients), widest)


def _cell_sums(g: Graph, machine: BinnedMachine) -> Sums:
    def sums(tile: Value) -> Value:
        weights = g("Gather", machine.weights, cells(g, machine.grids, tile))
        return g("ReduceSum", g("Cast", weights, to=DOUBLE), [0], keepdims=0)

    return Sums(sums, max(len(machine.grids.cuts), len(machine.grids) * len(machine.intercepts)))


def _undone(g: Graph, logarithm: Logarithm, values: Value) -> Value:
    """As `Logarithm.undone`. onnxruntime has no Sinh in float64, and tanh * cosh keeps its digits near zero."""
    values = g("Clip", values, *logarithm.bounds)
    twice_cosh = g("Add", g("Exp", values), g("Exp", g("Neg", values)))
    return g("Mul", g("Mul", g("Tanh", values), twice_cosh), float(logarithm.unit) / 2)


def _in_tiles(g: Graph, score: Callable[[Value], Value], X: Value, width: int, most_rows: int) -> Value:
    """Applies `score` to tiles of X. They must be of one height, so rows of zeros fill the last, or an empty X."""
    rows = g.rows(X)
    last = g("Max", g("Sub", rows, 1), 0)
    tiles = g("Add", g("Div", last, most_rows), 1)
    height = g("Add", g("Div", last, tiles), 1)
    spare_rows = g("Sub", g("Mul", tiles, height), rows)
    zeros = g("Expand", 0.0, g("Concat", spare_rows, [width], axis=0))
    padded = g("Concat", X, zeros, axis=0)
    results = g.map(score, g("Reshape", padded, g("Concat", tiles, height, [width], axis=0)))
    return g("Slice", g("Flatten", results, axis=2), [0], rows)
