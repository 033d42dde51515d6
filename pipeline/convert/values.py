"""Decides each text column's type from all of its values, and converts them. It asks where it would have to guess."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.convert import dates
from pipeline.errors import DataError

# Null in a column of numbers, booleans or dates. Among other text they are text: NA is also Namibia.
MISSING = [
    "na",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    "nil",
    "?",
    "-",
    "--",
    ".",
    "#n/a",
    "<na>",
    "\\n",
    "missing",
    "\N{EN DASH}",
    "\N{EM DASH}",
]
UNITS = "$€£¥₹%"
_GAPS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_LONG = rf"^[-+]?(\d[.,{_GAPS}]?){{16}}"


def _number_pattern(mark: str) -> str:
    other = "," if mark == "." else "."
    grouped = (
        rf"[1-9]\d{{0,2}}([{other}{_GAPS}]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
        if mark == "."
        else rf"[1-9]\d{{0,2}}([{other}{_GAPS}]\d{{3}})+"
    )
    return rf"^[-+]?(((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"


def _any(mask: Any) -> bool:
    return bool(pc.any(mask).as_py())


def _first(values: Any, mask: Any, first_row: int) -> tuple[int, str] | None:
    at = pc.index(mask.fill_null(False), True).as_py()
    return None if at < 0 else (first_row + at, values[at].as_py())


def _without_missing(values: Any) -> Any:
    return pc.if_else(pc.is_in(pc.utf8_lower(values), pa.array(MISSING)), None, values)


def _bare(values: Any) -> Any:
    """Without a currency or percent sign, and with every way of writing a minus as a minus."""
    if not _any(pc.match_substring_regex(values, f"[{UNITS}(\N{MINUS SIGN}]|-$")):
        return values
    values = pc.replace_substring_regex(values, f"[{_GAPS}]?[{UNITS}][{_GAPS}]?", "")
    values = pc.replace_substring(values, "\N{MINUS SIGN}", "-")
    return pc.replace_substring_regex(values, r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")


@dataclass
class Profile:
    name: str
    as_text: bool = False
    filled: int = 0
    values: int = 0  # that are not a mark for a missing one
    booleans: int = 0
    date_forms: list[str] = field(default_factory=lambda: dates.FORMATS)
    numbers: int = 0
    whole: bool = True
    padded: bool = False  # as codes are: 007
    leading_zero: bool = False
    units: set[str] = field(default_factory=set)
    only: dict[str, tuple[int, str]] = field(default_factory=dict)  # a value that needs this decimal mark
    either: tuple[int, str] | None = None  # a value whose meaning depends on the mark
    stray: tuple[int, str] | None = None
    with_offset: int = 0  # of the times
    code: tuple[int, str] | None = None  # 12E3
    signed_exponent: bool = False  # 1e-3, as no code is written
    # By the decimal mark that is assumed:
    written: set[str] = field(default_factory=set)
    fractions: set[str] = field(default_factory=set)
    long: set[str] = field(default_factory=set)  # a value has too many digits for a float
    huge: set[str] = field(default_factory=set)  # and too many for an integer
    rounded: dict[str, tuple[int, str]] = field(default_factory=dict)  # a value whose whole part a float would change

    def see(self, values: Any, first_row: int) -> None:
        self.filled += len(values) - values.null_count
        if self.as_text:
            return
        raw = _without_missing(values)
        self.values += (count := len(raw) - raw.null_count)
        bare = _bare(raw)
        point = pc.match_substring_regex(bare, _number_pattern("."))
        marked = pc.match_substring_regex(bare, "[.,]")
        comma = pc.match_substring_regex(bare, _number_pattern(",")) if _any(marked) else point
        number = pc.or_(point, comma)
        self.numbers += (numbers := pc.sum(number).as_py() or 0)
        self.date_forms = [] if numbers else dates.fitting(raw, self.date_forms)
        if self.date_forms:
            self.with_offset += pc.sum(pc.match_substring_regex(raw, dates.OFFSET)).as_py() or 0
        if numbers < count:
            self.booleans += pc.sum(pc.is_in(pc.utf8_lower(raw), pa.array(["true", "false"]))).as_py()
            self.stray = self.stray or _first(values, pc.invert(number), first_row)
        for mark, mask in ((".", pc.and_not(point, comma)), (",", pc.and_not(comma, point))):
            if mark not in self.only and (found := _first(values, mask, first_row)):
                self.only[mark] = found
        self.either = self.either or _first(values, pc.and_(marked, pc.and_(point, comma)), first_row)
        self.whole = self.whole and not _any(pc.match_substring_regex(bare, "[eEiI]"))
        self.padded = self.padded or _any(pc.match_substring_regex(bare, r"^(0\d+|\d{19,})$"))
        if numbers:
            self._see_digits(values, bare, first_row)
        if bare is not raw:
            self.units |= set(pc.unique(pc.replace_substring_regex(raw.filter(number), f"[^{UNITS}]", "")).to_pylist())
        elif numbers:
            self.units.add("")

    def _see_digits(self, values: Any, bare: Any, first_row: int) -> None:
        """What would be lost, or misread, if these values became floats."""
        self.leading_zero = self.leading_zero or _any(pc.match_substring_regex(bare, r"^0\d+([.,]\d*)?$"))
        if not self.whole:
            self.code = self.code or _first(values, pc.match_substring_regex(bare, r"^\d+[eE]\d+$"), first_row)
            self.signed_exponent = self.signed_exponent or _any(pc.match_substring_regex(bare, "[eE][-+]"))
        any_long = _any(pc.match_substring_regex(bare, _LONG))
        for mark, other in (".,", ",."):
            if mark not in self.written and _any(pc.match_substring(bare, mark)):
                self.written.add(mark)
            if mark not in self.fractions and _any(pc.match_substring_regex(bare, rf"[{mark}]\d*[1-9]")):
                self.fractions.add(mark)
            if not any_long:
                continue
            digit = rf"(\d[{other}{_GAPS}]?)"
            # Once one value is known to be rounded, only those that may be beyond the integers can tell more.
            digits = f"{digit}{{19}}" if mark in self.rounded else f"({digit}{{17}}|9[{other}{_GAPS}]?{digit}{{15}})"
            long = pc.match_substring_regex(bare, f"^[-+]?{digits}")
            for at in pc.indices_nonzero(long).to_pylist():
                self._see_long(bare[at].as_py(), mark, (first_row + at, values[at].as_py()))

    def _see_long(self, text: str, mark: str, example: tuple[int, str]) -> None:
        self.long.add(mark)
        whole = Decimal(re.sub(r"\D", "", re.split(f"[{mark}eE]", text)[0]))
        exact = whole == Decimal(float(whole))
        if not exact and whole != Decimal(str(float(whole))):  # nor is it how a float is printed
            self.rounded.setdefault(mark, example)
        largest = 2**63 if text.startswith("-") else 2**63 - 1
        if whole > largest:
            self.huge.add(mark)

    @property
    def numeric(self) -> bool:
        return (
            0 < self.values == self.numbers
            and not self.leading_zero
            and not (self.padded and not self.only and not self.either)
        )

    def arrow_type(self, source: str, mark: str) -> Any:
        where = f"{source}: column {self.name!r}"
        if self.numeric:
            if wrong := self.only.get("," if mark == "." else "."):
                raise DataError(
                    f"{where} has {wrong[1]!r} in data row {wrong[0]}, though the decimal mark is {mark!r}: "
                    f"correct it, or give --text {self.name}"
                )
            if len(self.units - {""}) > 1 or {"", "%"} <= self.units:
                raise DataError(f"{where} mixes the units {sorted(self.units)}: correct it, or give --text {self.name}")
            return self._number_type(where, mark)
        if self.stray and self.numbers >= 0.7 * self.values and not self.padded:
            row, text = self.stray
            raise DataError(
                f"{where} holds numbers, but has {text!r} in data row {row}: "
                f"correct it, or give --null {text!r} or --text {self.name}"
            )
        if self.values and self.values == self.booleans:
            return pa.bool_()
        if self.values and self.date_forms:
            if self.stray and dates.day_is_unclear(self.date_forms):
                raise DataError(f"{where} has dates such as {self.stray[1]!r}: give --day-first or --month-first")
            if 0 < self.with_offset < self.values:
                raise DataError(
                    f"{where} has times with and without an offset: give each its offset, or give --text {self.name}"
                )
            return pa.timestamp("us", "UTC" if self.with_offset else None)
        return pa.string() if self.values or self.as_text else pa.null()

    def _number_type(self, where: str, mark: str) -> Any:
        if self.whole and "%" not in self.units and mark not in self.fractions:
            if mark not in self.huge and (mark in self.long or mark not in self.written):
                return pa.int64()
            if mark in self.huge and (mark in self.rounded or mark not in self.written):
                return pa.string()
        if self.rounded.get(mark):
            row, text = self.rounded[mark]
            raise DataError(
                f"{where} has {text!r} in data row {row}, which would be rounded to go with the column's other "
                f"numbers: correct it, or give --text {self.name}"
            )
        if self.code and not (self.only or self.either or self.signed_exponent):
            row, text = self.code
            raise DataError(
                f"{where} has {text!r} in data row {row}: if it is a code, give --text {self.name}; "
                "if it is a number, write its exponent with a sign, as in 1E+3"
            )
        return pa.float64()

    def convert(self, values: Any, kind: Any, mark: str) -> Any:
        if kind == pa.string():
            return values
        if kind == pa.null():
            return pa.nulls(len(values))
        values = _without_missing(values)
        if not self.numeric:
            return (pc.utf8_lower(values) if kind == pa.bool_() else dates.parse(values, self.date_forms[0])).cast(kind)
        values = pc.replace_substring_regex(_bare(values), rf"^\+|[{',' if mark == '.' else '.'}{_GAPS}]", "")
        values = pc.replace_substring(values, ",", ".") if mark == "," else values
        if kind == pa.int64() and (self.only or self.either):
            values = pc.replace_substring_regex(values, r"\.0*$", "")
            values = pc.replace_substring_regex(values, "^-?$", "0")
        return pc.divide(values.cast(kind), 100.0) if "%" in self.units else values.cast(kind)


def decimal_marks(source: str, profiles: list[Profile], separator: str, given: str | None) -> list[str]:
    """Each column's decimal mark: the one given, else the one that its own values show, else the file's."""
    if given:
        return [given] * len(profiles)
    usual = "," if separator == ";" else "."
    shown = {mark for profile in profiles if profile.numeric for mark in profile.only}
    marks = []
    for profile in profiles:
        doubtful = None
        if len(profile.only) > 1:
            doubtful = profile.only[","]
        elif profile.either and not profile.only:
            plain_point = usual == "." and not shown and "." in profile.either[1]
            if shown != {usual} and not plain_point:
                doubtful = profile.either
        if doubtful and profile.numeric:
            row, text = doubtful
            raise DataError(
                f"{source}: column {profile.name!r} has {text!r} in data row {row}, and the file does not "
                "show one decimal mark: give --decimal . or --decimal ,"
            )
        marks.append(next(iter(profile.only), usual))
    return marks
