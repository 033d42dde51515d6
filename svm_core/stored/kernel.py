"""The kernel formulas, and their evaluation in plain NumPy for servers without the compiled code."""

from dataclasses import dataclass

import numpy as np

from .matrices import Array, Matrix, is_sparse, squared_norms, to_dense

KERNELS = ("rbf", "linear", "poly", "sigmoid", "laplacian")
# Beyond this gamma * |x|^2, expanding |x - z|^2 into norms and a dot product loses too many float64 digits.
EXPANSION_LIMIT = 1e4


@dataclass(frozen=True)
class Kernel:
    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def radial(self) -> bool:
        """Whether it depends on differences alone, so that the rows may be shifted."""
        return self.name in ("rbf", "laplacian")

    @property
    def definite(self) -> bool:
        """Whether the dual is convex on all data, so that a KKT point is the global optimum."""
        return self.name != "sigmoid" and (self.name != "poly" or self.coef0 >= 0)

    def __call__(self, X: Matrix, Z: Matrix) -> Array:
        if self.name == "laplacian":
            return np.exp(-self.gamma * _manhattan(X, Z))
        if self.name == "rbf":
            return np.exp(-self.gamma * self._squared_distances(X, Z))
        dots = to_dense(X @ Z.T)
        if self.name == "linear":
            return dots
        inner = self.gamma * dots + self.coef0
        return inner**self.degree if self.name == "poly" else np.tanh(inner)

    def _squared_distances(self, X: Matrix, Z: Matrix) -> Array:
        if not is_sparse(X) and not is_sparse(Z):
            X, Z = X - Z[0], Z - Z[0]
            if self.gamma * squared_norms(Z).max() > EXPANSION_LIMIT:
                return np.asarray(sum((X[:, k, None] - Z[:, k]) ** 2 for k in range(X.shape[1])))
        return np.asarray(np.maximum(squared_norms(X)[:, None] + squared_norms(Z) - 2 * to_dense(X @ Z.T), 0))


def _manhattan(X: Matrix, Z: Matrix) -> Array:
    if not is_sparse(Z):
        X = to_dense(X)
        return np.asarray(sum(np.abs(X[:, k, None] - Z[:, k]) for k in range(X.shape[1])))
    X, by_feature = type(Z)(X), Z.tocsc()
    out = np.add.outer(np.ravel(abs(X).sum(axis=1)), np.ravel(abs(Z).sum(axis=1)))
    for i in range(X.shape[0]):
        span = slice(X.indptr[i], X.indptr[i + 1])
        shared = by_feature[:, X.indices[span]].tocoo()
        x, z = X.data[span][shared.col], shared.data
        out[i] += np.bincount(shared.row, np.abs(x - z) - np.abs(x) - np.abs(z), Z.shape[0])
    return np.asarray(out)
