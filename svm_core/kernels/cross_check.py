"""The products with which an audit checks a GPU: its float32 against a second pass, and its float64 against the CPU."""

from dataclasses import dataclass, replace

import numpy as np

from svm_core.errors import DeviceFaultError
from svm_core.kernels.form import KernelForm
from svm_core.kernels.rows import Rows
from svm_core.kernels.sources import AuditProduct, Product, distinct_rows, gram_between
from svm_core.stored.matrices import Array
from svm_core.threads import run_each

# Of each float64 product, the CPU repeats so many rows at random, and so many suspects. Together they fill a panel.
RANDOM_ROWS, SUSPECTS = 24, 8
BLOCK_VALUES = 1 << 21  # of the rows, prepared at a time by each thread


@dataclass(frozen=True)
class CrossCheck(AuditProduct):
    """Products of rising rows with the support vectors. Each prepares its rows, and copies them, anew."""

    @classmethod
    def of(cls, product: Product) -> "CrossCheck | None":
        """The checks of an audit's product. None if no GPU computes it."""
        return cls(**vars(product)) if isinstance(product, AuditProduct) and product.exact.device != "cpu" else None

    def second_pass(self, rows: Array) -> Array:
        """In the solver's precision, and in reverse order, so that other threads of the GPU compute each row."""
        support, (distinct, index) = self.fast.converted(self.support, self.exact), distinct_rows(rows)

        def reversed_product(block: Array) -> Array:
            return self._product(self.fast, self.fast.rows(self.features(block)), support, np.arange(len(block))[::-1])

        blocks = np.array_split(distinct, min(len(distinct), len(distinct) * support.width // BLOCK_VALUES + 1))
        return np.concatenate([sums[::-1] for sums in run_each(reversed_product, blocks, self.threads)])[index]

    def exact_product(self, rows: Array, expected: Array) -> Array:
        """In float64. Raises DeviceFaultError unless the CPU agrees on a sample of the rows.

        The sample includes the rows that are farthest from the `expected` sums, so a gross fault in one row is found.
        """
        if not len(rows):
            return np.zeros(0)
        distinct, index = distinct_rows(rows)
        prepared = self.exact.rows(self.features(distinct))
        sums = self._product(self.exact, prepared, self.support, np.arange(len(distinct)))
        suspects = index[np.argsort(np.abs(sums[index] - expected))[-SUSPECTS:]]  # NaN sorts last
        sample = np.union1d(suspects, np.random.default_rng(len(rows)).integers(len(distinct), size=RANDOM_ROWS))
        on_cpu = self._product(replace(self.exact, device="cpu"), prepared, self.support, sample)
        differences = np.abs(sums[sample] - on_cpu)
        if not (differences <= self._most_rounding(prepared.take(sample))).all():
            raise DeviceFaultError(
                f"the GPU and the CPU disagree: their float64 sums of the same kernel values differ by "
                f"{differences.max():.3g}, which rounding cannot explain. The fit has no certificate. "
                "Check the GPU and its driver, or fit on the CPU"
            )
        return np.asarray(sums[index])

    def _product(self, form: KernelForm, rows: Rows, support: Rows, index: Array) -> Array:
        gram = gram_between(form, rows, support, self.threads)
        return gram.product(np.ascontiguousarray(index), np.arange(len(self.weights)), self.weights)

    def _most_rounding(self, rows: Rows) -> Array:
        """A bound on how far two float64 products can differ, if they add the same terms in different orders.

        A kernel value rounds once for each feature, at the size of the terms that cancel in its argument. The sum
        rounds once for each block of columns, and those have at least 32.
        """
        values = np.abs(rows.values.reshape(-1, rows.width))
        cancelling = 0 if self.exact.direct else (values**2 if self.exact.kernel.name == "rbf" else values).sum(axis=1)
        roundings = 4 * (rows.width + 16) * (1 + cancelling) + len(self.weights) / 32
        return np.asarray(np.finfo(np.float64).eps * roundings * np.abs(self.weights).sum())
