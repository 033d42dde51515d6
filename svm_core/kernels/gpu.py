"""Kernel values from a GPU, for dense rows and a radial kernel. Small calls stay on the CPU."""

from collections.abc import Iterator

import numpy as np

from svm_core.kernels import cuda
from svm_core.kernels.cpu import CpuGram, terms_per_row
from svm_core.kernels.form import KernelForm, gpu_covers
from svm_core.kernels.gram import Gram
from svm_core.kernels.rows import Rows
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import Array, Matrix

# These two are the values of the trial on an H100 (docs/gpu.md). Work is counted in multiply-adds.
LEAST_WORK = 2e7  # less is done on the CPU before a launch would return
TILE_COST = 5  # a tile must be so many times as large, because all its values are copied back
# The work of one launch, which cannot be interrupted, and which a display's watchdog ends after about 2 s. By its peak
# rates, a small GPU (a GTX 1650: 1.5e12 multiply-adds a second, and 1/32 of that in float64) needs 0.1 to 0.2 s for it.
MOST_WORK = {"float32": 2e11, "float64": 1e10}
MOST_REPEATS = 9  # of each kernel value, for many outputs. It is the GPU's least gain over 16 cores in the trial
MOST_ROWS = 1 << 21  # of one side of a launch: CUDA allows 65,535 blocks across, of at least 64 rows
INDEX_BYTES = 16  # that a launch needs for a row beside its values: an index, and a sum or a weight


def obstacle(kernel: Kernel, sparse: bool) -> str | None:
    """Why a GPU cannot compute these kernel values. `sparse` is whether the rows are stored as a sparse matrix."""
    if gpu_covers(kernel, sparse):
        return None
    if gpu_covers(kernel, sparse=False):
        return "a GPU takes dense rows, and these are sparse"
    return f"a GPU computes the rbf and laplacian kernels, not the {kernel.name} one"


class GpuGram(Gram):
    """Rows stay on the GPU while there is room for them. Others pass through it in blocks."""

    def __init__(self, form: KernelForm, rows: Rows, columns: Rows, threads: int) -> None:
        super().__init__(form.dtype)
        self.rows, self.columns, self.on_cpu = rows, columns, CpuGram(form, rows, columns, threads)
        self._measure, self._terms, self._gpu = form.formula.measure, terms_per_row(columns), cuda.gpu()

    def is_large(self, values: float) -> bool:
        """Whether a product of so many kernel values goes to the GPU."""
        return values * self._terms > LEAST_WORK

    def distinct_product(self, rows: Array, columns: Array, weights: Array) -> Array:
        if not self.is_large(len(rows) * len(columns)):
            return self.on_cpu.distinct_product(rows, columns, weights)
        out = np.empty(len(rows))

        def work() -> None:
            out[:] = 0
            for down, across, own, others in self._blocks(rows, columns, np.inf):
                out[down] += self._gpu.product(self._measure, own, others, weights[across])

        self._gpu.run(work)
        return out

    def fill(self, rows: Array, columns: Array, out: Array) -> None:
        if not self.is_large(len(rows) * len(columns) / TILE_COST):
            self.on_cpu.fill(rows, columns, out)
            return

        def work() -> None:
            for down, across, own, others in self._blocks(rows, columns, self._gpu.block_bytes / out.itemsize):
                out[across, down] = self._gpu.matrix(self._measure, others, own)

        self._gpu.run(work)
        out[: len(columns), len(rows) :] = 0

    def products(self, count: int, weights: Matrix) -> Array:
        """The GPU takes one output at a time, and so computes a value again for each output that uses it.

        The CPU computes it once. It also takes rows that overflow, whose NaN the GPU would turn into a number.
        """
        vectors, outputs = weights.shape
        pays = weights.nnz <= MOST_REPEATS * vectors and self.is_large(count * weights.nnz / outputs)
        if pays and np.isfinite(self.rows.offsets).all():
            return super().products(count, weights)
        return self.on_cpu.products(count, weights)

    def _blocks(
        self, rows: Array, columns: Array, most_values: float
    ) -> Iterator[tuple[slice, slice, cuda.Side, cuda.Side]]:
        """The launches that cover these rows and columns: where each lies among them, and its two sides."""
        kept_columns, kept_rows = self._gpu.keep(self.columns), self._gpu.keep(self.rows)
        most_values = min(most_values, MOST_WORK[np.dtype(self.dtype).name] / self._terms)
        # Where the values must be cut up, blocks that are nearly square copy the fewest rows.
        width = min(len(columns), self._most_rows(kept_columns is not None))
        width = min(width, int(max(most_values / len(rows), most_values**0.5, 1)))
        height = min(self._most_rows(kept_rows is not None), int(max(most_values / width, 1)))
        for down in _spans(len(rows), height):
            own = cuda.Side(self.rows, rows[down], kept_rows)
            for across in _spans(len(columns), width):
                yield down, across, own, cuda.Side(self.columns, columns[across], kept_columns)

    def _most_rows(self, kept: bool) -> int:
        row_bytes = INDEX_BYTES + (0 if kept else (self.rows.width + 1) * self.rows.values.itemsize)
        return max(1, min(self._gpu.block_bytes // row_bytes, MOST_ROWS))


def _spans(count: int, most: int) -> list[slice]:
    return [slice(first, min(first + most, count)) for first in range(0, count, most)]
