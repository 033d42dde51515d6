"""Finds how a table is laid out: its separator, its names and its first row of data."""

import logging
import re
from collections import Counter
from dataclasses import dataclass

from pipeline.convert.header import FirstRow, judge
from pipeline.convert.records import Record, filled_records
from pipeline.convert.separator import find_separator, refuse_other_separator
from pipeline.convert.title import judge_title, title_rows
from pipeline.errors import ConfigError, DataError
from svm_core.stored.columns import plain_name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dialect:
    separator: str
    skip: int  # lines before the first row of data
    header: list[str]  # as written
    names: list[str]  # "" for a column without one


def find_dialect(
    name: str, lines: list[str], given: str | None, skip: int | None, header: bool | None, keep_names: bool
) -> Dialect:
    """The layout of a file's first lines. The separator `given`, `skip` and `header` are None unless the user chose."""
    if given is not None:
        given = given.replace("\\t", "\t")
        if len(given) != 1:
            raise ConfigError(f"--separator must be one character, not {given!r}")
    start = skip or 0
    hint = re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE) if lines else None  # as Excel reads it
    if hint:
        given, start = given or hint[1], max(start, 1)
    separator = given or find_separator(name, lines[start:])
    rows = filled_records(lines[start:], separator, start + 1)
    if not rows:
        raise DataError(f"{name} has no rows")
    if skip is None:
        rows = _without_title(name, rows, header)
    first, below = rows[0], [row.cells for row in rows[1:]]
    if len(first.cells) == 1 and not given:
        refuse_other_separator(name, [row.cells[0] for row in rows])
    if header is False:
        return Dialect(separator, first.start - 1, [], [f"column_{at + 1}" for at in range(len(first.cells))])

    where = f"{name}, line {first.end}"
    if not header and _swallows_rows(first, separator):
        raise DataError(f"{where}: a quote makes one name of lines that look like rows: remove it, or give --header")
    verdict = FirstRow.NAMES if header else judge(first.cells, below)
    if verdict is FirstRow.DATA:
        raise DataError(f"{where}: the first row looks like data, not names: give --no-header, or --header")
    names = _names(where, first.cells, keep_names)
    if verdict is FirstRow.UNCLEAR and below:
        raise DataError(f"{where}: the first row may be names or data: give --header, or --no-header")
    return Dialect(separator, first.end, first.cells, names)


def _without_title(name: str, rows: list[Record], header: bool | None) -> list[Record]:
    cells = [row.cells for row in rows]
    at = title_rows(cells)
    if not at:
        return rows
    # Without an option, the row below the title must prove to be names, and that settles the title too.
    verdict = FirstRow.NAMES if header is None else judge_title(cells[:at], cells[at:])
    if verdict is FirstRow.DATA:
        return rows
    if verdict is FirstRow.UNCLEAR:
        raise DataError(
            f"{name}: the first row has gaps, and may be a title: give --skip-rows {rows[at - 1].end} if it is, "
            "or --skip-rows 0 if it is part of the table"
        )
    log.info("%s: the title above line %d is left out", name, rows[at].start)
    return rows[at:]


def _swallows_rows(header: Record, separator: str) -> bool:
    lines = [line for line in header.lines if line.strip(separator + " \n")]
    return len(lines) > 1 and all(line.count(separator) >= len(header.cells) - 1 for line in lines)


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
