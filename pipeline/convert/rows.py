"""A table's rows of data, each as wide as its header. A line that is not plainly one of them stops it."""

from collections.abc import Collection, Iterator
from itertools import islice

from pipeline.convert.dialect import Dialect
from pipeline.convert.header import NUMBER
from pipeline.convert.records import Record, cells_of_line, records
from pipeline.convert.source import Source
from pipeline.data.types import MISSING
from pipeline.errors import DataError
from svm_core.stored.columns import plain_name


def read_rows(source: Source, dialect: Dialect, as_text: Collection[str]) -> Iterator[list[str]]:
    """Gives each row's cells. A column in `as_text` may have cells of several lines, whatever those look like."""
    width = len(dialect.names)
    named = max((at + 1 for at, name in enumerate(dialect.names) if name), default=width)

    def at(record: Record, text: str) -> str:
        return f"{source.place}, line {record.start}: {text}"

    with source.lines() as text:
        for record in records(islice(text, dialect.skip, None), dialect.separator, dialect.skip + 1):
            row = record.cells
            if record.stray and not _quote_is_text(record, dialect):
                raise DataError(at(record, "a quote is opened and never closed at the end of a cell: correct it"))
            if "\0" in "".join(record.lines):
                raise DataError(at(record, "there are NUL bytes, so the file is damaged"))
            if len(row) != width:
                if not any(cell.strip(" \t\x1a") for cell in row):
                    continue
                if len(row) < named or any(cell.strip() for cell in row[width:]):
                    shown = dialect.separator.join(row)[:80]
                    raise DataError(at(record, f"{len(row)} cell(s) where the header has {named}: {shown!r}"))
                row = (row + [""] * width)[:width]
            if len(record.lines) > 1 and _may_be_rows(record, dialect.separator, named):
                columns = [name for name, cell in zip(dialect.names, row, strict=True) if "\n" in cell]
                if not any(plain_name(name) in as_text for name in columns):
                    doubt = f"a quote makes one cell of the lines up to {record.end}, which look like rows"
                    fix = f"remove the quote, or give --text {columns[0]} if they are one cell"
                    raise DataError(at(record, f"{doubt}: {fix}"))
            yield row


def _quote_is_text(record: Record, dialect: Dialect) -> bool:
    """Whether a stray quote is only a letter. One that is left open is so only among tabs, which often go unquoted."""
    if len(record.cells) != len(dialect.names):
        return False
    left_open = any(cell.startswith('"') and cell.count('"') % 2 for cell in record.cells)
    return not left_open or (dialect.separator == "\t" and record.lines[0].endswith("\n"))


def _may_be_rows(record: Record, separator: str, width: int) -> bool:
    """Whether a record of several lines could as well be several rows, between two stray quotes."""
    lines = [cells_of_line(line, separator) for line in record.lines if line.strip()]
    rows = [row for row in lines if len(row) >= width]
    ends_are_rows = min(len(lines[0]), len(lines[-1])) >= width
    if len(rows) < 2 or (not ends_are_rows and len(rows) <= len(lines) / 2):
        return False
    # They are no rows if that would put words into a column of numbers.
    numeric = [at for at, cell in enumerate(record.cells[:width]) if NUMBER.fullmatch(cell.strip())]
    cells = [row[at].strip().lower() for row in rows for at in numeric]
    return all(not cell or cell in MISSING or NUMBER.fullmatch(cell) for cell in cells)
