"""Finds a table's separator and its header, below whatever a spreadsheet put above it."""

import logging
import re
from collections import Counter
from dataclasses import dataclass
from statistics import multimode

from pipeline.convert.header import NUMBER, FirstRow, judge
from pipeline.convert.records import records
from pipeline.data.dataset import plain_name
from pipeline.errors import ConfigError, DataError

SEPARATORS = "\t;|,"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dialect:
    separator: str
    skip: int  # lines before the first row of data
    header: list[str]  # as written
    names: list[str]  # "" for a column without one


def split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of lines read by its end."""
    return [
        (record.start + len(record.lines) - 1, cells)
        for record in records(lines, separator)
        if any(cells := [cell.strip() for cell in record.cells])
    ]


def find_dialect(
    name: str, lines: list[str], separator: str | None, skip: int | None, header: bool | None, keep_names: bool
) -> Dialect:
    if separator is not None and len(separator := separator.replace("\\t", "\t")) != 1:
        raise ConfigError(f"--separator must be one character, not {separator!r}")
    start = skip or 0
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE)):
        separator, start = separator or hint[1], max(start, 1)
    lines = lines[start:]
    chosen = separator is not None
    separator = separator or _separator(name, lines)
    rows = split(lines, separator)
    if not rows:
        raise DataError(f"{name} has no rows")
    width, at = _usual_width([row for _, row in rows]), 0
    if skip is None:  # a title or a note fills few of its row's cells
        at = next((at for at in range(len(rows)) if _starts_table(rows, at, width)), 0)
    if header is not None and at and not _is_title(name, rows, at, width):
        at = 0
    (end, cells), below = rows[at], [row for _, row in rows[at + 1 :]]
    where, above = f"{name}, line {start + end}", rows[at - 1][0] if at else 0
    if at:
        log.info("%s: the title above line %d is left out", name, start + above + 1)
    if len(cells) == 1 and not chosen:
        _refuse_other_separator(name, [row[0] for _, row in rows[at:]])
    if header is False:
        return Dialect(separator, start + above, [], [f"column_{number}" for number in range(1, len(cells) + 1)])
    header_lines = [line for line in lines[above:end] if line.strip(separator + " \n")]
    if not header and len(header_lines) > 1 and all(line.count(separator) >= len(cells) - 1 for line in header_lines):
        raise DataError(f"{where}: a quote makes one name of lines that look like rows: remove it, or give --header")
    verdict = FirstRow.NAMES if header else judge(cells, below)
    if verdict is FirstRow.DATA:
        raise DataError(f"{where}: the first row looks like data, not names: give --no-header, or --header")
    names = _names(where, cells, keep_names)
    if verdict is FirstRow.UNCLEAR and below:
        raise DataError(f"{where}: the first row may be names or data: give --header, or --no-header")
    return Dialect(separator, start + end, cells, names)


def _refuse_other_separator(name: str, cells: list[str]) -> None:
    """Stops if the one column that was found has the same mark in every row, and so may be several."""
    marks = set.intersection(*(set(re.findall(r"[^\w .+-]", cell)) for cell in cells))
    if marks & set(SEPARATORS):
        raise DataError(f"{name} has quotes around whole lines: remove them, or give --separator if it is one column")
    if marks:
        raise DataError(
            f"{name} has {min(marks)!r} in every row: give it as the --separator, or --separator , if it is one column"
        )


def _names(where: str, cells: list[str], keep_names: bool) -> list[str]:
    written = [cell.lstrip("\N{BYTE ORDER MARK}") for cell in cells]
    names = written if keep_names else list(map(plain_name, written))
    if repeated := _repeated(written):
        raise DataError(f"{where}: two columns are named {repeated!r}: rename one, or give --no-header if this is data")
    if repeated := _repeated(names):
        raise DataError(f"{where}: two columns are named {repeated!r}: rename one, or give --keep-names")
    return names


def _repeated(names: list[str]) -> str | None:
    return next((each for each, count in Counter(names).items() if each and count > 1), None)


def _is_title(name: str, rows: list[tuple[int, list[str]]], at: int, width: int) -> bool:
    """Whether the rows above row `at` are a title, or the table's own first rows with gaps in them."""
    above, table = [row for _, row in rows[:at]], [row for _, row in rows[at:]]
    if judge(table[0], table[1:]) is FirstRow.NAMES:
        return True
    verdicts = {judge(row, table) if len(row) == width else FirstRow.UNCLEAR for row in above if len(row) > 1}
    if verdicts <= {FirstRow.NAMES}:
        return True
    if verdicts == {FirstRow.DATA} and all(len(row) == width for row in above):
        return False
    raise DataError(
        f"{name}: the first row has gaps, and may be a title: give --skip-rows {rows[at - 1][0]} if it is, "
        "or --skip-rows 0 if it is part of the table"
    )


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells."""
    return max(multimode(map(len, rows)))


def _separator(name: str, lines: list[str]) -> str:
    """The mark that splits most rows evenly. Of several, the one that splits all that the others do, and more."""
    even = {mark: numbers for mark in SEPARATORS if (numbers := _even_lines(lines, mark))}
    if not even:
        return " " if _even_lines(lines, " ") and not _is_prose(split(lines, " ")) else ","
    only_between_digits = not re.search(r"\D,|,\D", "".join(lines))
    if only_between_digits and (";" in even or "\t" in even):
        even.pop(",", None)  # decimal commas
    best = max(even, key=lambda mark: len(even[mark]))
    for rival in even:
        if rival != best and not even[rival] < even[best]:
            raise DataError(f"{name} can be split at {best!r} or at {rival!r}: give --separator")
    return best


def _even_lines(lines: list[str], separator: str) -> set[int]:
    """The lines of the rows that have the usual number of cells, if that is several and those are about half or more."""
    rows = [row for row in records(lines, separator) if "".join(row.cells).strip()]
    if not rows:
        return set()
    width = _usual_width([row.cells for row in rows])
    even = [row for row in rows if len(row.cells) == width]
    if width == 1 or len(even) < 0.45 * len(rows):
        return set()
    return {row.start + at for row in even if not row.stray for at in range(len(row.lines))}


def _is_prose(rows: list[tuple[int, list[str]]]) -> bool:
    """One name over words, such as `town` over `New York`."""
    return len(rows[0][1]) == 1 and not any(NUMBER.fullmatch(cell) for _, row in rows for cell in row)


def _starts_table(rows: list[tuple[int, list[str]]], at: int, width: int) -> bool:
    cells = rows[at][1]
    filled, usual = sum(map(bool, cells)), max(sum(map(bool, row)) for _, row in rows)
    if cells[0].startswith("#") and len(cells) != width:
        return False
    if (
        len(cells) < width
        and len(cells) <= 2
        and any(len(row) == width for _, row in rows[at + 1 :])
        and judge(rows[at + 1][1], [row for _, row in rows[at + 2 :]]) is not FirstRow.DATA
    ):
        return False
    if filled >= usual - 1 and filled > min(1, usual - 1) and not (filled == 2 < usual and cells[0].endswith(":")):
        return True
    # A sparse row is a title only if a row of names follows it; otherwise it is a header with gaps.
    return not any(
        sum(map(bool, row)) > filled and not any(map(NUMBER.fullmatch, row)) for _, row in rows[at + 1 : at + 12]
    )
