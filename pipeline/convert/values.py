"""Decides each text column's type from all of its values, and converts them. It stops where it would have to guess."""

import re
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.convert import dates
from pipeline.convert.cells import Cell, count, first_cell
from pipeline.convert.numerals import Numbers
from pipeline.data.types import MISSING
from pipeline.data.written import Pairs
from pipeline.errors import DataError
from svm_core.stored.categories import NUMBER

MOST_TEXTS = 256  # in a column whose texts are recorded: well over the 100 categories that a model keeps by default


def _without_missing(values: Any) -> Any:
    return pc.if_else(pc.is_in(pc.utf8_lower(values), pa.array(MISSING)), None, values)


@dataclass
class Profile:
    """What has been seen of one column."""

    name: str
    as_text: bool
    date_forms: list[str]  # those that fit every value so far
    filled: int = 0
    values: int = 0  # that are not a mark for a missing one
    booleans: int = 0
    with_offset: int = 0  # of the times
    numbers: Numbers = field(default_factory=Numbers)
    first_word: Cell | None = None  # the first value that is not a number
    texts: set[str | None] = field(default_factory=set)  # all that it has, until they are over MOST_TEXTS

    def see(self, values: Any, first_row: int) -> None:
        self.filled += len(values) - values.null_count
        if self.as_text:
            return
        if len(self.texts) <= MOST_TEXTS:
            self.texts.update(pc.unique(values)[: MOST_TEXTS + 1].to_pylist())
        values = _without_missing(values)
        self.values += len(values) - values.null_count
        is_word = pc.invert(self.numbers.see(values, first_row))
        self.date_forms = [] if self.numbers.count else dates.fitting(values, self.date_forms)
        if self.date_forms:
            self.with_offset += count(pc.match_substring_regex(values, dates.OFFSET))
        if count(is_word):
            self.booleans += count(pc.is_in(pc.utf8_lower(values), pa.array(["true", "false"])))
            self.first_word = self.first_word or first_cell(values, is_word, first_row)

    @property
    def numeric(self) -> bool:
        return 0 < self.values == self.numbers.count and not self.numbers.are_codes

    @property
    def mostly_numbers(self) -> bool:
        return self.numbers.count >= 0.7 * self.values

    @property
    def has_codes(self) -> bool:
        return self.numbers.leading_zero or self.numbers.very_long

    def arrow_type(self, source: str, mark: str) -> Any:
        where = f"{source}: column {self.name!r}"
        if self.numeric:
            return self.numbers.arrow_type(where, self.name, mark)
        if self.first_word is None:
            return pa.string() if self.values or self.as_text else pa.null()
        if self.mostly_numbers and not self.has_codes:
            raise DataError(
                f"{where} holds numbers, but has {self.first_word}: "
                f"correct it, or give --null {self.first_word.text!r} or --text {self.name}"
            )
        if self.booleans == self.values:
            return pa.bool_()
        if not self.date_forms:
            return pa.string()
        if dates.day_is_unclear(self.date_forms):
            raise DataError(f"{where} has dates such as {self.first_word.text!r}: give --day-first or --month-first")
        if 0 < self.with_offset < self.values:
            raise DataError(
                f"{where} has times with and without an offset: give each its offset, or give --text {self.name}"
            )
        return pa.timestamp("us", "UTC" if self.with_offset else None)

    def written(self, kind: Any, mark: str) -> Pairs:
        """Each value with its text, for a column of few values of which some do not show how they were written."""
        if len(self.texts) > MOST_TEXTS or kind == pa.string() or pa.types.is_timestamp(kind):
            return []
        texts = sorted(self.texts, key=lambda text: text or "")
        pairs = list(zip(self.convert(pa.array(texts, pa.string()), kind, mark).to_pylist(), texts, strict=True))
        return [] if all(_is_plain(*pair) for pair in pairs) else pairs

    def convert(self, values: Any, kind: Any, mark: str) -> Any:
        if kind == pa.string():
            return values
        if kind == pa.null():
            return pa.nulls(len(values))
        values = _without_missing(values)
        if self.numeric:
            return self.numbers.parse(values, kind, mark)
        if kind == pa.bool_():
            return pc.utf8_lower(values).cast(kind)
        return dates.parse(values, self.date_forms[0]).cast(kind)


def _is_plain(value: Any, text: str | None) -> bool:
    """Whether a model finds the category of this text from the value alone."""
    if text is None or isinstance(value, bool):
        return True
    return value is not None and bool(re.fullmatch(NUMBER, text)) and float(text) == float(value)


def decimal_marks(source: str, profiles: list[Profile], separator: str) -> list[str]:
    """Each column's decimal mark: the one that its own values show, else the usual one for the separator."""
    usual = "," if separator == ";" else "."
    numeric = [profile for profile in profiles if profile.numeric]
    shown = {mark for profile in numeric for mark in profile.numbers.shown_marks}
    for profile in numeric:
        if doubtful := _doubtful_number(profile.numbers, usual, shown):
            raise DataError(
                f"{source}: column {profile.name!r} has {doubtful}, and the file does not "
                "show one decimal mark: give --decimal . or --decimal ,"
            )
    return [min(profile.numbers.shown_marks, default=usual) for profile in profiles]


def _doubtful_number(numbers: Numbers, usual: str, shown: set[str]) -> Cell | None:
    """A value whose decimal mark neither its column nor the file settles. `shown` are the marks in the file."""
    if len(numbers.shown_marks) == 2:
        return numbers.readings[","].needed_by
    if numbers.shown_marks or numbers.two_way is None or shown == {usual}:
        return None
    plain_point = usual == "." and not shown and "." in numbers.two_way.text
    return None if plain_point else numbers.two_way
