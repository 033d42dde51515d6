"""Whether a table's first row is names or data, judged by the rows below it."""

import re
from collections import Counter
from enum import Enum, auto

from pipeline.convert.dates import DATE_LIKE
from pipeline.convert.numerals import UNITS
from pipeline.data.types import MISSING

NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_PLAIN = re.compile(rf"{NUMBER.pattern}|[-+]?(?i:inf(inity)?)")
_AMOUNT = re.compile(rf"[-+(\s{UNITS}]*\d[\d.,'\s]*[-)\s{UNITS}]*")  # a number that may have a unit or brackets
_KINDS = [_PLAIN, _AMOUNT, re.compile(rf"(?=.*\d){DATE_LIKE}"), re.compile("true|false", re.IGNORECASE)]


class FirstRow(Enum):
    NAMES = auto()
    DATA = auto()
    UNCLEAR = auto()


def judge(cells: list[str], below: list[list[str]]) -> FirstRow:
    """Tells names from data: a name stands out from its column, and a value is like the rest of it."""
    below = [row for row in below if row != cells] or below  # a header may be repeated
    named = [(cell, [row[at] for row in below if at < len(row) and row[at]]) for at, cell in enumerate(cells) if cell]
    alike: list[bool] = []  # for each column of numbers, dates or booleans
    gaps, stands_out = 0, False
    for cell, column in named:
        values = [each for each in column[:50] if each.lower() not in MISSING]
        kinds = [kind for kind in _KINDS if _is_mostly(kind, values)]
        if kinds and cell.lower() in MISSING:
            gaps += 1
        elif kinds:
            alike.append(_is_like(cell, values, kinds))
            # A word may be a name, or one more of the words that the column has.
            if not alike[-1] and not _has_words(values, kinds):
                stands_out = True
    if alike and sum(alike) > 0.9 * len(alike):
        return FirstRow.DATA
    if alike and sum(alike) >= len(alike) / 2:
        return FirstRow.UNCLEAR
    if stands_out:
        return FirstRow.NAMES
    recurring = sum(cell in column for cell, column in named)
    apart = sum(cell not in column and len(set(column)) < len(column) for cell, column in named)
    if recurring > len(named) / 2 or (recurring and not apart) or gaps > 1:
        return FirstRow.DATA
    if not recurring and any(_has_all_its_values(column) for _, column in named):
        return FirstRow.NAMES
    return FirstRow.UNCLEAR


def _is_mostly(kind: re.Pattern[str], values: list[str]) -> bool:
    matching = [each for each in values if kind.fullmatch(each)]
    return len(matching) >= max(len(values) / 2, 1)


def _is_like(cell: str, values: list[str], kinds: list[re.Pattern[str]]) -> bool:
    """Whether a cell is of one of its column's kinds."""
    has_units = any(_AMOUNT.fullmatch(each) and not NUMBER.fullmatch(each) for each in values)
    if not has_units and not NUMBER.fullmatch(cell):  # `25%` can name a column of plain numbers
        kinds = [kind for kind in kinds if kind is not _AMOUNT]
    return any(kind.fullmatch(cell) for kind in kinds)


def _has_all_its_values(column: list[str]) -> bool:
    """Whether a column repeats its values so often that a new one would be a surprise."""
    seen_once = sum(count == 1 for count in Counter(column).values())
    return len(column) >= 20 and seen_once <= len(column) / 100


def _has_words(values: list[str], kinds: list[re.Pattern[str]]) -> bool:
    """Whether a column has words among its values, below the first, which may be a second header."""
    return sum(not any(kind.fullmatch(each) for kind in kinds) for each in values[1:]) > 0.1 * len(values)
