"""Random tables in random dialects come back as they were. Damaged, they give the right table or a stop."""

import csv
import gzip
import io
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pipeline.commands.convert import convert
from pipeline.convert.records import records
from pipeline.errors import DataError

WORDS = st.sampled_from(["oak", "elm", "Köln", "New York"])
PROSE = st.text("xyzé ,;|\t\n\"'#", max_size=8).map(lambda text: f"w{text}w")
VALUES = {
    "whole": st.integers(-(10**18) + 1, 10**18 - 1),
    "real": st.integers(-(10**6), 10**6).map(lambda cents: cents / 100),
    "flag": st.booleans(),
    "day": st.dates(date(1950, 1, 1), date(2050, 1, 1)).map(lambda day: datetime.combine(day, time())),
    "word": WORDS,
    "prose": PROSE,
}
OPTIONS = dict.fromkeys(["form", "encoding", "separator", "decimal", "skip_rows", "header", "day_first"])
OPTIONS |= {"nulls": (), "text_columns": (), "keep_names": False, "zero_based": False}


@dataclass
class Table:
    names: list
    rows: list
    separator: str
    decimal: str
    quoting: int
    ending: str
    encoding: str
    packed: bool

    def spell(self, value):
        if isinstance(value, float):
            return f"{value:.2f}".replace(".", self.decimal)
        return "" if value is None else str(value.date() if isinstance(value, datetime) else value)

    def line(self, row):
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator, quoting=self.quoting).writerow(map(self.spell, row))
        return text.getvalue().removesuffix("\r\n") + "\n"

    def lines(self):
        return [self.line(row) for row in [self.names, *self.rows]]

    def saved(self, lines):
        content = "".join(lines).replace("\n", self.ending).encode(self.encoding)
        return gzip.compress(content, mtime=0) if self.packed else content


@st.composite
def tables(draw, kinds=tuple(VALUES), least=1):
    chosen = draw(st.lists(st.sampled_from(kinds), min_size=2, max_size=5))
    cells = [VALUES[chosen[0]], *(VALUES[kind] | VALUES[kind] | st.none() for kind in chosen[1:])]
    return Table(
        names=[f"{kind}_{letter}" for kind, letter in zip(chosen, "abcde", strict=False)],
        rows=draw(st.lists(st.tuples(*cells).map(list), min_size=least, max_size=8)),
        separator=draw(st.sampled_from(",;\t|")),
        decimal=draw(st.sampled_from(".,")),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        ending=draw(st.sampled_from(["\n", "\r\n", "\r"])),
        encoding=draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])),
        packed=draw(st.booleans()),
    )


def converted(content, **options):
    """The names and the rows."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in"), Path(folder, "out.parquet")
        source.write_bytes(content)
        convert(str(source), str(target), **OPTIONS | options)
        found = pq.read_table(target)
        return found.column_names, [list(row.values()) for row in found.to_pylist()]


def answered(table, content, header=True):
    """As `converted`, but after a stop it gives the option that the message names, truthfully."""
    texts = [name for name in table.names if name.startswith(("word", "prose"))]
    answers = {
        "--header": {"header": header},
        "--text": {"text_columns": texts},
        "--separator": {"separator": table.separator},
    }
    options = {}
    while True:
        try:
            return converted(content, **options)
        except DataError as error:
            named = [option for option in answers if option in str(error)]
            if not named:
                raise
            options |= answers.pop(named[0])


@settings(max_examples=100)
@given(tables())
def test_a_table_comes_back(table):
    assert answered(table, table.saved(table.lines())) == (table.names, table.rows)


@given(tables(("whole", "real", "flag", "day")))
def test_a_table_without_text_needs_no_option(table):
    assert converted(table.saved(table.lines())) == (table.names, table.rows)


@given(tables(), st.data())
def test_titles_blank_rows_and_repeated_headers_change_nothing(table, data):
    lines = table.lines()
    for extra in data.draw(st.lists(st.sampled_from(["\n", table.line([None] * len(table.names)), lines[0]]))):
        lines.insert(data.draw(st.integers(1, len(lines))), extra)
    assert answered(table, table.saved(["Report\n", "\n", *lines])) == (table.names, table.rows)


@settings(max_examples=100)
@given(tables(least=2))
def test_a_missing_header_costs_no_row(table):
    with suppress(DataError):
        assert answered(table, table.saved(table.lines()[1:]), header=False)[1] == table.rows


@settings(max_examples=100)
@given(tables(("whole", "word"), least=3), st.data())
def test_stray_quotes_swallow_no_row(table, data):
    cells = [list(map(table.spell, row)) for row in table.rows]
    places = [(at, on) for at, row in enumerate(table.rows) for on, cell in enumerate(row) if isinstance(cell, str)]
    assume(places)
    for at, on in data.draw(st.lists(st.sampled_from(places), min_size=1, max_size=3, unique=True)):
        cells[at][on] = table.rows[at][on] = data.draw(st.sampled_from(['"{}', '{}"', '{}" x'])).format(cells[at][on])
    content = table.saved(table.separator.join(row) + "\n" for row in [table.names, *cells])
    with suppress(DataError):
        assert converted(content, header=True) == (table.names, table.rows)


@pytest.mark.parametrize("change", [lambda row: row[:-1], lambda row: [*row, "oak"]], ids=["short", "long"])
@given(table=tables(least=3), data=st.data())
def test_a_row_of_another_width_stops_it(change, table, data):
    lines, at = table.lines(), data.draw(st.integers(0, len(table.rows) - 1))
    lines[at + 1] = table.line(change(table.rows[at]))
    number = "".join(lines[: at + 1]).count("\n") + 1
    with pytest.raises(DataError, match=f"line {number}:"):
        answered(table, table.saved(lines))


@given(tables(), st.data())
def test_a_cut_archive_stops_it(table, data):
    table.packed = True
    content = table.saved(table.lines())
    with pytest.raises(DataError, match="incomplete"):
        converted(content[: data.draw(st.integers(2, len(content) - 1))])


@settings(max_examples=200)
@given(st.text('a ,"\n', max_size=30))
def test_every_line_is_in_one_record(text):
    lines = text.splitlines(keepends=True)
    found = list(records(lines, ","))
    assert [line for record in found for line in record.lines] == lines
    assert all(lines[record.start - 1] == record.lines[0] for record in found)
    assert sum(cell.count("a") for record in found for cell in record.cells) == text.count("a")
