"""Which formulation the user's parameters ask for."""

import numpy as np

from svm_core.problems.classification import CClassification
from svm_core.problems.hard_margin import HardMargin
from svm_core.problems.nu_classification import NuClassification
from svm_core.problems.nu_regression import NuRegression
from svm_core.problems.problem import Problem
from svm_core.problems.regression import EpsilonRegression
from svm_core.problems.squared_hinge import SquaredHinge
from svm_core.problems.squared_regression import SquaredEpsilonRegression


def classification(C: float = 1.0, nu: float | None = None, squared: bool = False) -> Problem:
    if nu is not None:
        return NuClassification(nu=float(nu))
    if np.inf == C:
        return HardMargin()
    return SquaredHinge(C=float(C)) if squared else CClassification(C=float(C))


def regression(C: float, epsilon: float = 0.1, nu: float | None = None, squared: bool = False) -> Problem:
    if nu is not None:
        return NuRegression(C=float(C), nu=float(nu))
    return (SquaredEpsilonRegression if squared else EpsilonRegression)(C=float(C), epsilon=float(epsilon))
