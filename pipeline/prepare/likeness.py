"""When two rows count as the same row, and which rows must stay on one side of a split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.cluster.partitioning import mix
from pipeline.data.chunks import Batch
from pipeline.data.types import is_text
from pipeline.prepare.encoders import columns_of
from pipeline.prepare.hashing import id_hashes, input_hashes
from svm_core.stored.columns import Column, spellings
from svm_core.stored.inputs import Category, Input
from svm_core.stored.matrices import Array
from svm_core.stored.text import Text

# A row's marks are hashes of it. Where one column is corrected later, the row keeps its id and one of its halves.
VALUES, IDS, HALVES = "values", "ids", ("odd_columns", "even_columns")
Marks = dict[str, Array]
Read = Mapping[Input, Column]  # the columns of a batch that its caller has read already


@dataclass(frozen=True)
class Likeness:
    """Rows with equal values are copies of one row, unless those values are *common*.

    Values are common if new rows would have them too, as in a table of a few categories. Such rows are independent,
    and must lie on both sides of a split to be learnt. `survey.py` finds out which kind a table has.
    """

    inputs: tuple[Input, ...]  # the columns that are compared
    ids: tuple[str, ...] = ()
    all_common: bool = False
    common: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # hashes of values
    ids_name_rows: bool = False  # an id stands for one row, and not for a customer with many
    copies_have_new_ids: bool = False

    @property
    def columns(self) -> list[str]:
        return [*(spec.name for spec in self.inputs), *self.ids]

    @property
    def splits_by_id(self) -> bool:
        return bool(self.ids) and not self.copies_have_new_ids

    @property
    def has_common_rows(self) -> bool:
        return self.all_common or len(self.common) > 0

    def marks(self, batch: Batch, read: Read) -> Marks:
        """The id's mark is absent where the batch has no such columns."""
        halves = [self._hashes(batch, self.inputs[start::2], read, rounded=True) for start in (0, 1)]
        marks = {VALUES: halves[0] + halves[1]} | dict(zip(HALVES, halves, strict=True))
        ids = spellings(self.ids, batch.table.column_names)
        if ids and set(ids) <= set(batch.table.column_names):
            marks[IDS] = id_hashes(batch.table, ids, refuse_nulls=False)
        return marks

    def is_common(self, values: Array) -> Array:
        return np.ones(len(values), bool) if self.all_common else np.isin(values, self.common)

    def originals(self, batch: Batch, values: Array) -> Array:
        """A hash that only the copies of one row share. A common row is told apart by its place in its file."""
        if not self.has_common_rows:
            return values
        starts = np.array([span.file.first_row for span in batch.spans])
        places = batch.row_ids - starts[np.searchsorted(starts, batch.row_ids, "right") - 1]
        return np.where(self.is_common(values), values + mix(places), values)

    def groups(self, batch: Batch, read: Read) -> Array:
        """A hash that is equal for rows that must stay together: those of one id, or else the copies of one row."""
        if self.splits_by_id:
            return id_hashes(batch.table, self.ids)
        return self.originals(batch, self._hashes(batch, self.inputs, read, rounded=self.has_common_rows))

    def groups_of(self, batch: Batch, marks: Marks) -> Array:
        """`groups`, for a caller who has the marks. These rows may lack their ids."""
        return marks[IDS] if self.splits_by_id and IDS in marks else self.originals(batch, marks[VALUES])

    @staticmethod
    def _hashes(batch: Batch, inputs: Sequence[Input], read: Read, rounded: bool) -> Array:
        total, by_name = np.zeros(len(batch), np.uint64), {spec.name: spec for spec in read}
        for spec in inputs:
            theirs = by_name.get(spec.name)
            if theirs is not None and _reads_alike(theirs, spec, batch):
                total += input_hashes(spec, read[theirs], rounded)
            else:
                total += input_hashes(spec, columns_of(batch.table, [spec])[spec.name], rounded)
        return total


def already_read(inputs: Sequence[Input], columns: Mapping[str, Column]) -> Read:
    return {spec: columns[spec.name] for spec in inputs}


def _reads_alike(theirs: Input, ours: Input, batch: Batch) -> bool:
    """A model may read a column as another kind than we do, or spell its numbers otherwise."""
    if theirs == ours:
        return True
    both_strings = isinstance(theirs, Category | Text) and isinstance(ours, Category | Text)
    return both_strings and ours.name in batch.table.column_names and is_text(batch.table[ours.name].type)
