"""From prepared rows to decision values: a sum of kernels, or a hyperplane."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from .kernel import Kernel
from .matrices import Array, Matrix, to_dense

TILE_BYTES = 32 << 20


class _Machine(ABC):
    @abstractmethod
    def decide(self, X: Matrix, threads: int = 1, signs_only: bool = False) -> Array:
        """(rows, outputs). With `signs_only`, values far from zero may have only float32's precision."""

    def decide_finitely(self, X: Matrix, threads: int = 1, signs_only: bool = False) -> Array:
        decisions = self.decide(X, threads, signs_only)
        if not np.isfinite(decisions).all():
            raise OverflowError("a decision value overflows: a row is far outside the range of the training data")
        return decisions


@dataclass(frozen=True)
class LinearMachine(_Machine):
    weights: Matrix  # (outputs, features)
    intercepts: Array

    def decide(self, X: Matrix, threads: int = 1, signs_only: bool = False) -> Array:
        return np.asarray(to_dense(X @ self.weights.T) + self.intercepts)


@dataclass(frozen=True)
class KernelMachine(_Machine):
    """Output t has the coefficients `beta[starts[t]:starts[t + 1]]` on those rows of `index` in `vectors`."""

    kernel: Kernel
    vectors: Matrix  # each support vector once, however many outputs use it
    beta: Array
    index: Array
    starts: Array
    intercepts: Array

    def decide(self, X: Matrix, threads: int = 1, signs_only: bool = False) -> Array:
        if not X.shape[0] or not len(self.beta):
            return np.tile(self.intercepts, (X.shape[0], 1))
        if self._compiled is not None:
            return np.asarray(self._compiled(X, threads, signs_only))
        return self.decide_with_numpy(X)

    def decide_with_numpy(self, X: Matrix) -> Array:
        out = np.tile(self.intercepts, (X.shape[0], 1))
        height = max(1, TILE_BYTES // (8 * self.vectors.shape[0]))
        for top in range(0, X.shape[0], height):
            tile = self.kernel(X[top : top + height], self.vectors)
            for output, span in enumerate(map(slice, self.starts[:-1], self.starts[1:])):
                out[top : top + height, output] += tile[:, self.index[span]] @ self.beta[span]
        return out

    @cached_property
    def _compiled(self) -> Any:
        """The fast path, where the training package is installed beside this copy."""
        try:
            return import_module("svm_core.kernels.predict").Predictor(self)
        except ImportError:
            return None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}
