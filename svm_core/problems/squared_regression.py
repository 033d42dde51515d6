"""Epsilon-regression with squared slacks.

primal:  minimise |w|^2 / 2 + sum(C slack^2)  subject to  |y - g(x)| <= epsilon + slack
dual:    as epsilon-regression's, with no upper bound on a variable and a ridge of 1 / (2 C) on its diagonal

The plain loss aims at the target's median. With epsilon = 0 this one aims at its mean: it is kernel ridge regression
with a free intercept, and the residuals of the training rows add up to zero.
"""

from dataclasses import dataclass

from svm_core.problems.regression import EpsilonRegression
from svm_core.problems.squared_slacks import SquaredSlacks


@dataclass(frozen=True, kw_only=True)
class SquaredEpsilonRegression(SquaredSlacks, EpsilonRegression):
    pass
