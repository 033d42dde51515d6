"""The chosen vectors as an orthonormal basis of their span, in which the SVM is a linear one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from svm_core.kernels.sources import kernel_matrix
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import Array, Matrix

LEAST_NOVELTY = 1e-8  # the share of a vector's squared length that the others must miss, or it is dropped


@dataclass(frozen=True)
class Basis:
    """A row's coordinates are `whitener @ K(vectors, row)`."""

    kernel: Kernel
    vectors: Matrix
    whitener: Array  # the inverse of the lower Cholesky factor of K(vectors, vectors)
    lengths: Array  # of the vectors, in the kernel's feature space

    @classmethod
    def of(cls, kernel: Kernel, vectors: Matrix, threads: int) -> "Basis":
        """Without the vectors that depend on the others."""
        gram = kernel_matrix(kernel, vectors, vectors, threads)
        lengths = np.sqrt(np.diag(gram))
        lengths[lengths == 0] = 1
        gram /= lengths
        gram /= lengths[:, None]
        factor, order, rank, _ = lapack.dpstrf(gram, tol=LEAST_NOVELTY, lower=True)
        if not rank:  # the kernel is zero on all of them
            return cls(kernel, vectors[:1], np.zeros((1, 1)), lengths[:1])
        kept = order[:rank] - 1
        inverse, _ = lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=True)
        inverse /= lengths[kept]
        return cls(kernel, vectors[kept], inverse, lengths[kept])

    @classmethod
    def of_independent(cls, kernel: Kernel, vectors: Matrix, threads: int) -> "Basis":
        """Those of another basis, in the same order."""
        gram = kernel_matrix(kernel, vectors, vectors, threads)
        lengths = np.sqrt(np.diag(gram))
        if not lengths.all():
            return cls.of(kernel, vectors, threads)
        factor, _ = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
        return cls(kernel, vectors, lapack.dtrtri(factor, lower=True, overwrite_c=True)[0], lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def coefficients(self, w: Array) -> Array:
        """Of the vectors, for the function with these coordinates."""
        return np.asarray(w @ self.whitener)

    def rounding(self, w: Array) -> float:
        """How far the squared norm of that function may be from |w|²."""
        terms = self.coefficients(w) * self.lengths
        return float(8 * np.finfo(float).eps * np.sqrt(len(self)) * (terms @ terms))

    @cached_property
    def rough_whitener(self) -> Array:
        """In float32, unless its terms cancel too much for that."""
        growth = np.linalg.norm(self.whitener * self.lengths, axis=1).max()
        in_range = self.lengths.min() > 1e-6 and self.lengths.max() < 1e6
        return np.asfortranarray(self.whitener, np.float32 if growth < 300 and in_range else np.float64)
