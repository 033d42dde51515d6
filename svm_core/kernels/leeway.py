"""Where float32 is worth trying, although the worst case of its rounding is too large.

That worst case is the row of the largest norm, with a coefficient of C. A polynomial kernel on wide rows is far from
it: a row's coefficient falls as its norm grows, and few reach C. Kernel values are also most of such a fit, so float32
nearly halves its time. If it does round too much, the audit finds that, and the descent goes on from the true gradient.
"""

import numpy as np

from svm_core.kernels.form import KernelForm
from svm_core.kernels.tiles import CHUNK
from svm_core.stored.matrices import Array, Matrix

FACTOR = 16  # the error in a typical kernel value, times C, may then be `tol` itself


def leeway(form: KernelForm, X: Matrix, norms: Array) -> float:
    """The factor on the error that is allowed in the largest kernel value."""
    if form.kernel.name != "poly" or X.size <= CHUNK * X.shape[0]:  # a sparse matrix's size counts its non-zeros
        return 1.0
    typical, largest = (float(form.largest_value(norm)) for norm in (np.median(norms), norms.max()))
    return FACTOR * largest / typical if typical else 1.0
