"""What the five SVMs share: the kernel's parameters, the support vectors and the certificate."""

import sys
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from svm_core import rules
from svm_core.estimators.base import Estimator
from svm_core.estimators.devices import holding_device, require_device, warn_if_unused
from svm_core.estimators.inputs import kernel_values, require_symmetric
from svm_core.kernels import gpu
from svm_core.kernels.sources import PRECOMPUTED, distinct_rows
from svm_core.methods.solutions import Support
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.problems.problem import Problem
from svm_core.solver.outcome import Outcome
from svm_core.stored.kernel import KERNELS, Kernel
from svm_core.stored.machines import LinearMachine, Machine
from svm_core.stored.matrices import Array, Matrix, is_sparse, stack, to_dense, to_sparse
from svm_core.svm import SvmSettings
from svm_core.training import Fit, fit, resolve_kernel

# Sparse input of no more cells than this is fitted as dense, so that its form changes no digit of a small model.
MOST_CELLS_MADE_DENSE = 1 << 18


class Svm(Estimator):
    _rules: ClassVar[Mapping[str, rules.Rule]] = rules.RULES | {"kernel": rules.ANY_KERNEL}
    _machine: Machine
    _sparse = False  # the input of the fit
    device = "cpu"  # for one that a release before 0.5.0 pickled

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._check_parameters()
        with self._device_for_fit(), self._partitions(X, y, sample_weight, whole=True) as partitions:
            limits = (
                self._node_rows(),
                None if self.max_iter < 0 else self.max_iter,
                self.shrinking,
                np.inf,
                self.cache_size * 2**20,
            )
            settings = SvmSettings(self._kernel(partitions), self._problem(), self.tol, *limits, device=self.device)
            if self.device != "cpu":
                warn_if_unused(self, gpu.obstacle(settings.kernel, *partitions.map(_is_sparse, each={0: None})))
            found = self._fit(partitions, settings)
            self._set_support(partitions, found)
        self._set_certificate(found)
        return self

    @property
    def coef_(self) -> Matrix:
        check_is_fitted(self)
        machine = self._fitted_machine
        if self.kernel != "linear" or not isinstance(machine, LinearMachine):
            raise AttributeError("coef_ is only available with the linear kernel")
        weights = self._sign * machine.weights
        if self._has_sparse_coef():
            return to_sparse(weights)
        weights.flags.writeable = False  # it is a copy, so a write would be lost
        return weights

    def _problem(self) -> Problem:
        raise NotImplementedError

    def _fit(self, partitions: Partitions, settings: SvmSettings) -> Fit:
        found = fit(partitions, settings, Weighting(np.ones(1)), Monitor())
        self._machine = found.machine
        return found

    @property
    def _fitted_machine(self) -> Machine:
        return self._machine

    def _set_machine(self, machine: Machine) -> None:
        self._machine = machine

    def _device_for_fit(self) -> AbstractContextManager[None]:
        return holding_device(self)

    def _decide(self, X: Any) -> Array:
        X = self._rows(X)
        return self._machine.decide_finitely(X, self._threads)[:, 0]

    @property
    def _sign(self) -> int:
        return 1

    def _has_sparse_coef(self) -> bool:
        return self._sparse

    def _node_rows(self) -> int | None:
        return None

    def _keeps_vectors(self) -> bool:
        return self.kernel in KERNELS

    def _kernel(self, partitions: Partitions) -> Kernel:
        if self.kernel not in KERNELS:
            return PRECOMPUTED
        self._gamma = (kernel := resolve_kernel(partitions, self)).gamma
        return kernel

    def _checked(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> tuple[Matrix, Any, Array | None]:
        if callable(self.kernel):
            self._training_rows = X = _for_a_function(X)
            X = kernel_values(self.kernel(X, X), (_count(X),) * 2, "the kernel function's result")
        elif self.kernel == "precomputed" and hasattr(X, "tocsr"):
            raise TypeError("Sparse precomputed kernels are not taken: pass X.toarray()")
        X, y, weights = super()._checked(X, y, sample_weight, reset)
        if self.kernel not in KERNELS:
            X = kernel_values(X, (len(X), len(X)), "the precomputed kernel")
            require_symmetric(X, "the kernel matrix")
        if callable(self.kernel):  # which knows best what rows it can take
            del self.n_features_in_
        self._sparse = is_sparse(X)
        return to_dense(X) if self._sparse and X.shape[0] * X.shape[1] <= MOST_CELLS_MADE_DENSE else X, y, weights

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        require_device(self)
        if (machine := self._fitted_machine.on(self.device)) is not self._fitted_machine:  # after `set_params`
            self._set_machine(machine)
        if not callable(self.kernel):
            return super()._rows(X)
        X = _for_a_function(X)
        values = self.kernel(X, self._training_rows)
        return kernel_values(values, (_count(X), self.shape_fit_[0]), "the kernel function's result")

    def _set_support(self, partitions: Partitions, found: Fit) -> None:
        assert found.solutions is not None
        classes = len(self.classes_) if self._target == "classes" else 1
        each = found.solutions.support.by_partition(range(len(partitions)))
        parts = partitions.map(_support, classes, self._keeps_vectors(), each=each)
        rows, codes, coefficients, vectors = (stack(column) for column in zip(*parts, strict=True))
        order = np.lexsort((rows, codes))
        self.support_ = rows[order].astype(np.int32 if rows.max(initial=0) < 2**31 else np.int64)
        self.n_support_ = np.bincount(codes, minlength=classes).astype(np.int32)
        self.shape_fit_ = (partitions.total(len), vectors.shape[1])
        vectors = (vectors[order] if self._keeps_vectors() else vectors).astype(np.float64, copy=False)
        self._sparse = self._sparse or is_sparse(vectors)
        form = to_sparse if self._sparse else np.asarray
        self.support_vectors_, self.dual_coef_ = form(vectors), form(self._sign * coefficients[order].T)

    def _set_certificate(self, found: Fit) -> None:
        assert found.solutions is not None
        metrics, steps = found.metrics, found.solutions.certificate.steps.astype(int)
        self.intercept_ = self._sign * found.machine.intercepts
        self.n_iter_ = steps if self._target == "classes" else int(steps[0])
        self.converged_ = found.outcome is Outcome.CONVERGED
        self.fit_status_ = int(not self.converged_)
        self.kkt_gap_, self.dual_objective_ = metrics["kkt_gap"], metrics["dual_objective"]
        self.primal_objective_ = metrics.get("primal_objective", np.nan)
        self.duality_gap_ = metrics.get("duality_gap", np.nan)
        if self.verbose:
            print(", ".join(f"{name} {value:.6g}" for name, value in metrics.items()), file=sys.stderr)
        if found.doubt:
            warnings.warn(found.doubt, stacklevel=3)
        if not self.converged_:
            warnings.warn(f"not converged: {found.failure(self.tol)}", ConvergenceWarning, stacklevel=3)


def _for_a_function(X: Any) -> Any:
    """A kernel function gets a list of lists as an array, and anything else as it is."""
    table = isinstance(X, list) and all(isinstance(row, list) and len(row) == len(X[0]) for row in X)
    return np.asarray(X) if table else X


def _is_sparse(partition: Partition, _: None) -> bool:
    return is_sparse(partition.X)


def _count(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def _support(
    partition: Partition, classes: int, with_vectors: bool, support: Support
) -> tuple[Array, Array, Array, Matrix]:
    """Row ids, classes, coefficients in LIBSVM's layout (one column for each rival class) and vectors."""
    found = support.of(partition)
    positions, index = distinct_rows(found.positions)
    coefficients, columns = np.zeros((len(positions), max(classes - 1, 1))), 0
    if classes > 2:
        first, second = np.triu_indices(classes, 1)
        columns = np.where(found.beta > 0, first[found.outputs], second[found.outputs] - 1)
    coefficients[index, columns] = found.beta
    vectors = partition.features(positions if with_vectors else positions[:0])
    return partition.row_ids[positions], partition.codes[positions], coefficients, vectors
