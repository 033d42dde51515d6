"""Each row's cell in each grid of a binned kernel, as `Grids.cells`."""

import numpy as np
from onnx import TensorProto

from pipeline.export.onnx.graph import INT64, Graph, Value
from svm_core.stored.grids import Grids


def cells(g: Graph, grids: Grids, X: Value) -> Value:
    """(grids, rows) of cell numbers. The rows are on the last axis, so that each Gather copies long runs."""
    # A cut that no row lies above comes first, so that the running sum starts from zero.
    features, cuts = np.append(0, grids.features), np.append(np.inf, grids.cuts).astype(np.float32)
    keys, starts = np.append(0, grids.keys).astype(np.int64), grids.starts.astype(np.int64)
    rounded = g("Transpose", g("Cast", X, to=TensorProto.FLOAT))
    is_above = g("Greater", g("Gather", rounded, features), cuts[:, None])
    running = g("CumSum", g("Mul", g("Cast", is_above, to=INT64), keys[:, None]), 0)
    sums = g("Sub", g("Gather", running, starts[1:]), g("Gather", running, starts[:-1]))
    within = g("BitwiseAnd", sums, grids.sizes.astype(np.int64)[:, None] - 1)
    return g("Add", within, grids.offsets[:-1, None].astype(np.int64))
