"""Where float32 is worth trying, although the worst case of its rounding is too large.

That worst case is the row of the largest norm, with a coefficient of C. A polynomial kernel on wide rows is far from
it: a row's coefficient falls as its norm grows, and few reach C. Kernel values are also most of such a fit, so float32
nearly halves its time. If it does round too much, the audit finds that, and the descent goes on from the true gradient.
"""

import numpy as np

from svm_core.kernels.form import KernelForm
from svm_core.kernels.tiles import CHUNK
from svm_core.stored.matrices import Matrix

FACTOR = 16  # the error in a typical kernel value, times C, may then be `tol` itself
# The cap on the ratio of the largest kernel value to a typical one, so that an outlier cannot raise the allowed error
# without limit. It is about four times the ratio of the benchmarks' cubic kernels: 16 on Fashion-MNIST, 17 on mnist.
MOST_SPREAD = 64


def fast_form(form: KernelForm, sample: Matrix, largest_norm: float, allowed_error: float) -> KernelForm:
    """The form that a solver starts in, whether in memory or in the cascade. `sample` has some of the rows."""
    return form.fastest(largest_norm, allowed_error * _leeway(form, sample, largest_norm))


def _leeway(form: KernelForm, sample: Matrix, largest_norm: float) -> float:
    """The factor on the error that is allowed in the largest kernel value."""
    if form.kernel.name != "poly" or sample.size <= CHUNK * sample.shape[0]:  # a sparse size counts the non-zeros
        return 1.0
    typical, largest = (float(form.largest_value(norm)) for norm in (np.median(form.norms(sample)), largest_norm))
    return FACTOR * min(largest / typical, MOST_SPREAD) if 0 < typical < np.inf else 1.0
