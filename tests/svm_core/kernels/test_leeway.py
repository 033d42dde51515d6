import numpy as np
import pytest

from svm_core import SVC
from svm_core.kernels.sources import source_of
from svm_core.methods.cascade.plan import make_plan
from svm_core.methods.problem_set import ProblemSet
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.problems.classification import CClassification
from svm_core.solver.converge import allowed_error
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from svm_core.training import fit
from tests import reference

CUBIC, EVEN = Kernel("poly", 1, 3, 1), Weighting(np.ones(2))


def in_cascade(X, y, C):
    return InMemory.of(X, y.astype(int), None, 1, 600), SvmSettings(CUBIC, CClassification(C=C), max_rows=1200)


def first_precisions(X, y, C):
    """In memory, and in the cascade."""
    partitions, settings = in_cascade(X, y, C)
    plan = make_plan(partitions, ProblemSet.of(settings.problem, EVEN, np.ones(2), False)[0], settings)
    return {source_of(CUBIC, X, allowed_error(1e-3, C)).gram(False, 1).dtype, plan.form.dtype}


def uneven_rows(width):
    """Of rank five and some noise, with norms that differ tenfold, and labels that overlap."""
    draw = np.random.default_rng(0)
    hidden = draw.normal(size=(2200, 5))
    X = hidden @ draw.normal(size=(5, width)) + 0.1 * draw.normal(size=(2200, width))
    return X / np.sqrt(5 * width), hidden[:, 0] + 0.3 * draw.normal(size=2200) > 0


@pytest.mark.parametrize(("width", "C", "dtype"), [(150, 50, np.float32), (150, 1e4, np.float64), (20, 50, np.float64)])
def test_a_cubic_kernel_on_wide_rows_takes_float32_by_its_typical_value(width, C, dtype):
    assert first_precisions(*uneven_rows(width), C) == {dtype}


def test_an_outlier_does_not_raise_the_allowed_error():
    X, y = uneven_rows(150)
    X[7] *= 20 / np.linalg.norm(X[7])
    assert first_precisions(X, y, 50) == {np.float64}


@pytest.mark.parametrize(("freedom", "C"), [(3, 200), (30, 100)])
def test_heavy_tailed_wide_rows_with_a_large_c_are_certified(freedom, C):
    """Student's t. Its heavier tail starts in float64, and its lighter one in float32."""
    draw = np.random.default_rng(1)
    X = draw.normal(size=(600, 150)) / np.sqrt(150 * draw.chisquare(freedom, (600, 1)) / freedom)
    y = X[:, 0] + 0.05 * draw.normal(size=600) > 0
    assert first_precisions(X, y, C) == {np.float64 if freedom == 3 else np.float32}
    assert reference.audit(SVC(kernel="poly", gamma=1, coef0=1, C=C).fit(X, y), X, y).gap <= 1e-3


def test_a_fit_whose_float32_rounds_by_more_than_tol_is_still_certified():
    X, y = uneven_rows(150)
    assert reference.audit(SVC(kernel="poly", gamma=1, coef0=1, C=50).fit(X, y), X, y).gap <= 1e-3


def test_the_cascade_reaches_the_same_optimum_from_float32():
    X, y = uneven_rows(150)
    found = fit(*in_cascade(X, y, 50), EVEN, Monitor())
    assert found.converged
    whole = SVC(kernel="poly", gamma=1, coef0=1, C=50, tol=1e-6).fit(X, y)
    assert found.metrics["dual_objective"] == pytest.approx(whole.dual_objective_, rel=1e-5)
