"""Each way in which a solve can end, from inputs that reach it whatever the processor's rounding."""

import re
from types import SimpleNamespace

import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from pipeline import CascadeSVC
from svm_core import SVC
from svm_core.methods.newton.newton import judge
from svm_core.solver.converge import Findings, converge
from svm_core.solver.descent import Budget
from svm_core.solver.outcome import Outcome
from svm_core.solver.rounding import Rounding
from tests.samples import noisy

TOL, UNDER, OVER = 1e-3, 1e-4, 1e-2


class Stuck:
    """An optimiser whose every audit finds the same."""

    def __init__(self, gap, noise, budget):
        self.findings, self.budget = Findings(SimpleNamespace(gap=gap), Rounding(), noise), budget

    def descend(self, tol):
        return False

    def audit(self):
        return self.findings

    def use_float64(self):
        pass


@pytest.mark.parametrize(
    ("gap", "noise", "budget", "outcome"),
    [
        (UNDER, UNDER, Budget(10), Outcome.CONVERGED),
        (UNDER, OVER, Budget(10), Outcome.ROUNDING),
        (OVER, OVER, Budget(10), Outcome.ROUNDING),
        (OVER, UNDER, Budget(10), Outcome.STALLED),
        (OVER, UNDER, Budget(0), Outcome.OUT_OF_BUDGET),
        (OVER, UNDER, Budget(10, deadline=0), Outcome.OUT_OF_TIME),
    ],
)
def test_how_smo_ends(gap, noise, budget, outcome):
    assert converge(Stuck(gap, noise, budget), TOL)[0] is outcome


@pytest.mark.parametrize(
    ("gap", "noise", "balanced", "outcome"),
    [
        (UNDER, UNDER, True, Outcome.CONVERGED),
        (UNDER, OVER, True, Outcome.ROUNDING),
        (OVER, OVER, False, Outcome.ROUNDING),
        (OVER, UNDER, False, Outcome.STALLED),
        (UNDER, UNDER, False, Outcome.UNBALANCED),
    ],
)
def test_how_newtons_method_ends(gap, noise, balanced, outcome):
    assert judge(gap, noise, balanced, TOL, if_over_tol=Outcome.STALLED) is outcome


@pytest.mark.parametrize(
    ("outcome", "gap", "message"),
    [
        (Outcome.ROUNDING, UNDER, "gap of 0.0001 is uncertain by 0.5, which is over tol=0.001: .* too coarse"),
        (Outcome.STALLED, OVER, "gap is 0.01, over tol=0.001: .* undoes each further step"),
        (Outcome.UNBALANCED, UNDER, "gap is 0.0001, within tol=0.001: .* from their fixed sum"),
        (Outcome.OUT_OF_BUDGET, OVER, "gap is 0.01, over tol=0.001: .* used up its steps"),
        (Outcome.OUT_OF_TIME, OVER, "gap is 0.01, over tol=0.001: .* out of time"),
    ],
)
def test_a_failure_names_its_condition_and_a_remedy(outcome, gap, message):
    assert re.search(f"{message}.*scale the features", outcome.failure(gap, 0.5, TOL))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("model", [SVC(), CascadeSVC(partitions=2, max_rows=128)], ids=["whole", "cascade"])
def test_a_tolerance_far_below_rounding_is_explained(model, kernel):
    with pytest.warns(ConvergenceWarning, match="uncertain by .* over tol=1e-17: .* scale the features"):
        assert not clone(model).set_params(kernel=kernel, tol=1e-17).fit(*noisy(200)).converged_
