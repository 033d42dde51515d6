"""Looks for things in a column of text cells, which is an Arrow array."""

from typing import Any, NamedTuple

import pyarrow.compute as pc


class Cell(NamedTuple):
    """A value to show in a message."""

    row: int
    text: str

    def __str__(self) -> str:
        return f"{self.text!r} in data row {self.row}"


def any_match(values: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(values, pattern)).as_py())


def count(mask: Any) -> int:
    return pc.sum(mask).as_py() or 0


def first_cell(values: Any, mask: Any, first_row: int) -> Cell | None:
    """The first value that the mask picks. `first_row` is the number of the values' first row."""
    at = pc.index(mask.fill_null(False), True).as_py()
    return None if at < 0 else Cell(first_row + at, values[at].as_py())
