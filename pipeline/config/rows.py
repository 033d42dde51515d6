"""The written forms that choose rows: filters, days, and spans of time."""

import re
from datetime import date
from typing import Any

OPERATORS = ("==", "!=", "<", "<=", ">", ">=", "in", "not in")
MOST_FILTERS = 100
_FORM = "must be a list of [column, operator, value], such as [[age, '>=', 18]], with the operator in quotes"
_UNITS = {"h": "h|hours?", "d": "d|days?", "w": "w|weeks?", "mo": "mo|months?"}


def read_filters(value: Any) -> list[tuple[str, str, Any]]:
    """Values become text, or null: only the column can say what type they have."""
    if not isinstance(value, list | tuple):
        raise ValueError(_FORM)
    triples = [value] if value and isinstance(value[0], str) else value
    if len(triples) > MOST_FILTERS:
        raise ValueError(f"has more than the limit of {MOST_FILTERS} conditions")
    return list(map(_triple, triples))


def _triple(triple: Any) -> tuple[str, str, Any]:
    if not (isinstance(triple, list | tuple) and len(triple) == 3 and all(isinstance(at, str) for at in triple[:2])):
        raise ValueError(_FORM)
    column, operator, value = triple
    operator = "==" if operator == "=" else " ".join(operator.lower().split())
    if operator not in OPERATORS:
        raise ValueError(f"has the operator {operator!r}, which is none of {', '.join(OPERATORS)}")
    listed = isinstance(value, list | tuple)
    if listed != operator.endswith("in"):
        raise ValueError(f"{operator} takes {'one value' if listed else 'a list of values'}")
    values = value if listed else [value]
    if any(isinstance(each, list | tuple | dict) for each in values) or (value is None and operator[0] in "<>"):
        raise ValueError(f"{operator} cannot take {value}")
    texts = [None if each is None else str(each) for each in values]
    return column, operator, texts if listed else texts[0]


def read_day(value: Any) -> str:
    try:
        return date.fromisoformat(str(value).strip()).isoformat()
    except ValueError:
        raise ValueError("must be days such as 2025-06-07") from None


def read_span(value: Any) -> str:
    for unit, spellings in _UNITS.items():
        if found := re.fullmatch(rf"0*([1-9][0-9]{{0,4}}) *({spellings})", str(value).strip().lower()):
            return found[1] + unit
    raise ValueError("must be a whole number of hours, days, weeks or months, such as 12h, 30d, 4w or 1mo")
