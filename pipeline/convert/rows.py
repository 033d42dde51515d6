"""A table's rows of data, each as wide as its header. A line that is not plainly one of them is reported."""

from collections.abc import Collection, Iterator
from itertools import islice

from pipeline.convert.dialect import Dialect
from pipeline.convert.header import NUMBER
from pipeline.convert.records import Record, cells_of_line, records
from pipeline.convert.source import Source
from pipeline.data.dataset import plain_name
from pipeline.errors import DataError


def read_rows(source: Source, dialect: Dialect, as_text: Collection[str], notes: dict[str, str]) -> Iterator[list[str]]:
    """`notes` is given a warning for the first case of each doubt."""
    width = len(dialect.names)
    named = max((at + 1 for at, name in enumerate(dialect.names) if name), default=width)

    def at(record: Record, text: str) -> str:
        return f"{source.place}, line {record.start}: {text}"

    with source.lines() as text:
        for record in records(islice(text, dialect.skip, None), dialect.separator, dialect.skip + 1):
            row = record.cells
            if record.stray:
                if not _quote_is_text(record, dialect):
                    raise DataError(at(record, "a quote is opened and never closed at the end of a cell: correct it"))
                notes.setdefault("stray", at(record, "a quote does not enclose its cell, and is kept as text"))
            if "\0" in record.lines[0]:
                notes.setdefault("nul", at(record, "there are NUL bytes, so the file may be damaged"))
            if len(row) != width:
                if not any(cell.strip(" \t\x1a") for cell in row):
                    continue
                if len(row) < named or any(cell.strip() for cell in row[width:]):
                    shown = dialect.separator.join(row)[:80]
                    raise DataError(at(record, f"{len(row)} cell(s) where the header has {named}: {shown!r}"))
                row = (row + [""] * width)[:width]
            if len(record.lines) > 1 and (inner := _rows_within(record, dialect.separator, named)):
                column = next((name for name, cell in zip(dialect.names, row, strict=True) if "\n" in cell), "")
                last = record.start + len(record.lines) - 1
                doubt = at(record, f"a quote makes one cell of the lines up to {last}, which look like rows")
                if column and plain_name(column) not in as_text and _numbers_line_up(inner):
                    raise DataError(f"{doubt}: remove the quote, or give --text {column} if they are one cell")
                notes.setdefault("lines", f"{doubt}; if they are rows, remove the quote")
            yield row


def _quote_is_text(record: Record, dialect: Dialect) -> bool:
    """Many programs write tabs with no quoting at all. Elsewhere a quote left open means that something is missing."""
    if len(record.cells) != len(dialect.names):
        return False
    left_open = any(cell.startswith('"') and cell.count('"') % 2 for cell in record.cells)
    return not left_open or (dialect.separator == "\t" and record.lines[0].endswith("\n"))


def _rows_within(record: Record, separator: str, width: int) -> list[list[str]]:
    """The record's lines that have the cells for a row, if its first and last do, or most."""
    lines = [cells_of_line(line, separator) for line in record.lines if line.strip()]
    rows = [row for row in lines if len(row) >= width]
    return rows if len(rows) > max(1, len(lines) / 2) or min(len(lines[0]), len(lines[-1])) >= width else []


def _numbers_line_up(rows: list[list[str]]) -> bool:
    return any(all(NUMBER.fullmatch(cell.strip()) for cell in column) for column in zip(*rows, strict=False))
