"""Kernel values (rows, vectors). No value in the graph has the size rows * vectors * features."""

import numpy as np

from pipeline.export.onnx.graph import Graph, Value
from pipeline.export.onnx.products import at_entries, product, sums_by_row
from svm_core.stored.kernel import EXPANSION_LIMIT, Kernel
from svm_core.stored.matrices import Array, Matrix, is_sparse, squared_norms


def kernel_values(g: Graph, kernel: Kernel, X: Value, Z: Matrix) -> Value:
    if kernel.name == "linear":
        return product(g, X, Z)
    if kernel.radial:
        distances = _manhattan(g, X, Z) if kernel.name == "laplacian" else _squared_distances(g, X, Z, kernel.gamma)
        return g("Exp", g("Mul", distances, -float(kernel.gamma)))
    # Gamma goes into the vectors: onnxruntime would round a factor beside a MatMul to float32.
    inner = g("Add", product(g, X, Z * kernel.gamma), float(kernel.coef0))
    return g("Pow", inner, float(kernel.degree)) if kernel.name == "poly" else g("Tanh", inner)


def _squared_distances(g: Graph, X: Value, Z: Matrix, gamma: float) -> Value:
    if not is_sparse(Z):
        centre = Z.mean(axis=0)
        centred = Z - centre
        if gamma * squared_norms(centred).max() > EXPANSION_LIMIT:
            return _by_feature(g, X, Z, squared=True)
        X, Z = g("Sub", X, centre), centred
    norms = g("ReduceSum", g("Mul", X, X), [1])
    return g("Max", g("Add", g("Add", product(g, X, Z * -2.0), squared_norms(Z)), norms), 0.0)


def _manhattan(g: Graph, X: Value, Z: Matrix) -> Value:
    if not is_sparse(Z):
        return _by_feature(g, X, Z, squared=False)
    met = at_entries(g, X, Z)
    changes = g("Sub", g("Abs", g("Sub", met, Z.data)), g("Abs", met))
    return g("Add", sums_by_row(g, changes, Z), g("ReduceSum", g("Abs", X), [1]))


def _by_feature(g: Graph, X: Value, Z: Array, squared: bool) -> Value:
    def add(total: Value, x: Value, z: Value) -> Value:
        difference = g("Sub", x, z)
        return g("Add", total, g("Mul", difference, difference) if squared else g("Abs", difference))

    return g.fold(add, g.zeros(X, len(Z)), g("Unsqueeze", g("Transpose", X), [2]), np.transpose(Z))
