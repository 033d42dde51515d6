"""Lines to rows of cells. `csv` reads them, and this checks what it made of the quotes, since it forgives too much."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from statistics import multimode
from typing import NamedTuple


class Record(NamedTuple):
    start: int  # the number of its first line
    lines: list[str]
    cells: list[str]
    stray: bool = False  # a quote opens a cell and does not close it, so it was kept as a letter

    @property
    def end(self) -> int:
        return self.start + len(self.lines) - 1


def _quoted(separator: str) -> str:
    return rf'"((?:[^"]++|"")*+)"(?:(?!{re.escape(separator)})[\s\x1a])*+'


def cells_of_line(line: str, separator: str) -> list[str]:
    """Splits one line by itself. Quotes count only where they enclose a whole cell."""
    mark = re.escape(separator)
    found = re.findall(rf"{mark} *+(?:{_quoted(separator)}(?={mark}|\Z)|([^{mark}]*))", separator + line.rstrip("\n"))
    return [quoted.replace('""', '"') or plain for quoted, plain in found]


def records(lines: Iterable[str], separator: str, start: int = 1) -> Iterator[Record]:
    """Groups lines into records. Every line is in one, and a stray quote takes no other line with it."""
    csv.field_size_limit(1 << 30)
    mark = re.escape(separator)
    cell = rf' *+(?:{_quoted(separator)}|(?!")[^{mark}]*+)'
    well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*").fullmatch
    rest = iter(lines)
    again: deque[str] = deque()  # lines that a stray quote took
    taken: list[str] = []  # the lines of the record that is being read

    def feed() -> Iterator[str]:
        while True:
            line = again.popleft() if again else next(rest, "")
            if not line:
                return
            taken.append(line)
            yield line

    while True:
        for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True):
            if '"' in taken[0] and not well_quoted("".join(taken)):
                break
            yield Record(start, taken, cells)
            start, taken = start + len(taken), []
        else:
            return
        yield Record(start, taken[:1], cells_of_line(taken[0], separator), stray=True)
        again.extendleft(reversed(taken[1:]))
        start, taken = start + 1, []


def filled_records(lines: list[str], separator: str, start: int = 1) -> list[Record]:
    """The records that are not blank, with their cells trimmed."""
    trimmed = [each._replace(cells=[cell.strip() for cell in each.cells]) for each in records(lines, separator, start)]
    return [record for record in trimmed if any(record.cells)]


def usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells."""
    return max(multimode(map(len, rows)), default=0)
