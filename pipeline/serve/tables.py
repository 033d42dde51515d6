"""Rows, records and named lists, as one list for each of the model's columns. Rows are counted from 0."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain
from typing import Any, NamedTuple

from pipeline.serve.refusals import Refusal, require_few_cells
from svm_core.stored.columns import places_of, plain_name, spellings

Lists = Sequence[Sequence[Any]]


class Table(NamedTuple):
    """A request's values."""

    inputs: Any  # Lists, or a pandas frame
    ids: dict[str, Sequence[Any]]
    bare: bool = False  # it was bare columns, whose answer is a bare list
    params: Any = None


def sent(ids: Sequence[str], given: Iterable[Any]) -> list[str]:
    """Those of a model's ids that a request has."""
    present = set(given)
    return [name for name, spelled in zip(ids, spellings(ids, present), strict=True) if spelled in present]


def from_rows(header: Sequence[Any], rows: Sequence[Any], wanted: Sequence[str]) -> Lists:
    places = places_of(wanted, header)
    for number, row in enumerate(rows):
        if not isinstance(row, list):
            raise Refusal(f"row {number} is not a list of values")
        if len(row) != len(header):
            if len(row) < len(header):
                fault = f"it ends before column {header[len(row)]!r}"
            else:
                fault = f"it goes on after column {header[-1]!r}"
            raise Refusal(f"row {number} has {len(row)} value(s) for {len(header)} columns: {fault}")
    columns = list(zip(*rows, strict=True)) if rows else [()] * len(header)
    return [columns[at] for at in places]


def from_records(records: Sequence[Any], wanted: Sequence[str], most_bytes: int) -> Lists:
    """Reads a list of records. A key that some of them leave out is null in those."""
    require_few_cells(len(records), len(wanted), most_bytes)
    if not records:
        return [()] * len(wanted)
    layouts: dict[tuple[str, ...], int] = {}  # each distinct list of keys, and the first row that has it
    for number, record in enumerate(records):
        if not isinstance(record, dict):
            raise Refusal(f"row {number} is not a record of names and values; lists of values go in dataframe_split")
        layouts.setdefault(tuple(record), number)
    given = list(dict.fromkeys(chain.from_iterable(layouts)))
    keys = [given[at] for at in places_of(wanted, given)]
    if len(layouts) > 1 and len(given) > len(keys):
        _refuse_misspellings(layouts, set(keys))
    return list(zip(*(map(record.get, keys) for record in records), strict=True))


def from_named(columns: Mapping[str, Any], wanted: Sequence[str], most_bytes: int) -> Lists:
    """Reads an object of columns. A single value stands for every row, as in pandas."""
    given = list(columns)
    chosen = {given[at]: columns[given[at]] for at in places_of(wanted, given)}
    lengths = {name: len(values) for name, values in chosen.items() if isinstance(values, list)}
    rows = max(lengths.values(), default=1)
    require_few_cells(rows, len(wanted), most_bytes)
    for name, length in lengths.items():
        if length < rows:
            raise Refusal(f"row {length} has no value in column {name!r}, which has {length} where others have {rows}")
    return [values if name in lengths else [values] * rows for name, values in chosen.items()]


def _refuse_misspellings(layouts: Mapping[tuple[str, ...], int], keys: set[str]) -> None:
    """Refuses a record in which an unknown key seems to stand for a column that the record lacks.

    It does if no record has both, and if it either looks like that column or its record has exactly one such key for
    each column that it lacks.
    """
    beside: dict[str, set[str]] = defaultdict(set)  # for each unknown key, the columns that it has been seen with
    for layout in layouts:
        present = keys.intersection(layout)
        for key in set(layout) - keys:
            beside[key] |= present
    for layout, number in layouts.items():
        absent = keys.difference(layout)
        strays = [key for key in layout if key not in keys and absent - beside[key]]
        least_likeness = 0 if len(strays) == len(absent) else 0.6
        for key in strays:
            names = {plain_name(name): name for name in sorted(absent - beside[key])}
            close = get_close_matches(plain_name(key[:200]), names, n=1, cutoff=least_likeness)
            if close:
                raise Refusal(
                    f"row {number} lacks column {names[close[0]]!r} and has the unknown key {key[:200]!r}: "
                    "correct the key, or give the column as null"
                )
