"""The SVM, with scikit-learn's parameters and attributes."""

import sys
import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from svm_core.estimators.base import CLASS_WEIGHT, N_JOBS, POSITIVE, Estimator
from svm_core.methods.settings import SvmSettings
from svm_core.methods.solutions import Support
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.solver.converge import Outcome
from svm_core.stored.kernel import KERNELS, Kernel
from svm_core.stored.machines import LinearMachine
from svm_core.stored.matrices import Array, Matrix, is_sparse, stack, to_sparse
from svm_core.training import Trained, resolve_gamma, train


class SVC(Estimator):
    """An exact support vector classifier.

    The parameters and fitted attributes are those of ``sklearn.svm.SVC``, with these differences:

    - ``kernel`` may also be ``"laplacian"``, and cannot be precomputed or a callable.
    - ``C=float("inf")`` is the hard margin. Classes that overlap raise `NotSeparableError`.
    - ``sigma`` sets ``gamma = 1 / sigma**2``. ``n_jobs`` is the number of threads, all cores by default.
    - ``cache_size`` has no effect: kernel values are recomputed in cache-sized tiles, and never stored.
    - With ``probability=True``, `predict` returns the class with the greatest class weight times probability.
    - ``converged_`` says that ``kkt_gap_``, over all rows and in float64, is at most ``tol``. ``margin_``,
      ``duality_gap_`` and ``dual_objective_`` complete the certificate.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "C": [Interval(Real, 0, None, closed="right")],
        "kernel": [StrOptions(set(KERNELS))],
        "degree": [Interval(Integral, 0, 1000, closed="both")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "sigma": [None, POSITIVE],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "probability": ["boolean"],
        "tol": [POSITIVE],
        "cache_size": [POSITIVE],
        "class_weight": CLASS_WEIGHT,
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        sigma: float | None = None,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.sigma = sigma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._validate_params()
        if self.sigma is not None and self.gamma != "scale":
            raise ValueError("give sigma or gamma, not both")
        with self._partitions(X, y, sample_weight, whole=True) as partitions:
            self._gamma = 1.0 if self.kernel == "linear" else resolve_gamma(partitions, self.gamma, self.sigma)
            settings = SvmSettings(
                Kernel(self.kernel, self._gamma, int(self.degree), float(self.coef0)),
                float(self.C),
                float(self.tol),
                self._node_rows(),
                None if self.max_iter < 0 else self.max_iter,
                self.shrinking,
            )
            weighting = self._weighting(partitions, self._seed() if self.probability else 0)
            trained = train(partitions, settings, weighting, self.probability, Monitor())
            self._set_support(partitions, trained)
        self.class_weight_, self._classifier = weighting.classes, trained.classifier
        self._set_certificate(trained)
        return self

    def predict(self, X: Any) -> Array:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if not self.break_ties or self.probability:
            return super().predict(X)
        X = self._rows(X)
        return np.asarray(self.classes_[self._classifier.score(X, self._threads).by_class.argmax(axis=1)])

    def decision_function(self, X: Any) -> Array:
        check_is_fitted(self)
        if len(self.classes_) == 2 or self.decision_function_shape == "ovo":
            return self._sign * super().decision_function(X)
        return self._classifier.score(self._rows(X), self._threads).by_class

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> Array:
        return self._probabilities(X)

    @available_if(lambda self: self.probability)
    def predict_log_proba(self, X: Any) -> Array:
        return np.log(self.predict_proba(X))

    @property
    def coef_(self) -> Matrix:
        check_is_fitted(self)
        if not isinstance(self._classifier.machine, LinearMachine):
            raise AttributeError("coef_ is only available with the linear kernel")
        return self._sign * self._classifier.machine.weights

    @property
    def _sign(self) -> int:
        """Beyond two classes, scikit-learn keeps LIBSVM's sign: positive for the first class of a pair."""
        return 1 if len(self.classes_) == 2 else -1

    def _node_rows(self) -> int | None:
        return None

    def _keeps_vectors(self) -> bool:
        return True

    def _set_support(self, partitions: Partitions, trained: Trained) -> None:
        each = {index: [fit.support.within(index) for fit in trained.pairs] for index in range(len(partitions))}
        parts = partitions.map(_support, trained.classifier.pairs, self._keeps_vectors(), each=each)
        rows, codes, coefficients, vectors = (stack(column) for column in zip(*parts, strict=True))
        order = np.lexsort((rows, codes))
        self.support_ = rows[order].astype(np.int32 if rows.max(initial=0) < 2**31 else np.int64)
        self.n_support_ = np.bincount(codes, minlength=len(self.classes_)).astype(np.int32)
        self.support_vectors_ = (vectors[order] if self._keeps_vectors() else vectors).astype(np.float64, copy=False)
        dual_coef = self._sign * coefficients[order].T
        self.dual_coef_ = to_sparse(dual_coef) if is_sparse(vectors) else dual_coef
        self.shape_fit_ = (partitions.total(Partition.__len__), self.n_features_in_)

    def _set_certificate(self, trained: Trained) -> None:
        platt, metrics = trained.classifier.platt, trained.metrics
        self.intercept_ = self._sign * trained.classifier.machine.intercepts
        sigmoids: Array = np.empty((0, 2)) if platt is None else platt
        self.probA_, self.probB_ = -sigmoids[:, 0], sigmoids[:, 1].copy()
        self.n_iter_ = np.array([fit.steps for fit in trained.pairs])
        self.converged_ = trained.outcome is Outcome.CONVERGED
        self.fit_status_ = int(not self.converged_)
        self.kkt_gap_, self.dual_objective_ = metrics["kkt_gap"], metrics["dual_objective"]
        self.margin_, self.duality_gap_ = metrics.get("margin", np.nan), metrics.get("duality_gap", np.nan)
        if self.verbose:
            print(", ".join(f"{name} {value:.6g}" for name, value in metrics.items()), file=sys.stderr)
        if not self.converged_:
            message = f"not converged (KKT gap {self.kkt_gap_:.3g}, tol {self.tol:g}): {trained.outcome.advice}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _support(
    partition: Partition, pairs: Array, with_vectors: bool, supports: list[Support]
) -> tuple[Array, Array, Array, Matrix]:
    """Row ids, classes, coefficients in LIBSVM's layout (one column for each rival class) and vectors."""
    found = [support.rows(partition) for support in supports]
    positions = np.unique(np.concatenate([rows.positions for rows in found]))
    coefficients = np.zeros((len(positions), pairs.max()))
    for (first, second), rows in zip(pairs, found, strict=True):
        coefficients[np.searchsorted(positions, rows.positions), np.where(rows.beta > 0, first, second - 1)] = rows.beta
    vectors = partition.features(positions if with_vectors else positions[:0])
    return partition.store["row_ids"][positions], partition.codes[positions], coefficients, vectors
