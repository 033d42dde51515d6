"""Feature scaling, as one affine map for each feature."""

from dataclasses import dataclass

import numpy as np

from .matrices import Array, Matrix, is_sparse, to_sparse


@dataclass(frozen=True)
class Scaling:
    """(x - shift) * factor in float64. Sparse rows are never shifted."""

    shift: Array
    factor: Array

    def apply(self, X: Matrix) -> Matrix:
        if is_sparse(X):
            return to_sparse((X.data * self.factor[X.indices], X.indices, X.indptr), X.shape)
        scaled = np.subtract(X, self.shift, dtype=np.float64)
        scaled *= self.factor
        return scaled
