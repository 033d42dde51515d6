"""Rows whose values all lie on 256 evenly spaced levels, as pixels and small counts do, stored as one byte each.

Nothing is lost by that, and their dot products are exact in integers. With VNNI they are four times as fast as in
float32. The audit does not use this form.
"""

from dataclasses import dataclass

import numpy as np

from svm_core.jit import compiled_sums, read_only
from svm_core.kernels import tiles
from svm_core.kernels.form import KernelForm
from svm_core.kernels.rows import Rows
from svm_core.kernels.simd import HAS_BYTE_DOTS
from svm_core.partitions.sample import sample_rows
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import Array, Matrix, is_sparse
from svm_core.threads import run_each

# Under this share of non-zeros the sparse form costs less: a non-zero costs two to three dense terms, a byte a quarter.
LEAST_DENSITY = 1 / 8
ROUNDING = float(np.finfo(np.float32).eps)  # of the values' range: so far a value may lie from its level
PIECE_ROWS = 4096  # that a thread converts at a time


class OffLevelsError(ValueError):
    """A value that no byte stands for."""


@dataclass(frozen=True)
class QuantisedForm(KernelForm):
    """A value is `zero + spacing * byte`, for a signed byte."""

    zero: float = 0.0
    spacing: float = 1.0
    tolerance: float = 0.0  # as a share of the spacing

    @property
    def formula(self) -> tiles.Formula:
        return super().formula._replace(measure=tiles.BYTE_DOT, unit=(self.scale * self.spacing) ** 2)

    def rows(self, X: Matrix, threads: int = 1) -> Rows:
        """Dense rows of 32-bit words, which pass for float32, so that panels and copies treat them as any others.

        Word 0 is the whole part of the row's own term in the kernel's argument, in the formula's `unit`s, and `offsets`
        has the rest. Word 1 is the same for its use as a column, less what the 128 of `add_byte_dots` adds. The other
        words hold four features each.
        """
        count, width = X.shape
        words, (sums, squares) = np.zeros((count, 2 + -(-width // 4)), np.int32), np.empty((2, count))

        def convert(top: int) -> bool:
            span = slice(top, top + PIECE_ROWS)
            given = read_only(X[span], X.dtype if X.dtype == np.float32 else np.float64)
            out = words[span].view(np.int8), sums[span], squares[span]
            return not _to_bytes(given, self.zero, self.spacing, self.tolerance, *out)

        if not all(run_each(convert, range(0, count, PIECE_ROWS), threads)):
            raise OffLevelsError("the rows do not lie on 256 evenly spaced levels")
        shift = self.zero / self.spacing
        own = -squares / 2 if self.kernel.radial else shift * (sums + width * shift / 2)
        constant = 0.0 if self.kernel.radial else self.kernel.coef0
        whole = np.rint(own)
        words[:, 0], words[:, 1] = whole, whole - 128 * sums
        offsets = ((own - whole) * self.formula.unit + constant / 2).astype(np.float32)
        return Rows(words.view(np.float32).ravel(), np.zeros(0, np.int32), np.zeros(0, np.int64), offsets, len(words.T))


def in_bytes(form: KernelForm, X: Matrix, threads: int) -> tuple[QuantisedForm, Rows] | None:
    """What can stand in for a float32 form and its rows, where that is both possible and faster."""
    suited = type(form) is KernelForm and form.dtype is np.float32 and form.kernel.name in ("rbf", "poly", "sigmoid")
    if not (HAS_BYTE_DOTS and suited and form.device == "cpu") or is_sparse(X) or X.shape[1] <= tiles.CHUNK:
        return None
    sample = sample_rows(X)
    if np.mean(sample != (0 if form.centre is None else form.centre)) < LEAST_DENSITY:
        return None
    if (quantised := _on_levels(form.kernel, sample)) is None:
        return None
    try:
        return quantised, quantised.rows(X, threads)
    except OffLevelsError:  # in a row that the sample lacks
        return None


def _on_levels(kernel: Kernel, sample: Array) -> QuantisedForm | None:
    """The form whose lowest level is the sample's least value, and whose spacing is that of its two nearest values."""
    levels = np.unique(sample).astype(np.float64)
    if len(levels) < 2 or np.ptp(levels) > 255.5 * np.diff(levels).min():
        return None
    steps = round(np.ptp(levels) / np.diff(levels).min())
    spacing = float(np.ptp(levels) / steps)
    zero = float(levels[0] + 128 * spacing)
    reach = 256 if kernel.radial else abs(zero) / spacing + 128  # of one feature, or of a difference, in spacings
    if sample.shape[1] * reach**2 >= 2**30:  # a sum could overflow 32 bits
        return None
    return QuantisedForm(kernel, None, False, np.float32, zero=zero, spacing=spacing, tolerance=ROUNDING * steps)


@compiled_sums
def _to_bytes(X: Array, zero: float, spacing: float, tolerance: float, out: Array, sums: Array, squares: Array) -> int:
    """Write each row's bytes after its first two words, and return how many values were off the levels."""
    misses, inverse = 0, 1 / spacing
    for i in range(X.shape[0]):
        total = square = 0.0
        for k in range(X.shape[1]):
            place = (X[i, k] - zero) * inverse
            level = min(max(np.rint(place), -128.0), 127.0)
            misses += not abs(place - level) <= tolerance
            out[i, np.uint64(8 + k)] = np.int32(level)
            total, square = total + level, square + level * level
        sums[i], squares[i] = total, square
    return misses
