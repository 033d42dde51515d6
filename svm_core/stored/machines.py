"""From prepared rows to decision values: a hyperplane, a sum of kernels, or a sum over the cells of random grids."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from .grids import Grids
from .kernel import Kernel
from .matrices import Array, Matrix, to_dense

TILE_BYTES = 32 << 20
# For `row_work`: the cost of finishing one sum of products, and of fetching one cell's weights from memory.
SUM_WORK, CELL_WORK = 12, 48


class _Machine(ABC):
    @abstractmethod
    def decide(self, X: Matrix, threads: int = 1, signs_only: bool = False) -> Array:
        """(rows, outputs). With `signs_only`, values far from zero may have only float32's precision."""

    @abstractmethod
    def row_work(self, values: float) -> float:
        """About the time of deciding one row that has so many values, counted in multiply-adds."""

    def on(self, device: str) -> Self:
        """Returns the machine that computes its kernel values on "cpu" or on "cuda". Others have none to compute."""
        return self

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

    def row_work(self, values: float) -> float:
        return len(self.intercepts) * (values + SUM_WORK)


class _CompiledMachine(_Machine):
    """It has a fast path, where the training package is installed beside this copy."""

    compiled_in: ClassVar[str]  # the module whose `Predictor` takes it

    @cached_property
    def _compiled(self) -> Any:
        try:
            return import_module(self.compiled_in).Predictor(self)
        except ImportError:
            return None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}


@dataclass(frozen=True)
class KernelMachine(_CompiledMachine):
    """Output t has the coefficients `beta[starts[t]:starts[t + 1]]` on those rows of `index` in `vectors`."""

    compiled_in: ClassVar[str] = "svm_core.kernels.predict"
    kernel: Kernel
    vectors: Matrix  # each support vector once, however many outputs use it
    beta: Array
    index: Array
    starts: Array
    intercepts: Array
    device: str = "cpu"  # of this object alone: a model's files do not hold it

    def on(self, device: str) -> Self:
        return self if device == self.device else replace(self, device=device)

    def decide(self, X: Matrix, threads: int = 1, signs_only: bool = False) -> Array:
        if not X.shape[0] or not len(self.beta):
            return np.tile(self.intercepts, (X.shape[0], 1))
        if self._compiled is not None:
            return np.asarray(self._compiled(X, threads, signs_only))
        return self.decide_with_numpy(X)

    def row_work(self, values: float) -> float:
        return float(self.vectors.shape[0] * (values + SUM_WORK))

    def decide_with_numpy(self, X: Matrix) -> Array:
        out = np.tile(self.intercepts, (X.shape[0], 1))
        height = max(1, TILE_BYTES // (8 * self.vectors.shape[0]))
        for top in range(0, X.shape[0], height):
            tile = self.kernel(X[top : top + height], self.vectors)
            for output, span in enumerate(map(slice, self.starts[:-1], self.starts[1:])):
                out[top : top + height, output] += tile[:, self.index[span]] @ self.beta[span]
        return out


@dataclass(frozen=True)
class BinnedMachine(_CompiledMachine):
    """An output is its intercept plus the weights of the row's cell in each grid. It holds no training row."""

    compiled_in: ClassVar[str] = "svm_core.binned.predict"
    kernel: Kernel  # the Laplacian kernel that the grids were drawn for
    grids: Grids
    weights: Array  # float32, (cells, outputs)
    intercepts: Array

    def decide(self, X: Matrix, threads: int = 1, signs_only: bool = False) -> Array:
        if X.shape[0] and self._compiled is not None:
            return np.asarray(self._compiled(X, threads))
        return self.decide_with_numpy(X)

    def row_work(self, values: float) -> float:
        return values + len(self.grids.cuts) + len(self.grids) * (CELL_WORK + SUM_WORK * len(self.intercepts))

    def decide_with_numpy(self, X: Matrix) -> Array:
        out = np.tile(self.intercepts, (X.shape[0], 1))
        row_values = X.shape[1] + len(self.grids.cuts) + len(self.grids) * len(self.intercepts)
        height = max(1, TILE_BYTES // (8 * row_values))
        for top in range(0, X.shape[0], height):
            cells = self.grids.cells(to_dense(X[top : top + height]))
            out[top : top + height] += self.weights[cells].sum(axis=1, dtype=np.float64)
        return out


Machine = LinearMachine | KernelMachine | BinnedMachine
