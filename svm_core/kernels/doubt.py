"""How near to zero a decision value from float32 kernel values must be, for its sign to be in doubt.

Independent roundings add up as the L2 norm of the weights. But equal terms, as from repeated rows or a tiny gamma, all
round the same way, and those add up as the L1 norm.
"""

import numpy as np

from svm_core.kernels.form import KernelForm
from svm_core.kernels.tiles import BLOCK
from svm_core.stored.matrices import Array, Matrix, is_sparse

UNIT = float(np.finfo(np.float32).epsneg)
SAFETY = 64  # this many times the estimate of independent roundings is taken as sure
SUITED = ("rbf", "laplacian", "poly")
WIDEST = 0.25  # for one output. A wider band would hold too many rows for float32 to pay
MOST_TERMS = 2048  # in the sum over a row's features. A longer one may drift far beyond the estimate


class Doubt:
    """For these vectors, whose largest norm in the form's sense is given, and weights of shape (vectors, outputs)."""

    def __init__(self, form: KernelForm, vectors: Matrix, largest_norm: float, weights: Matrix) -> None:
        self._form, self._largest_norm, outputs = form, largest_norm, weights.shape[1]
        terms = np.diff(vectors.indptr).max() if is_sparse(vectors) else vectors.shape[1]
        total = abs(weights).sum(axis=0)
        self._of_values = (1 + np.sqrt(terms) / 8) * (SAFETY * np.sqrt(weights.multiply(weights).sum(axis=0)) + total)
        self._of_sums = total * BLOCK / 2 if outputs == 1 else 0 * total  # many outputs are summed in float64
        suited = form.kernel.name in SUITED and terms <= MOST_TERMS and 1e-9 < form.largest_value(largest_norm) < 1e9
        self.float32_pays = bool(suited and self._errors(largest_norm).max() <= WIDEST / outputs**0.5)

    def errors(self, X: Matrix) -> Array:
        """For each output, and for each row unless the kernel is radial: its values vanish for a far row."""
        if self._form.kernel.radial:
            return self._errors(self._largest_norm)
        return self._errors(np.maximum(self._form.norms(X), self._largest_norm)[:, None])

    def _errors(self, norm: Array | float) -> Array:
        kernel, largest = self._form.kernel, self._form.largest_value(norm)
        rounded = 1 + kernel.gamma * norm if kernel.radial else (1 + kernel.degree) * largest
        return np.asarray(UNIT * (rounded * self._of_values + largest * self._of_sums))
