import numpy as np
import pytest

from svm_core import SVC
from svm_core.kernels.sources import source_of
from svm_core.solver.converge import allowed_error
from svm_core.stored.kernel import Kernel
from tests import reference


def uneven_rows(width):
    """Of rank five and some noise, with norms that differ tenfold, and labels that overlap."""
    draw = np.random.default_rng(0)
    hidden = draw.normal(size=(2200, 5))
    X = hidden @ draw.normal(size=(5, width)) + 0.1 * draw.normal(size=(2200, width))
    return X / np.sqrt(5 * width), hidden[:, 0] + 0.3 * draw.normal(size=2200) > 0


@pytest.mark.parametrize(("width", "C", "dtype"), [(150, 50, np.float32), (150, 1e4, np.float64), (20, 50, np.float64)])
def test_a_cubic_kernel_on_wide_rows_takes_float32_by_its_typical_value(width, C, dtype):
    source = source_of(Kernel("poly", 1, 3, 1), uneven_rows(width)[0], allowed_error(1e-3, C))
    assert source.gram(False, 1).dtype is dtype


def test_a_fit_whose_float32_rounds_by_more_than_tol_is_still_certified():
    X, y = uneven_rows(150)
    assert reference.audit(SVC(kernel="poly", gamma=1, coef0=1, C=50).fit(X, y), X, y).gap <= 1e-3
