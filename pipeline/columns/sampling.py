"""A bounded, seeded sample of rows that any pass can gather on its way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.cluster.partitioning import mix
from pipeline.data.chunks import Batch
from svm_core.stored.columns import Categories, Column, count_rows
from svm_core.stored.matrices import Array, is_sparse, stack
from svm_core.stored.text import Texts

LEAST_ROWS, MOST_ROWS, MOST_BYTES = 300, 4000, 4 << 20
_SEED = 2**32 + 1  # beyond any job's, so that the sample is independent of the holdout and the partitions


@dataclass(frozen=True)
class RowSample:
    """The rows with the lowest hashes, so it does not depend on how the rows were cut into batches."""

    size: int
    hashes: Array
    columns: dict[str, Column]

    @classmethod
    def of(cls, batch: Batch, rows: Array, columns: Mapping[str, Column], row_bytes: float) -> "RowSample":
        """`columns` are those of the batch's `rows`."""
        size = int(np.clip(MOST_BYTES // row_bytes, LEAST_ROWS, MOST_ROWS))
        return cls(size, mix(batch.row_ids[rows], _SEED), dict(columns))._trimmed()

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def drawn_from(self) -> float:
        """About how many rows it stands for. The hashes are uniform, so the highest tells which share was kept."""
        return len(self) if len(self) < self.size else max(len(self), len(self) * 2.0**64 / float(self.hashes.max()))

    def __add__(self, other: "RowSample") -> "RowSample":
        if not (self and other):
            return self or other
        columns = {name: join_columns([each, other.columns[name]]) for name, each in self.columns.items()}
        return RowSample(self.size, np.append(self.hashes, other.hashes), columns)._trimmed()

    def _trimmed(self) -> "RowSample":
        rows = np.argpartition(self.hashes, self.size)[: self.size] if len(self) > self.size else np.arange(len(self))
        rows = rows[np.argsort(self.hashes[rows])]
        columns = {name: _take(each, rows) for name, each in self.columns.items()}
        return RowSample(self.size, self.hashes[rows], columns)


def select(columns: Mapping[str, Column], rows: Array) -> dict[str, Column]:
    """`rows` is sorted and unique, so if there are as many as in a column they are all of them."""

    def pick(column: Column) -> Column:
        if count_rows(column) == len(rows):
            return column
        if isinstance(column, Categories) and not isinstance(column.names, Texts):  # each text would be counted
            return Categories(column.codes.take(rows), column.names)
        return _take(column, rows)

    return {name: pick(each) for name, each in columns.items()}


def _take(column: Column, rows: Array) -> Column:
    """Categories keep only the names that they still use."""
    if not isinstance(column, Categories):
        return column[rows] if is_sparse(column) else column.take(rows, axis=0)
    used, codes = np.unique(np.append(column.codes[rows], -1), return_inverse=True)
    names = [column.names[code] for code in used[1:]]
    return Categories(codes[:-1] - 1, Texts(names) if isinstance(column.names, Texts) else names)


def join_columns(parts: Sequence[Column]) -> Column:
    if not isinstance(parts[0], Categories):
        return stack(parts)
    known: dict[str, int] = {}
    codes = [np.array([*(known.setdefault(name, len(known)) for name in part.names), -1])[part.codes] for part in parts]
    return Categories(np.concatenate(codes), list(known))
