"""CSV and TSV, in two streaming passes: one to decide the types from every row, and one to convert."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.convert.cells import Cell, count
from pipeline.convert.dates import allowed_forms
from pipeline.convert.dialect import Dialect
from pipeline.convert.rows import read_rows
from pipeline.convert.source import Source
from pipeline.convert.values import Profile, decimal_marks
from pipeline.data.dataset import HEADER
from pipeline.data.written import as_metadata
from pipeline.errors import DataError
from svm_core.stored.columns import plain_name

BATCH_CELLS = 400_000
_TOTAL = r"(?i)^(grand |sub)?(totals?|sum|summe|gesamt)\s*:?$"


def read_table(
    source: Source,
    dialect: Dialect,
    decimal: str | None,
    nulls: Sequence[str],
    text_columns: Sequence[str],
    day_first: bool | None,
) -> tuple[Any, Iterator[Any]]:
    """The schema, from a first pass, and the batches."""
    name = str(source.place)
    as_text = set(map(plain_name, text_columns))
    if unknown := as_text - set(map(plain_name, dialect.names)):
        raise DataError(f"{name} has no column {min(unknown)!r} (--text)")
    profiles = [Profile(each, plain_name(each) in as_text, allowed_forms(day_first)) for each in dialect.names]
    _first_pass(name, dialect, profiles, _batches(source, dialect, nulls, as_text))
    marks = [decimal] * len(profiles) if decimal else decimal_marks(name, profiles, dialect.separator)

    fields = {}  # by the column's place
    for at, profile in enumerate(profiles):
        if profile.name:
            written = dialect.header[at].lstrip("\N{BYTE ORDER MARK}") if dialect.header else dialect.names[at]
            kind = profile.arrow_type(name, marks[at])
            metadata = {} if written == dialect.names[at] else {HEADER: written}
            if texts := profile.written(kind, marks[at]):
                metadata |= as_metadata(texts)
            fields[at] = pa.field(profile.name, kind, metadata=metadata or None)
    schema = pa.schema(fields.values())

    def convert(columns: list[Any]) -> Any:
        converted = [profiles[at].convert(columns[at], field.type, marks[at]) for at, field in fields.items()]
        return pa.record_batch(converted, schema=schema)

    return schema, map(convert, _batches(source, dialect, nulls, as_text))


def _first_pass(name: str, dialect: Dialect, profiles: list[Profile], batches: Iterator[list[Any]]) -> None:
    """Shows every row to the profiles, and stops if the first or the last is not data."""
    rows, totals = 0, 0
    first_row: list[str | None] = []
    last_start = None  # the last row's first cell
    for columns in batches:
        for profile, values in zip(profiles, columns, strict=True):
            profile.see(values, rows + 1)
        rows += len(columns[0])
        totals += count(pc.match_substring_regex(columns[0], _TOTAL))
        first_row = first_row or [values[0].as_py() for values in columns]
        last_start = columns[0][-1].as_py()
    if not rows:
        raise DataError(f"{name} has no rows below its header; if that is data, give --no-header")
    if totals == 1 and last_start and re.match(_TOTAL, last_start):
        raise DataError(
            f"{name}: the last row starts with {last_start!r}, so it looks like a sum and not like data: remove it"
        )
    _refuse_second_header(name, dialect, profiles, first_row)
    _refuse_units_row(name, profiles, first_row)
    for at, profile in enumerate(profiles):
        if profile.filled and not profile.name:  # pandas writes its index as a first column without a name
            profile.name = f"column_{at + 1}" if at else "__index_level_0__"


def _refuse_second_header(name: str, dialect: Dialect, profiles: list[Profile], first_row: list[str | None]) -> None:
    """Stops if every column of numbers starts with a word."""
    numeric = [
        (each, cell)
        for each, cell in zip(profiles, first_row, strict=True)
        if cell and each.numbers.count and (each.mostly_numbers or each.numbers.count == each.values - 1)
    ]
    if not all(each.first_word == Cell(1, cell) and not each.has_codes for each, cell in numeric):
        return
    if any(each.mostly_numbers or (len(numeric) > 1 and each.numbers.count > 1) for each, _ in numeric):
        profile, cell = max(numeric, key=lambda pair: bool(pair[0].name))
        fix = f"give --skip-rows {dialect.skip} to take the names from it" if dialect.header else "give --header"
        raise DataError(
            f"{name}: data row 1 has text such as {cell!r} where the rows below have numbers. "
            f"If it is a header, {fix}; if it is units, remove it; "
            f"if it is data, give --null {cell!r} or --text {profile.name}"
        )


def _refuse_units_row(name: str, profiles: list[Profile], first_row: list[str | None]) -> None:
    """Stops if the first row has little but signs such as `-`, above the columns of numbers."""
    above_numbers = [cell for profile, cell in zip(profiles, first_row, strict=True) if profile.numbers.count]
    signs = [cell for cell in above_numbers if cell]
    filled = [cell for cell in first_row if cell]
    if len(above_numbers) > 1 and signs and not re.search(r"\d", "".join(signs)) and len(filled) <= len(above_numbers):
        raise DataError(
            f"{name}: the row below the header has no numbers, so it looks like units and not like data: "
            f"remove it, or give --null {signs[0]!r} if that is a missing value"
        )


def _batches(source: Source, dialect: Dialect, nulls: Sequence[str], as_text: set[str]) -> Iterator[list[Any]]:
    """Trimmed text columns, without blank rows or repeats of the header."""
    rows = read_rows(source, dialect, as_text)
    empty = pa.array(["", *nulls])
    while batch := list(islice(rows, max(1, BATCH_CELLS // len(dialect.names)))):
        columns = [pc.utf8_trim_whitespace(pa.array(cells, pa.string())) for cells in zip(*batch, strict=True)]
        dropped = reduce(pc.and_, (pc.equal(values, "") for values in columns))
        if dialect.header:
            unmarked = [pc.utf8_ltrim(columns[0], "\N{BYTE ORDER MARK}"), *columns[1:]]  # of files joined end to end
            repeats = reduce(pc.and_, map(pc.equal, unmarked, dialect.header))
            dropped = pc.or_(dropped, repeats)
        columns = [values.filter(pc.invert(dropped)) for values in columns]
        if len(columns[0]):
            yield [pc.if_else(pc.is_in(values, empty), None, values) for values in columns]
