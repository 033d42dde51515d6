"""How a column writes its numbers: the decimal mark, the units, and whether a float would keep their digits."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.convert.cells import Cell, any_match, count, first_cell
from pipeline.errors import DataError

UNITS = "$€£¥₹%"
_GAPS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_OTHER = {".": ",", ",": "."}  # the mark that is not the decimal one may group thousands


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER[mark]}{_GAPS}]\d{{3}})+"
    if mark == ".":
        grouped += r"|[1-9]\d?(,\d\d)+,\d{3}"  # as in India: 12,34,567
    return rf"^[-+]?(((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"


def _bare(values: Any) -> Any:
    """Removes currency and percent signs, and turns every way of writing a minus into a minus."""
    if not any_match(values, f"[{UNITS}(\N{MINUS SIGN}]|-$"):
        return values
    values = pc.replace_substring_regex(values, f"[{_GAPS}]?[{UNITS}][{_GAPS}]?", "")
    values = pc.replace_substring(values, "\N{MINUS SIGN}", "-")
    return pc.replace_substring_regex(values, r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")


@dataclass
class Reading:
    """What a column's numbers are, if `mark` is their decimal mark."""

    mark: str
    needed_by: Cell | None = None  # a value that is a number with this mark only
    marked: bool = False  # 12.0
    fractional: bool = False  # 12.5
    long: bool = False  # a whole part has more digits than a float is sure to hold
    beyond_integers: bool = False
    rounded: Cell | None = None  # a value whose whole part a float would change

    def see(self, values: Any, bare: Any, first_row: int) -> None:
        self.marked = self.marked or any_match(bare, f"[{self.mark}]")
        self.fractional = self.fractional or (self.marked and any_match(bare, rf"[{self.mark}]\d*[1-9]"))
        gap = f"[{_OTHER[self.mark]}{_GAPS}]?"
        # Floats are exact up to 9.007e15. Once one is rounded, only the end of the integers, at 9.2e18, is news.
        digits = rf"(\d{gap}){{19}}" if self.rounded else rf"((\d{gap}){{17}}|9{gap}(\d{gap}){{15}})"
        places = pc.indices_nonzero(pc.match_substring_regex(bare, f"^[-+]?{digits}"))
        for at, text in zip(places.to_pylist(), bare.take(places).to_pylist(), strict=True):
            whole = Decimal(re.sub(r"[^-\d]", "", re.split(f"[{self.mark}eE]", text)[0]))
            self.long = True
            self.beyond_integers = self.beyond_integers or not -(2**63) <= whole < 2**63
            # A float may be written in full, or in the shortest form that gives it back.
            if not self.rounded and whole not in (Decimal(float(whole)), Decimal(str(float(whole)))):
                self.rounded = Cell(first_row + at, values[at].as_py())
            if self.rounded and self.beyond_integers:
                break


@dataclass
class Numbers:
    """What has been seen of the numbers in one column."""

    count: int = 0
    readings: dict[str, Reading] = field(default_factory=lambda: {mark: Reading(mark) for mark in ".,"})
    two_way: Cell | None = None  # a number with either decimal mark, but not the same one: 1,234
    units: set[str] = field(default_factory=set)  # with "" for a number that has none
    leading_zero: bool = False  # 007
    very_long: bool = False  # 19 digits, and nothing else
    letters: bool = False  # an exponent, or inf
    signed_exponent: bool = False  # 1e-3, as no code is written
    exponent_or_code: Cell | None = None  # 12E3

    def see(self, values: Any, first_row: int) -> Any:
        """Takes in a batch of the column, and gives the mask of its numbers."""
        bare = _bare(values)
        marked = pc.match_substring_regex(bare, "[.,]")
        point = pc.match_substring_regex(bare, _number_pattern("."))
        comma = pc.match_substring_regex(bare, _number_pattern(",")) if count(marked) else point
        is_number = pc.or_(point, comma)
        if not count(is_number):
            return is_number
        self.count += count(is_number)
        numbers = pc.if_else(is_number, bare, None)
        for mark, only_so in ((".", pc.and_not(point, comma)), (",", pc.and_not(comma, point))):
            reading = self.readings[mark]
            reading.needed_by = reading.needed_by or first_cell(values, only_so, first_row)
            reading.see(values, numbers, first_row)
        self.two_way = self.two_way or first_cell(values, pc.and_(marked, pc.and_(point, comma)), first_row)
        if bare is values:
            self.units.add("")
        else:
            units = pc.replace_substring_regex(values.filter(is_number), f"[^{UNITS}]", "")
            self.units.update(pc.unique(units).to_pylist())
        self.leading_zero = self.leading_zero or any_match(bare, r"^0\d+([.,]\d*)?$")
        self.very_long = self.very_long or any_match(bare, r"^\d{19,}$")
        self.letters = self.letters or any_match(bare, "[eEiI]")
        if self.letters:
            self.signed_exponent = self.signed_exponent or any_match(bare, "[eE][-+]")
            like_code = pc.match_substring_regex(bare, r"^\d+[eE]\d+$")
            self.exponent_or_code = self.exponent_or_code or first_cell(values, like_code, first_row)
        return is_number

    @property
    def shown_marks(self) -> set[str]:
        return {mark for mark, reading in self.readings.items() if reading.needed_by}

    @property
    def marked(self) -> bool:
        return bool(self.shown_marks or self.two_way)

    @property
    def are_codes(self) -> bool:
        return self.leading_zero or (self.very_long and not self.marked)

    def arrow_type(self, where: str, name: str, mark: str) -> Any:
        """The type that keeps every value. It stops if there is none."""
        fix = f"correct it, or give --text {name}"
        if wrong := self.readings[_OTHER[mark]].needed_by:
            raise DataError(f"{where} has {wrong}, though the decimal mark is {mark!r}: {fix}")
        if len(self.units - {""}) > 1 or {"", "%"} <= self.units:
            raise DataError(f"{where} mixes the units {sorted(self.units)}: {fix}")
        reading = self.readings[mark]
        if not (self.letters or reading.fractional or "%" in self.units):
            # Whole numbers with a mark are floats, unless they are ids: a column with gaps writes those as 12.0.
            if not reading.beyond_integers and (reading.long or not reading.marked):
                return pa.int64()
            if reading.beyond_integers and (reading.rounded or not reading.marked):
                return pa.string()
        if reading.rounded:
            raise DataError(f"{where} has {reading.rounded}, which would be rounded to go with the others: {fix}")
        if self.exponent_or_code and not (self.marked or self.signed_exponent):
            raise DataError(
                f"{where} has {self.exponent_or_code}: if it is a code, give --text {name}; "
                "if it is a number, write its exponent with a sign, as in 1E+3"
            )
        return pa.float64()

    def parse(self, values: Any, kind: Any, mark: str) -> Any:
        values = pc.replace_substring_regex(_bare(values), rf"^\+|[{_OTHER[mark]}{_GAPS}]", "")
        if mark == ",":
            values = pc.replace_substring(values, ",", ".")
        if kind == pa.int64() and self.readings[mark].marked:
            values = pc.replace_substring_regex(values, r"\.0*$", "")
            values = pc.replace_substring_regex(values, "^-?$", "0")  # was .0
        return pc.divide(values.cast(kind), 100.0) if "%" in self.units else values.cast(kind)
