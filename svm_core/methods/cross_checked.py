"""The audit of a gradient that a GPU has computed.

The ordinary audit measures the gradient's error on a sample. That is sound for rounding, which touches every row. But a
fault of the device can spoil one row alone, and hide a violator that no sample holds. So here every row's gradient is
computed a second time, and the largest difference counts as an error that any row may have.
"""

import numpy as np

from svm_core.kernels.cross_check import CrossCheck
from svm_core.kernels.sources import Product
from svm_core.solver.audit import audit
from svm_core.solver.rounding import Demand, Rounding
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array


def audit_on_device(
    variables: Variables, extremes: Extremes, product: Product, norms: Array, demand: Demand, skipped: float, tol: float
) -> Rounding:
    """Run the audit that suits the device of `product`, which takes kernel rows. A GPU's products skip nothing."""
    if check := CrossCheck.of(product):
        return cross_checked_audit(variables, extremes, check, norms, demand, tol)
    return audit(variables, extremes, lambda at: product(variables.kernel_rows[at]), norms, demand, skipped)


def cross_checked_audit(
    variables: Variables, extremes: Extremes, check: CrossCheck, norms: Array, demand: Demand, tol: float
) -> Rounding:
    """As `audit`. Raises DeviceFaultError if the GPU's float64 differs from the CPU's."""
    if not len(variables):
        return Rounding()
    rows, second = variables.kernel_rows, check.second_pass(variables.kernel_rows)

    def exact_product(positions: Array) -> Array:
        return check.exact_product(rows[positions], second[positions])

    differences = np.abs(variables.gradient_from(second, np.arange(len(variables))) - variables.gradient)
    differences = np.nan_to_num(differences, nan=1e300, posinf=1e300)
    spoilt = np.flatnonzero(differences > tol)  # they count in the objectives, even if they cannot decide the gap
    variables.gradient[spoilt] = variables.gradient_from(exact_product(spoilt), spoilt)
    return audit(variables, extremes, exact_product, norms, demand, float(differences.max()))
