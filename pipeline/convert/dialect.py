"""Finds a table's separator and its header, below whatever a spreadsheet put above it."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from pipeline.data.dataset import plain_name
from pipeline.errors import ConfigError, DataError

SEPARATORS = "\t;|, "
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Dialect:
    separator: str
    skip: int  # lines before the first row of data
    header: list[str]  # as written
    names: list[str]  # "" for a column without one


def split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of lines read by its end."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]


def find_dialect(
    name: str, lines: list[str], separator: str | None, skip: int | None, header: bool | None, keep_names: bool
) -> Dialect:
    csv.field_size_limit(1 << 30)
    if separator is not None and len(separator := separator.replace("\\t", "\t")) != 1:
        raise ConfigError(f"--separator must be one character, not {separator!r}")
    start = skip or 0
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE)):
        separator, start = separator or hint[1], max(start, 1)
    lines = lines[start:]
    separator = separator or _separator(name, lines)
    rows = split(lines, separator)
    if not rows:
        raise DataError(f"{name} has no rows")
    width, at = _usual_width(rows)[0], 0
    if skip is None:  # a title or a note fills few of its row's cells
        at = next((at for at in range(len(rows)) if _starts_table(rows, at, width)), 0)
    end, cells = rows[at]
    if header is False:
        names = [f"column_{number}" for number in range(1, len(cells) + 1)]
        return Dialect(separator, start + (rows[at - 1][0] if at else 0), [], names)
    if header is None and _is_data(cells, [row for _, row in rows[at + 1 :]]):
        raise DataError(
            f"{name}, line {start + end}: the first row looks like data, not names: give --no-header, or --header"
        )
    names = [
        cell.lstrip("\N{BYTE ORDER MARK}") if keep_names else plain_name(cell.lstrip("\N{BYTE ORDER MARK}"))
        for cell in cells
    ]
    if repeated := [each for each, count in Counter(names).items() if each and count > 1]:
        raise DataError(
            f"{name}, line {start + end}: two columns are named {repeated[0]!r}: rename one, or try --keep-names"
        )
    return Dialect(separator, start + end, cells, names)


def _usual_width(rows: list[tuple[int, list[str]]]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    counts = Counter(len(cells) for _, cells in rows)
    width = max(counts, key=lambda width: (counts[width], width))
    return width, counts[width] / len(rows)


def _separator(name: str, lines: list[str]) -> str:
    """The one that gives most rows the same number of cells. Decimal commas lose, because a header has none."""
    scores: dict[str, tuple[bool, float, int]] = {}
    for separator in SEPARATORS:
        if rows := split(lines, separator):
            width, share = _usual_width(rows)
            if width > 1 and (separator != " " or not scores):
                scores[separator] = (round(share, 1) >= 0.5, share + (0.2 if separator != "," else 0), width)
    if scores:
        return max(scores, key=lambda separator: scores[separator])
    return ","


def _starts_table(rows: list[tuple[int, list[str]]], at: int, width: int) -> bool:
    cells = rows[at][1]
    filled, usual = sum(map(bool, cells)), max(sum(map(bool, row)) for _, row in rows)
    if cells[0].startswith("#") and len(cells) != width:
        return False
    if (
        len(cells) < width
        and len(cells) <= 2
        and any(len(row) == width for _, row in rows[at + 1 :])
        and not _is_data(rows[at + 1][1], [row for _, row in rows[at + 2 :]])
    ):
        return False
    if filled >= usual - 1 and filled > min(1, usual - 1) and not (filled == 2 < usual and cells[0].endswith(":")):
        return True
    # A sparse row is a title only if a row of names follows it; otherwise it is a header with gaps.
    return not any(
        sum(map(bool, row)) > filled and not any(map(_NUMBER.fullmatch, row)) for _, row in rows[at + 1 : at + 12]
    )


def _is_data(cells: list[str], below: list[list[str]]) -> bool:
    numeric = [
        at for at in range(len(cells)) if any(len(row) > at and _NUMBER.fullmatch(row[at]) for row in below[:50])
    ]
    named = [at for at in numeric if cells[at]]
    return bool(named) and sum(bool(_NUMBER.fullmatch(cells[at])) for at in named) > 0.9 * len(named)
