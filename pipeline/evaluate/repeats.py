"""How many test rows repeat a training row."""

from dataclasses import astuple, dataclass

import numpy as np

from pipeline.prepare.likeness import VALUES, Marks
from pipeline.prepare.seen import SeenRows


@dataclass(frozen=True)
class Repeats:
    """These counts add up. Where the record of training rows is full, it can tell of only some of the test rows."""

    rows: int = 0
    common: int = 0  # rows with common values
    common_equal: int = 0  # of those, how many a training row equals
    rare_known: int = 0  # of the other rows, those of which the record can tell
    rare_equal: int = 0
    copies: int = 0

    @classmethod
    def of(cls, seen: SeenRows, marks: Marks) -> "Repeats":
        (equal, known), common = seen.equals(marks), seen.likeness.is_common(marks[VALUES])
        copies = seen.copies(marks).seen
        masks = (common, common & (equal | ~known), ~common & known, ~common & known & (equal | copies), copies)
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
        mostly_copies = self.copies == self.rows or 2 * self.common < self.rows
        return self.copies > 0 and self.count == self.rows and mostly_copies
