"""A uniform sample of a job's rows, in which disguised duplicates are looked for.

The survey's runs of rows would miss a duplicate that lies far from its original. A uniform sample holds both rows of
some pairs wherever they lie, and does not depend on how the rows were cut into chunks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.cluster.partitioning import mix
from pipeline.columns.hashing import count_distinct, equal_pairs, id_hashes
from pipeline.columns.kinds import kind_for
from pipeline.columns.roles import Roles
from pipeline.columns.sampling import RowSample, select
from pipeline.columns.targets import Target
from pipeline.data.chunks import Batch
from svm_core.stored.columns import Categories, Column, at_rows, category_name
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

# If all of N rows come twice, a sample of m holds m² / 2N pairs. With m² = 1000 N that is 500 pairs, so the sample
# shows `LEAST_PAIRS` if 2% of the rows have a duplicate.
SQUARE_PER_ROW, LEAST_ROWS, MOST_ROWS = 1000, 8192, 65_536
MOST_BYTES, LEAST_WIDE_ROWS = 32 << 20, 2048
FILTERED_SHARE = 1 / 16  # the sample is full as long as the filters and the window keep this share of the rows
LEAST_PAIRS, LEAST_SHARE = 10, 0.01  # duplicates of 1% of the rows add at most 0.01 to an accuracy
MOST_DISAGREEMENT = 0.25  # of the labels of duplicates, as a share of that of any two rows
MOST_CHANGES = (
    0.05  # of the label within a group of duplicates, in the same unit: one group in 40, for two even classes
)
_SEED = 2**32 + 4  # beyond any job's, so that the sample is independent of the holdout
_LABEL, _ID, _POSITION = "\0label", "\0id", "\0position"  # kept beside the columns, under names that none has


@dataclass(frozen=True)
class Sampler:
    """Draws a batch's part of the sample. The parts add up."""

    size: int
    rate: float  # the share of each batch that may get into the sample
    first_row: int = 0  # the rows of test files are numbered after the training rows

    @classmethod
    def for_table(cls, rows: int, roles: Roles, filtered: bool) -> "Sampler":
        """Sizes the sample for a table. `filtered` says whether filters or a window leave some of the `rows` out."""
        wanted = np.clip(np.sqrt(SQUARE_PER_ROW * rows), LEAST_ROWS, MOST_ROWS)
        size = int(min(wanted, max(MOST_BYTES // roles.row_bytes, LEAST_WIDE_ROWS)))
        kept = FILTERED_SHARE if filtered else 1
        return cls(size, size / max(kept * rows, 1))

    def draw(
        self, batch: Batch, columns: Mapping[str, Column], target: Target, ids: Sequence[str], usable: Array
    ) -> RowSample:
        """Draws from the batch's rows that are `usable`. Without `ids`, each row has an id of its own."""
        positions = batch.row_ids + self.first_row
        lots = mix(positions, _SEED)
        rows = np.flatnonzero(usable & (lots / 2.0**64 <= self.rate))
        if len(rows) > self.size:
            rows = np.sort(rows[np.argpartition(lots[rows], self.size)[: self.size]])
        id_column = id_hashes(batch.table, ids, refuse_nulls=False) if ids else lots
        extra = {_LABEL: _labels(batch, target), _ID: id_column, _POSITION: positions}
        return RowSample(self.size, lots[rows], select({**columns, **extra}, rows))


def _labels(batch: Batch, target: Target) -> Column:
    """Returns the batch's labels as numbers or categories, or zeros if the job has none."""
    if target.trains_unlabelled:
        return np.zeros(len(batch))
    if (values := target.values(batch.table)) is not None:
        return values
    codes, labels = target.labels(batch.table)
    return Categories(np.maximum(codes, -1), list(map(category_name, labels)))


@dataclass(frozen=True)
class DuplicateSample:
    """The sampled rows, in the order of the table."""

    columns: dict[str, Column]
    labels: Column
    ids: Array  # hashed
    table_rows: int  # that it was drawn from
    _hashes: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, drawn: RowSample, table_rows: int) -> "DuplicateSample":
        columns = dict(at_rows(drawn.columns, np.argsort(drawn.columns[_POSITION])))
        labels, ids, _ = (columns.pop(name) for name in (_LABEL, _ID, _POSITION))
        return cls(columns, labels, ids, table_rows)

    def __len__(self) -> int:
        return len(self.ids)

    def hashes(self, inputs: Sequence[Input]) -> Array:
        """Returns each row's hash in these columns, with no rounding."""
        total = np.zeros(len(self), np.uint64)
        for spec in inputs:
            if spec.name not in self._hashes:
                self._hashes[spec.name] = kind_for(spec).hashes(spec, self.columns[spec.name], rounded=False)
            total += self._hashes[spec.name]
        return total

    def distinct_rows(self, inputs: Sequence[Input]) -> Array:
        """Returns the first of each set of rows that are equal in these columns."""
        return np.sort(np.unique(self.hashes(inputs), return_index=True)[1])

    @property
    def least_pairs(self) -> float:
        """How many pairs of duplicates the sample must hold for them to matter in the table."""
        return max(LEAST_PAIRS, self.pairs_if(LEAST_SHARE))

    def pairs_if(self, share: float) -> float:
        """Returns how many pairs the sample would hold, if this share of the table's rows repeated another row."""
        return share * len(self) ** 2 / self.table_rows

    def could_leak(self, pairs: Array, most_disagreement: float = MOST_DISAGREEMENT) -> bool:
        """Tells whether these (pairs, 2) of rows are many and share their labels, as they must to flatter a test."""
        return len(pairs) >= self.least_pairs and bool(self._disagreements(pairs).mean() <= most_disagreement)

    def have_one_label(self, rows: Array, groups: Array) -> bool:
        """Tells whether the label hardly ever changes among those of the `rows` that share one of the `groups`."""
        pairs = equal_pairs(groups)
        repeated = count_distinct(groups[pairs[:, 0]])
        return bool(self._disagreements(rows[pairs]).sum() <= MOST_CHANGES * repeated)

    def _disagreements(self, pairs: Array) -> Array:
        """Returns how far the labels of each pair differ, in units of how far those of any two rows do."""
        if isinstance(self.labels, Categories):
            shares = np.bincount(self.labels.codes + 1) / len(self)
            first, second = self.labels.codes[pairs.T]
            return np.asarray((first != second) / (1 - shares @ shares or 1))
        ranks = np.sort(self.labels).searchsorted(self.labels).astype(float)  # so that no outlier decides
        first, second = ranks[pairs.T]
        return np.asarray(np.abs(first - second) / (np.mean(np.abs(ranks - ranks.mean())) or 1))
