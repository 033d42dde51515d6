"""Deciding that no hard margin exists.

Any feasible alpha names a point in each class's convex hull, 2|w| / sum(alpha) apart. So |w| / sum(alpha)
bounds the margin from above, and it falls toward zero when the hulls overlap.
"""

import numpy as np

from svm_core.errors import NotSeparableError
from svm_core.kernels.form import KernelForm
from svm_core.methods.settings import labels_of
from svm_core.solver.variables import Variables

# Alpha grows as 1 / margin^2. Below this share of the data's radius, float64 cannot resolve the gradient.
THINNEST_MARGIN = 1e-6
SEPARATED_GAP = 2.0  # under this KKT gap, every row is on its own side


def radius_of(form: KernelForm, reach: float) -> float:
    """About how far the rows extend in the kernel's feature space."""
    if form.kernel.radial:
        return float(np.sqrt(min(1.0, 2 * form.kernel.gamma * reach)))
    return float(np.sqrt(form.largest_value(reach)))


def margin_bound(alpha: float, squared_norm: float) -> float:
    if alpha == 0:
        return np.inf
    return (
        float(np.sqrt(squared_norm) / alpha) if 0 < squared_norm < np.inf else 0.0
    )  # else an indefinite kernel ran away


def require_margin(alpha: float, squared_norm: float, radius: float) -> None:
    if (bound := margin_bound(alpha, squared_norm)) <= THINNEST_MARGIN * radius:
        raise NotSeparableError(max(bound, THINNEST_MARGIN * radius))


def stretch(radius: float, variables: Variables) -> None:
    """Check the margin, then rescale alpha optimally. `variables` must include every support vector.

    SMO alone makes alpha grow linearly on overlapping classes; with this it grows geometrically.
    """
    y = labels_of(variables.upper)
    alpha, squared_norm = np.abs(variables.beta).sum(), np.einsum("i,i", variables.beta, y - variables.gradient)
    require_margin(alpha, squared_norm, radius)
    if alpha > 1.05 * squared_norm > 0:
        variables.beta *= alpha / squared_norm
        variables.gradient[:] = y - alpha / squared_norm * (y - variables.gradient)
