"""A model's margins, taken apart by raw column: for a hyperplane, a sum of kernels, and a binned kernel.

A margin is a linear combination of the machine's outputs. An expansion leaves out the intercepts.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from pipeline.evaluate.attributions.background import Marginal, has_no_marginal
from pipeline.evaluate.crosses import cross_features
from svm_core.binned.shapley import CellTerms
from svm_core.kernels.shapley import LANES, KernelTerms, tiled
from svm_core.stored.machines import SUM_WORK, BinnedMachine, KernelMachine, LinearMachine
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_dense, to_sparse
from svm_core.stored.model import Model
from svm_core.stored.preprocessor import Preprocessor


class Margins(NamedTuple):
    """The margins that make a score."""

    weights: Matrix  # from `Expansion.weights`
    intercepts: Array
    offsets: Array  # (columns, margins): added wherever that column comes from the background


class Expansion(ABC):
    has_closed_form: bool
    size: int  # of the terms of one column of one row
    term_work: int  # about the multiply-adds of all the terms of one row

    @abstractmethod
    def terms(self, X: Matrix) -> Array:
        """What each column of each row gives, as `exact` and `walk` take it. Feature crosses are left out."""

    @abstractmethod
    def weights(self, contrast: Matrix) -> Matrix:
        """The margins that a sparse (margins, outputs) matrix describes, as `exact` and `walk` take them."""

    def background_means(self, marginals: Sequence[Marginal]) -> Array:
        """All that `exact` needs to know of the background. Both are only for an expansion that `has_closed_form`."""
        raise NotImplementedError

    def exact(self, terms: Array, means: Array, weights: Matrix) -> tuple[float, Array]:
        """Of a single margin: its mean in the background, and (rows, columns) its Shapley values."""
        raise NotImplementedError

    @abstractmethod
    def walk(self, terms: Array, background: Array, order: Array, crosses: Array, weights: Matrix) -> Array:
        """(rows, 2, columns + 1, margins), as the columns are exchanged in this order: see `KernelTerms.walk`."""


def expansion_of(model: Model) -> Expansion:
    machine, preprocessor = model.machine, model.preprocessor
    if isinstance(machine, LinearMachine):
        return _Hyperplanes(machine.weights.T, preprocessor)
    if isinstance(machine, BinnedMachine):
        return _Cells(machine, preprocessor)
    shape = (machine.vectors.shape[0], len(machine.intercepts))
    coefficients = csc_array((machine.beta, machine.index, machine.starts), shape=shape, dtype=np.float64)
    if machine.kernel.name == "linear" or not len(machine.beta):
        return _Hyperplanes(machine.vectors.T @ coefficients, preprocessor)
    return _Kernels(machine, coefficients, preprocessor)


class _Hyperplanes(Expansion):
    """Every product has a sparse factor, because BLAS would round a row differently in each batch."""

    has_closed_form = True

    def __init__(self, weights: Matrix, preprocessor: Preprocessor) -> None:
        """`weights` is (features, outputs)."""
        weights = to_sparse(weights).astype(np.float64) if is_sparse(weights) else np.array(weights, float, order="C")
        crosses = [each.place for each in cross_features(preprocessor)]
        self._crosses, self.size = to_dense(weights[crosses]), weights.shape[1]
        self.term_work = self.size * (len(preprocessor.spans) if preprocessor.sparse else preprocessor.width)
        if crosses:
            weights = to_dense(weights)
            weights[crosses] = 0
        self._spans, self._weights = preprocessor.spans, [weights[span] for span in preprocessor.spans]

    def terms(self, X: Matrix) -> Array:
        X, parts = X.tocsc() if is_sparse(X) else X, zip(self._spans, self._weights, strict=True)
        return np.stack([_product(X[:, span], weights) for span, weights in parts], axis=1)

    def weights(self, contrast: Matrix) -> Matrix:
        return contrast.T

    def background_means(self, marginals: Sequence[Marginal]) -> Array:
        return np.array([each.mean @ weights for each, weights in zip(marginals, self._weights, strict=True)])

    def exact(self, terms: Array, means: Array, weights: Matrix) -> tuple[float, Array]:
        return float((means @ weights).sum()), _combined(terms - means, weights)[:, :, 0]

    def walk(self, terms: Array, background: Array, order: Array, crosses: Array, weights: Matrix) -> Array:
        own, other = (_combined(each[:, order], weights) for each in (terms, background))
        out = np.zeros((len(terms), 2, len(order) + 1, own.shape[2]))
        for way, (first, last) in enumerate([(own, other), (other, own)]):
            out[:, way, 1:] += np.cumsum(first, axis=1)
            out[:, way, :-1] += np.cumsum(last[:, ::-1], axis=1)[:, ::-1]
        for at, each in enumerate(self._crosses @ weights):
            out += crosses[..., at, None] * each
        return out


def _product(features: Matrix, weights: Matrix) -> Array:
    if features.shape[1] == 1:
        return np.asarray(to_dense(features) * to_dense(weights))
    return to_dense(to_sparse(features) @ weights)


def _combined(values: Array, weights: Matrix) -> Array:
    """From (rows, columns, outputs) to (rows, columns, margins)."""
    return np.asarray(values.reshape(-1, values.shape[2]) @ weights).reshape(*values.shape[:2], -1)


class _Kernels(Expansion):
    def __init__(self, machine: KernelMachine, coefficients: Matrix, preprocessor: Preprocessor) -> None:
        wide = [at for at, spec in enumerate(preprocessor.inputs) if has_no_marginal(spec)]
        crosses = [each.place for each in cross_features(preprocessor)]
        self._terms = KernelTerms(machine.kernel, machine.vectors, preprocessor.spans, wide, crosses)
        self._machine, self._coefficients = machine, coefficients
        self.has_closed_form, self.size = machine.kernel.radial, self._terms.tiles * LANES
        self.term_work = machine.vectors.size

    def terms(self, X: Matrix) -> Array:
        return self._terms.of(X)

    def weights(self, contrast: Matrix) -> Array:
        return tiled(to_dense(self._coefficients @ contrast.T))

    def background_means(self, marginals: Sequence[Marginal]) -> Array:
        """Each column's mean factor of the kernel: a machine on the column's background, asked about the vectors."""
        vectors, means = self._machine.vectors, []
        vectors = vectors.tocsc() if is_sparse(vectors) else vectors
        for span, (features, shares, _) in zip(self._terms.spans, marginals, strict=True):
            mean = KernelMachine(
                self._machine.kernel, features, shares, np.arange(len(shares)), np.array([0, len(shares)]), np.zeros(1)
            )
            part = vectors[:, span].astype(np.float64)
            means.append(mean.decide(to_sparse(part) if is_sparse(features) else to_dense(part))[:, 0])
        return tiled(np.column_stack(means))

    def exact(self, terms: Array, means: Array, weights: Array) -> tuple[float, Array]:
        baseline = float(np.sum(means.prod(axis=1) * weights[:, 0]))
        margins, values = self._terms.product_shapley(terms, means, weights)
        # With many columns the quadrature is not exact. The values share what it missed, so that they still add up.
        sizes, missed = np.abs(values), margins - baseline - values.sum(axis=1)
        return baseline, values + sizes * (missed / np.maximum(sizes.sum(axis=1), np.finfo(float).tiny))[:, None]

    def walk(self, terms: Array, background: Array, order: Array, crosses: Array, weights: Array) -> Array:
        return self._terms.walk(terms, background, order, crosses, weights)


class _Cells(Expansion):
    has_closed_form = False

    def __init__(self, machine: BinnedMachine, preprocessor: Preprocessor) -> None:
        places = {spec.name: at for at, spec in enumerate(preprocessor.inputs)}
        crosses = [(each.place, places[each.column], places[each.partner]) for each in cross_features(preprocessor)]
        self._terms = CellTerms(machine, preprocessor.spans, crosses)
        self.size = max(-(-len(self._terms) // len(places)), 2 * len(machine.intercepts))
        self.term_work = len(machine.grids.cuts) + SUM_WORK * len(self._terms) * (len(machine.intercepts) - 1)

    def terms(self, X: Matrix) -> Array:
        return self._terms.of(X)

    def weights(self, contrast: Matrix) -> Matrix:
        return contrast.T

    def walk(self, terms: Array, background: Array, order: Array, crosses: Array, weights: Matrix) -> Array:
        sums = self._terms.walk(terms, background[0], order, crosses)
        return _combined(sums.reshape(len(terms), -1, sums.shape[3]), weights).reshape(*sums.shape[:3], -1)
