"""Problems on which pair steps alone zigzag for millions of steps."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

from pipeline import CascadeSVC
from svm_core import SVC, NuSVR
from tests import reference
from tests.samples import curved, noisy, shared

FEW_STEPS = {"max_iter": 300_000}


@pytest.mark.parametrize("rows", [200, 1500])
@pytest.mark.parametrize("options", [{"kernel": "poly", "coef0": 1, "gamma": 1, "C": 1e4}, {"gamma": 0.1, "C": 1e6}])
@pytest.mark.parametrize("kind", [SVC, CascadeSVC])
def test_a_large_c_with_a_kernel_of_low_rank(kind, options, rows):
    X, y = noisy(rows, 3)
    assert reference.audit(kind(**options, **FEW_STEPS).fit(X, y), X, y).gap <= 1e-3


def test_unscaled_features():
    X, y = load_breast_cancer(return_X_y=True)
    assert reference.audit(SVC(kernel="poly", degree=2, gamma=0.01, C=10, **FEW_STEPS).fit(X, y), X, y).gap <= 1e-3


def test_two_fixed_sums():
    X, y = curved(80, 2)
    model = NuSVR(kernel="poly", gamma=2, coef0=1, C=1000, tol=1e-6, **FEW_STEPS).fit(X, y)
    optimum = reference.Dual.of("nu_svr", y, np.ones(80), C=1000).optimum(reference.kernel(X, X, "poly", 2, 3, 1))
    assert model.dual_objective_ == pytest.approx(optimum[0], rel=1e-6)


def test_the_quartic_that_once_took_a_hundred_million_steps():
    frame = pd.read_parquet(shared("faults/poly4.parquet"))
    X, y = frame.drop(columns="label").to_numpy(), frame["label"].to_numpy()
    model = SVC(C=100, kernel="poly", degree=4, gamma=0.96, tol=0.01, **FEW_STEPS).fit(X, y)
    assert reference.audit(model, X, y).gap <= 0.01
