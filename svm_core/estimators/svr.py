"""The two support vector regressions, with scikit-learn's parameters and attributes."""

from collections.abc import Mapping
from typing import Any, ClassVar

from sklearn.base import RegressorMixin

from svm_core import rules
from svm_core.estimators.svm import Svm
from svm_core.partitions.interface import Partitions
from svm_core.problems.kinds import regression
from svm_core.problems.problem import Problem
from svm_core.stored.matrices import Array
from svm_core.svm import SvmSettings
from svm_core.training import Fit


class _Regressing(RegressorMixin, Svm):
    _target = "values"

    def predict(self, X: Any) -> Array:
        return self._decide(X)

    def _fit(self, partitions: Partitions, settings: SvmSettings) -> Fit:
        found = super()._fit(partitions, settings)
        assert found.solutions is not None
        self.epsilon_ = float(found.solutions.certificate.tube[0])
        return found


class SVR(_Regressing):
    """Exact regression with a tube of half-width ``epsilon``. It differs from scikit-learn's as `SVC` does."""

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        sigma: float | None = None,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _problem(self) -> Problem:
        return regression(self.C, epsilon=self.epsilon)


class NuSVR(_Regressing):
    """`SVR` whose tube, ``epsilon_``, is fitted so that at most the share ``nu`` of the rows lies outside it."""

    _rules: ClassVar[Mapping[str, rules.Rule]] = {**Svm._rules, "C": rules.POSITIVE}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        sigma: float | None = None,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _problem(self) -> Problem:
        return regression(self.C, nu=self.nu)
