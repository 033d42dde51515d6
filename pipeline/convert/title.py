"""Finds where a table starts, below the title and notes that a spreadsheet put above it."""

from pipeline.convert.header import NUMBER, FirstRow, judge
from pipeline.convert.records import usual_width


def title_rows(rows: list[list[str]]) -> int:
    """How many of the first rows look like a title."""
    return next((at for at in range(len(rows)) if _starts_table(rows, at)), 0)


def judge_title(title: list[list[str]], table: list[list[str]]) -> FirstRow:
    """Whether what looks like a title is only words (NAMES), or is the table's own first rows with gaps (DATA)."""
    if judge(table[0], table[1:]) is FirstRow.NAMES:
        return FirstRow.NAMES
    width = usual_width(title + table)
    verdicts = {judge(row, table) if len(row) == width else FirstRow.UNCLEAR for row in title if len(row) > 1}
    if verdicts <= {FirstRow.NAMES}:
        return FirstRow.NAMES
    if verdicts == {FirstRow.DATA} and all(len(row) == width for row in title):
        return FirstRow.DATA
    return FirstRow.UNCLEAR


def _starts_table(rows: list[list[str]], at: int) -> bool:
    cells, below, width = rows[at], rows[at + 1 :], usual_width(rows)
    if cells[0].startswith("#") and len(cells) != width:
        return False
    is_short = len(cells) <= 2 and len(cells) < width and any(len(row) == width for row in below)
    if is_short and judge(below[0], below[1:]) is not FirstRow.DATA:
        return False
    filled, most = _filled(cells), max(map(_filled, rows))
    is_full = filled == most or (filled == most - 1 and filled > 1)
    is_note = filled == 2 and most > 2 and cells[0].endswith(":")  # Printed:,2025-01-01
    if is_full and not is_note:
        return True
    # A sparse row is a title only if a row of names follows it; otherwise it is a header with gaps.
    return not any(_filled(row) > filled and not any(map(NUMBER.fullmatch, row)) for row in below[:11])


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")
