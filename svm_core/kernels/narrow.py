"""Whether a kernel is narrow on some rows, and the form that it is then evaluated in."""

from dataclasses import dataclass, replace

import numpy as np

from svm_core.kernels.boxes import MOST_HEIGHT, boxes_around, within_reach
from svm_core.kernels.cpu import terms_per_row
from svm_core.kernels.form import KernelForm
from svm_core.kernels.regions import Placed
from svm_core.stored.matrices import Array, Matrix, to_dense

LEAST_ROWS = 8192  # fewer are solved before their order would pay
MOST_FEATURES = 256  # narrow rows are kept dense
SAMPLE_ROWS, GLANCE_ROWS = 2048, 64
MOST_NEAR = 0.6  # of the kernel values in the sample
TYPICAL = 2.0**-26  # what counts as negligible there
# A working set's tile skips nothing. As a share of a product's values, it weighs about as these rows among all.
TILE_ROWS, MOST_IN_TILES = 4096, 0.25
EXACT = 2.0**-56  # a kernel value that is lost in float64's rounding
# What a pass over all the rows skips is bounded by this many allowed errors. The audit recomputes every gradient that
# the bound leaves in doubt, so a larger figure moves work from the products to the audit, and changes no result.
SKIPPED_ERRORS = 128
LARGEST_NEGLIGIBLE = 2.0**-24


@dataclass(frozen=True)
class NarrowForm(KernelForm):
    """Dense, and from differences. A product may skip any kernel value under `negligible`."""

    count: int = 1  # of the rows
    near: float = 1.0  # the share of their kernel values that is not skipped, roughly
    negligible: float = EXACT

    @property
    def reach(self) -> float:
        """The distance between prepared rows beyond which a value is negligible. One bit is spared for rounding."""
        return float(1 - np.log2(self.negligible))

    def exact(self, norm: float) -> "NarrowForm":
        super().exact(norm)  # raises if the rows overflow
        return replace(self, dtype=np.float64, negligible=EXACT)

    def fastest(self, norm: float, allowed_error: float) -> "NarrowForm":
        size = self.kernel.gamma * norm
        error = float(np.finfo(np.float32).epsneg) * (1 + (np.sqrt(size) if self.kernel.name == "rbf" else size))
        negligible = float(np.clip(allowed_error * SKIPPED_ERRORS / self.count, EXACT, LARGEST_NEGLIGIBLE))
        return replace(
            self.exact(norm), dtype=np.float32 if error <= allowed_error else np.float64, negligible=negligible
        )


def may_be_narrow(form: KernelForm, glance: Matrix, count: int) -> bool:
    """A quick test on a few of `count` rows, which rules out most kernels. Only the CPU has a narrow form."""
    kernel = form.kernel
    if form.device != "cpu" or not kernel.radial or count < LEAST_ROWS or glance.shape[1] > MOST_FEATURES:
        return False
    few = to_dense(glance[:: max(1, glance.shape[0] // GLANCE_ROWS)]).astype(np.float64)
    with np.errstate(all="ignore"):
        return bool(np.mean(kernel(few, few) < TYPICAL) > 1 - MOST_NEAR)


def narrowed(form: KernelForm, sample: Matrix, count: int, negligible: float = TYPICAL) -> KernelForm:
    """The narrow form for `count` rows, if boxes around this sample of them skip enough to repay its dearer values."""
    points = to_dense(sample).astype(np.float64)
    centre = np.sort(points, axis=0)[len(points) // 2] if form.centre is None else form.centre
    narrow = NarrowForm(form.kernel, centre, sparse=False, direct=True, count=count)
    near, width = _measured(replace(narrow, negligible=negligible), points)
    terms = terms_per_row(narrow.rows(points[:1])) - points.shape[1] + 2 * width  # a difference takes two operations
    cost = (near + min(TILE_ROWS / count, MOST_IN_TILES)) * terms
    return replace(narrow, near=near) if near <= MOST_NEAR and cost <= terms_per_row(form.rows(sample)) else form


def _measured(form: NarrowForm, points: Array) -> tuple[float, float]:
    """The share of the kernel values that boxes do not skip, and the features that vary within an outer box."""
    rows, index = form.rows(points), np.arange(len(points))
    places, columns = Placed.of(rows, stride=1).places, rows.take(index[::8])
    near = within_reach(boxes_around(rows, index, places, 1), columns, form.kernel.name == "rbf", form.reach)
    height = int(np.clip(MOST_HEIGHT * len(points) / form.count, 1, MOST_HEIGHT // 4))
    share = np.mean([len(each) for each in near]) / len(columns.offsets)
    return float(share), float(boxes_around(rows, index, places, height).widths.mean())


def most_skipped(form: KernelForm, weights: Array) -> float:
    """A bound on what a product with these weights leaves out of any one sum."""
    return form.negligible * float(np.abs(weights).sum()) if isinstance(form, NarrowForm) else 0.0
