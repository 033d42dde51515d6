"""When two rows count as the same row, and which rows must stay on one side of a split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.cluster.partitioning import mix
from pipeline.columns.hashing import id_hashes
from pipeline.columns.kinds import columns_of, kind_for
from pipeline.data.chunks import Batch
from pipeline.duplicates.near_duplicates import BANDS, Links, NearHash
from svm_core.stored.columns import Column, spellings
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

# The names of a row's hashes. Where one column is corrected later, the row keeps its id and one of its halves.
VALUES, IDS, HALVES = "values", "ids", ("odd_columns", "even_columns")
BAND_NAMES = tuple(f"band_{band}" for band in range(BANDS))  # only where a table has near-duplicates
RowHashes = dict[str, Array]
Read = Mapping[Input, Column]  # the columns of a batch that its caller has read already


@dataclass(frozen=True)
class DuplicateRule:
    """Rows with equal values are duplicates of one row, unless those values are *common*.

    Values are common if new rows would have them too, as in a table of a few categories. Such rows are independent,
    and must lie on both sides of a split to be learnt. `survey.py` finds out which kind a table has.

    Where `disguised.py` finds near-duplicates, rows that share the hash of one band are duplicates too.
    """

    inputs: tuple[Input, ...]  # the columns that are compared
    ids: tuple[str, ...] = ()
    all_common: bool = False
    common: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # hashes of values
    ids_name_rows: bool = False  # an id stands for one row, and not for a customer with many
    duplicates_have_new_ids: bool = False
    near: NearHash | None = None
    links: Links = field(default_factory=Links)  # among the job's own rows, so a model does not store them

    @property
    def columns(self) -> list[str]:
        return [*(spec.name for spec in self.inputs), *self.ids]

    @property
    def splits_by_id(self) -> bool:
        return bool(self.ids) and not self.duplicates_have_new_ids

    @property
    def has_common_rows(self) -> bool:
        return self.all_common or len(self.common) > 0

    def row_hashes(self, batch: Batch, read: Read) -> RowHashes:
        """Returns each of the rows' hashes, by name. That of the id is absent where the batch has no such columns."""
        columns = self._columns(batch, read)
        halves = [_hashes(self.inputs[start::2], columns, len(batch)) for start in (0, 1)]
        row_hashes = {VALUES: halves[0] + halves[1]} | dict(zip(HALVES, halves, strict=True))
        if self.near:
            row_hashes |= dict(zip(BAND_NAMES, self._bands(columns).T, strict=True))
        ids = spellings(self.ids, batch.table.column_names)
        if ids and set(ids) <= set(batch.table.column_names):
            row_hashes[IDS] = id_hashes(batch.table, ids, refuse_nulls=False)
        return row_hashes

    def is_common(self, values: Array) -> Array:
        return np.ones(len(values), bool) if self.all_common else np.isin(values, self.common)

    def clusters(self, columns: Mapping[str, Column]) -> Array:
        """Returns a hash that only near-duplicates share."""
        return self.links.cluster_of(self._bands(columns)[:, 0])

    def originals(self, batch: Batch, row_hashes: RowHashes) -> Array:
        """Returns a hash that only duplicates share. A common row is told apart by its place in its file."""
        values = row_hashes[VALUES]
        shared = self.links.cluster_of(row_hashes[BAND_NAMES[0]]) if self.near else values
        if not self.has_common_rows:
            return shared
        starts = np.array([span.file.first_row for span in batch.spans])
        places = batch.row_ids - starts[np.searchsorted(starts, batch.row_ids, "right") - 1]
        return np.where(self.is_common(values), values + mix(places), shared)

    def groups(self, batch: Batch, read: Read) -> Array:
        """Returns a hash that is equal for rows that must stay together: those of one id, or else duplicates."""
        if self.splits_by_id:
            return id_hashes(batch.table, self.ids)
        if self.near:
            return self.originals(batch, self.row_hashes(batch, read))
        values = _hashes(self.inputs, self._columns(batch, read), len(batch), rounded=self.has_common_rows)
        return self.originals(batch, {VALUES: values})

    def groups_of(self, batch: Batch, row_hashes: RowHashes) -> Array:
        """Returns the `groups`, for a caller who has the `row_hashes`. These rows may lack their ids."""
        return row_hashes[IDS] if self.splits_by_id and IDS in row_hashes else self.originals(batch, row_hashes)

    def _columns(self, batch: Batch, read: Read) -> dict[str, Column]:
        """Takes from `read` what it can. A model may read a column as another kind, or respell its categories."""
        by_name, columns, unread = {spec.name: spec for spec in read}, {}, []
        for spec in self.inputs:
            theirs = by_name.get(spec.name)
            if theirs is not None and kind_for(spec).reads_alike(theirs, spec, batch.table):
                columns[spec.name] = read[theirs]
            else:
                unread.append(spec)
        return columns | columns_of(batch.table, unread)

    def _bands(self, columns: Mapping[str, Column]) -> Array:
        """Returns (rows, BANDS) of hashes, which also cover the columns in which near-duplicates are equal."""
        assert self.near is not None
        bands, varying = self.near.bands(columns), set(self.near.columns.tolist())
        equal = [spec for spec in self.inputs if spec.name not in varying]
        return mix(bands + _hashes(equal, columns, len(bands))[:, None])


def _hashes(inputs: Sequence[Input], columns: Mapping[str, Column], rows: int, rounded: bool = True) -> Array:
    total = np.zeros(rows, np.uint64)
    for spec in inputs:
        total += kind_for(spec).hashes(spec, columns[spec.name], rounded)
    return total


def already_read(inputs: Sequence[Input], columns: Mapping[str, Column]) -> Read:
    return {spec: columns[spec.name] for spec in inputs}
