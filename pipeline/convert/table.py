"""CSV and TSV, in two streaming passes: one to decide the types from every row, and one to convert."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.convert.dialect import Dialect
from pipeline.convert.rows import read_rows
from pipeline.convert.source import Source
from pipeline.convert.values import Profile, decimal_marks
from pipeline.data.dataset import HEADER, plain_name
from pipeline.errors import DataError

BATCH_CELLS = 400_000
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt)\s*:?", re.IGNORECASE)


def read_table(
    source: Source,
    dialect: Dialect,
    decimal: str | None,
    nulls: Sequence[str],
    text_columns: Sequence[str],
    day_first: bool | None,
) -> tuple[Any, Iterator[Any]]:
    name, as_text = str(source.place), set(map(plain_name, text_columns))
    if unknown := as_text - set(map(plain_name, dialect.names)):
        raise DataError(f"{name} has no column {min(unknown)!r} (--text)")
    profiles, rows, last = [Profile(each, plain_name(each) in as_text) for each in dialect.names], 0, None
    totals, first = 0, list[str | None]()
    if day_first is not None:
        for profile in profiles:
            profile.date_forms = [
                form
                for form in profile.date_forms
                if not form.startswith("%m" if day_first else ("%d/%m", "%d.%m", "%d-%m"))
            ]
    for columns in _batches(source, dialect, nulls, as_text):
        for profile, values in zip(profiles, columns, strict=True):
            profile.see(values, rows + 1)
        first = first or [values[0].as_py() for values in columns]
        rows, last = rows + len(columns[0]), columns[0][-1].as_py()
        totals += pc.sum(pc.match_substring_regex(columns[0], f"^(?i:{_TOTAL.pattern})$")).as_py() or 0
    if not rows:
        raise DataError(f"{name} has no rows below its header; if that is data, give --no-header")
    if totals == 1 and last and _TOTAL.fullmatch(last):
        raise DataError(
            f"{name}: the last row starts with {last!r}, so it looks like a sum and not like data: remove it"
        )

    _refuse_second_header(name, dialect, profiles, first)
    _refuse_units_row(name, profiles, first)

    for at, profile in enumerate(profiles):  # pandas writes its index as a first column without a name
        profile.name = profile.name or ("" if not profile.filled else f"column_{at + 1}" if at else "__index_level_0__")
    marks = decimal_marks(name, profiles, dialect.separator, decimal)
    kept = [at for at, profile in enumerate(profiles) if profile.name]
    headers = [cell.lstrip("\N{BYTE ORDER MARK}") for cell in dialect.header]
    renamed = {at: {HEADER: cell} for at, cell in enumerate(headers) if cell != dialect.names[at]}
    schema = pa.schema(
        pa.field(profiles[at].name, profiles[at].arrow_type(name, marks[at]), metadata=renamed.get(at)) for at in kept
    )

    def convert(columns: list[Any]) -> Any:
        return pa.record_batch(
            [profiles[at].convert(columns[at], field.type, marks[at]) for at, field in zip(kept, schema, strict=True)],
            schema=schema,
        )

    return schema, map(convert, _batches(source, dialect, nulls, as_text))


def _refuse_second_header(name: str, dialect: Dialect, profiles: list[Profile], first: list[str | None]) -> None:
    """Every column of numbers starts with a word."""
    numeric = [
        (each, cell)
        for each, cell in zip(profiles, first, strict=True)
        if cell and each.numbers and (each.numbers >= 0.7 * each.values or each.numbers == each.values - 1)
    ]
    worded = [(each, cell) for each, cell in numeric if each.stray and each.stray[0] == 1 and not each.padded]
    if not worded or len(worded) < len(numeric):
        return
    if any(each.numbers >= 0.7 * each.values or (len(worded) > 1 and each.numbers > 1) for each, _ in worded):
        profile, cell = max(worded, key=lambda pair: bool(pair[0].name))
        fix = f"give --skip-rows {dialect.skip} to take the names from it" if dialect.header else "give --header"
        raise DataError(
            f"{name}: data row 1 has text such as {cell!r} where the rows below have numbers. "
            f"If it is a header, {fix}; if it is units, remove it; "
            f"if it is data, give --null {cell!r} or --text {profile.name}"
        )


def _refuse_units_row(name: str, profiles: list[Profile], first: list[str | None]) -> None:
    numeric = [cell for profile, cell in zip(profiles, first, strict=True) if profile.numbers]
    if (
        len(numeric) > 1
        and any(numeric)
        and not any(cell and re.search(r"\d", cell) for cell in numeric)
        and sum(map(bool, first)) <= len(numeric)
    ):
        raise DataError(
            f"{name}: the row below the header has no numbers, so it looks like units and not like data: "
            f"remove it, or give --null {next(filter(None, numeric))!r} if that is a missing value"
        )


def _batches(source: Source, dialect: Dialect, nulls: Sequence[str], as_text: set[str]) -> Iterator[list[Any]]:
    """Trimmed text columns, without blank rows or repeats of the header."""
    rows, width, empty = read_rows(source, dialect, as_text), len(dialect.names), pa.array(["", *nulls])
    while batch := list(islice(rows, max(1, BATCH_CELLS // width))):
        columns = [pc.utf8_trim_whitespace(pa.array(cells, pa.string())) for cells in zip(*batch, strict=True)]
        dropped = reduce(pc.and_, (pc.equal(values, "") for values in columns))
        if dialect.header:
            unmarked = [pc.utf8_ltrim(columns[0], "\N{BYTE ORDER MARK}"), *columns[1:]]  # of files joined end to end
            repeats = reduce(pc.and_, map(pc.equal, unmarked, dialect.header))
            dropped = pc.or_(dropped, repeats)
        columns = [values.filter(pc.invert(dropped)) for values in columns]
        if len(columns[0]):
            yield [pc.if_else(pc.is_in(values, empty), None, values) for values in columns]
