"""Finds a table's separator. `csv.Sniffer` is misled by titles and damaged rows, and never says that it is unsure."""

import re

from pipeline.convert.header import NUMBER
from pipeline.convert.records import filled_records, usual_width
from pipeline.errors import DataError

_SEPARATORS = "\t;|,"


def find_separator(name: str, lines: list[str]) -> str:
    """The mark that splits most rows evenly. Of several, the one that splits all that the others do, and more."""
    even = {mark: _even_lines(lines, mark) for mark in _SEPARATORS}
    if (even[";"] or even["\t"]) and not re.search(r"\D,|,\D", "".join(lines)):
        even[","] = set()  # they are decimal commas
    best = max(even, key=lambda mark: len(even[mark]))
    if not even[best]:
        return " " if _even_lines(lines, " ") and not _is_prose(lines) else ","
    for rival in even:
        if rival != best and not even[rival] < even[best]:
            raise DataError(f"{name} can be split at {best!r} or at {rival!r}: give --separator")
    return best


def refuse_other_separator(name: str, cells: list[str]) -> None:
    """Stops if the one column that was found has the same mark in every row, and so may be several."""
    marks = set.intersection(*(set(re.findall(r"[^\w .+-]", cell)) for cell in cells))
    if marks & set(_SEPARATORS):
        raise DataError(f"{name} has quotes around whole lines: remove them, or give --separator if it is one column")
    if marks:
        raise DataError(
            f"{name} has {min(marks)!r} in every row: give it as the --separator, or --separator , if it is one column"
        )


def _even_lines(lines: list[str], separator: str) -> set[int]:
    """The lines of the rows with the usual number of cells. None, unless that is several, in about half the rows."""
    rows = filled_records(lines, separator)
    width = usual_width([row.cells for row in rows])
    even = [row for row in rows if len(row.cells) == width]
    if width == 1 or len(even) < 0.45 * len(rows):
        return set()
    return {number for row in even if not row.stray for number in range(row.start, row.end + 1)}


def _is_prose(lines: list[str]) -> bool:
    """Whether these are one name over words, such as `town` over `New York`."""
    rows = [row.cells for row in filled_records(lines, " ")]
    return len(rows[0]) == 1 and not any(NUMBER.fullmatch(cell) for row in rows for cell in row)
