"""How many test rows repeat a training row."""

from dataclasses import astuple, dataclass

import numpy as np

from pipeline.duplicates.rule import VALUES, RowHashes
from pipeline.duplicates.seen import SeenRows


@dataclass(frozen=True)
class Repeats:
    """These counts add up. Where the record of training rows is full, it can tell of only some of the test rows."""

    rows: int = 0
    common: int = 0  # rows with common values
    common_equal: int = 0  # of those, how many a training row equals
    rare_known: int = 0  # of the other rows, those of which the record can tell
    rare_equal: int = 0
    duplicates: int = 0

    @classmethod
    def of(cls, seen: SeenRows, row_hashes: RowHashes) -> "Repeats":
        (equal, known), common = seen.equals(row_hashes), seen.rule.is_common(row_hashes[VALUES])
        duplicates = seen.duplicates(row_hashes).seen
        masks = (common, common & (equal | ~known), ~common & known, ~common & known & (equal | duplicates), duplicates)
        return cls(len(common), *(int(np.count_nonzero(mask)) for mask in masks))

    def __add__(self, other: "Repeats") -> "Repeats":
        return Repeats(*np.add(astuple(self), astuple(other)).tolist())

    @property
    def count(self) -> int:
        """The rows that have the values of a training row: exact, or scaled up from those that are known."""
        return self.common_equal + round(self.rare_equal * (self.rows - self.common) / max(self.rare_known, 1))

    @property
    def nothing_is_new(self) -> bool:
        """All rows repeat training rows, and not just because the table has few distinct ones."""
        mostly_duplicates = self.duplicates == self.rows or 2 * self.common < self.rows
        return self.duplicates > 0 and self.count == self.rows and mostly_duplicates
