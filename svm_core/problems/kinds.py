"""Which formulation the user's parameters ask for."""

import numpy as np

from svm_core.problems.classification import CClassification
from svm_core.problems.hard_margin import HardMargin
from svm_core.problems.nu_classification import NuClassification
from svm_core.problems.nu_regression import NuRegression
from svm_core.problems.problem import Problem
from svm_core.problems.regression import EpsilonRegression


def classification(C: float = 1.0, nu: float | None = None) -> Problem:
    if nu is not None:
        return NuClassification(nu=float(nu))
    return HardMargin() if np.inf == C else CClassification(C=float(C))


def regression(C: float, epsilon: float = 0.1, nu: float | None = None) -> Problem:
    return (
        EpsilonRegression(C=float(C), epsilon=float(epsilon)) if nu is None else NuRegression(C=float(C), nu=float(nu))
    )
