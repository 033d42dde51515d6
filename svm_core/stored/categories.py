"""The one rule by which a value is matched to a category that training saw, whatever its padding, spelling or type."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence, Sized
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from .columns import ColumnError, category_name

# Python's whitespace, which ends at U+3000, and the zero-width space and byte order mark.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff"
EXACT_IN_FLOAT = 2**53  # from here on, several whole numbers round to one float
# Text that is a number. 12E3 is left out, with neither a point nor a sign in it: that is more often a code.
NUMBER = r"[+-]?(?:[0-9]+(?:[eE][+-][0-9]{1,2})?|(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)"
_NUMBER, _NUMBER_OR_CODE = re.compile(NUMBER), re.compile(rf"{NUMBER}|[+-]?[0-9]+[eE][0-9]{{1,2}}")
_WHOLE = re.compile(r"[+-]?[0-9]+")
_FORMATTED = re.compile(r"[-+(\u2212$€£¥₹%\s]*[.,]?[0-9][0-9.,'\u2019\s]*[-)$€£¥₹%\s]*")  # 7%, $1,200, (3), 1,5
_BOOLEANS = {"false": 0, "true": 1}
LIKE_BOOLEANS = frozenset({"yes", "no", "y", "n", "t", "f", "on", "off"})  # to R or to YAML
_WIDENED_DIGITS = 8  # float32 holds seven digits, so more may be the noise of widening it


def unpadded(text: str) -> str:
    return text.strip(PADDING)


class Vocabulary:
    """A column's categories. `match` tries a text's exact spelling, then that without its padding, then its meaning as
    a number or a boolean. A value that fits several categories is refused. One that fits none is new, unless it is a
    number or a boolean and no category is one."""

    def __init__(self, column: str, categories: Sequence[str]) -> None:
        self.column, self.categories = column, categories
        self._exact = frozenset(categories)

    def match(self, value: Any) -> str:
        """The value's category, or its own name if it is new. Raises ColumnError if that is not certain."""
        if isinstance(value, str | bytes):
            name = value if type(value) is str else category_name(value)
            return name if name in self._exact or not self._exact else self._one(name, self._of_text(name))
        name = _name(value)
        if not self._exact:
            return name
        if isinstance(value, bool | np.bool_):
            found = self._of_boolean(name)
            if not found and not self._by_boolean and not self._is_zero_or_one:
                raise self._not_as_trained(name)
            return self._one(name, found)
        if isinstance(value, int | float | Decimal | np.integer | np.floating):
            found = self._of_number(value, name)
            if not found and not self._by_number_or_code:
                raise self._not_as_trained(name)
            return self._one(name, found)
        return self._one(name, self._by_text.get(name, []))

    def of_written_number(self, number: Decimal) -> list[str]:
        """The categories that a number in text may be, if none is spelt as it is."""
        if found := self._by_number.get(number) or self._by_short_number.get(_shortened(number)):
            return found
        if not self._by_number and number in self._by_formatted_number:
            raise self._not_as_formatted(str(number), self._by_formatted_number[number])
        return self._as_boolean(number)

    @property
    def numbers(self) -> set[Decimal]:
        """The numbers that `of_written_number` may know, for a program that needs the rule as a table."""
        plain = {*self._by_number, *self._by_short_number}
        with np.errstate(over="ignore"):
            widened = {Decimal(repr(float(kind(each)))) for each in plain for kind in (np.float16, np.float32)}
        return {
            each for each in (*plain, *widened, *self._by_formatted_number, *map(Decimal, "01")) if each.is_finite()
        }

    def _of_text(self, text: str) -> list[str]:
        bare = unpadded(text)
        if bare in self._by_text:
            return [bare] if bare in self._exact else self._by_text[bare]
        if bare.lower() in _BOOLEANS:
            return self._of_boolean(bare.lower())
        if bare.lower() in LIKE_BOOLEANS and not self._like_booleans and self._are_most(self._by_boolean):
            raise self._not_as_trained(repr(bare))
        if not _NUMBER.fullmatch(bare):
            return []
        if _is_printed_float(bare):
            self._refuse_rounded_code(float(bare))
        return self.of_written_number(Decimal(bare))

    def _of_boolean(self, name: str) -> list[str]:
        if self._is_zero_or_one and not self._by_boolean:
            return self._by_number.get(Decimal(_BOOLEANS[name]), [])
        self._refuse_among_yes_and_no(name)
        return self._by_boolean.get(_BOOLEANS[name], [])

    def _as_boolean(self, number: Decimal) -> list[str]:
        """0 and 1 are false and true, in a column that has no numbers."""
        if self._by_number or number not in (0, 1):
            return []
        self._refuse_among_yes_and_no(str(number))
        return self._by_boolean.get(number, [])

    def _refuse_among_yes_and_no(self, name: str) -> None:
        """There true, false, 1 and 0 are no new categories even as text, which is all that CSV has."""
        if not self._by_boolean and self._are_most(self._like_booleans):
            raise self._not_as_trained(name)

    def _are_most(self, some: Sized) -> bool:
        """Whether these are at least half of the categories, as Y and N are not among the letters of the alphabet."""
        return 2 * len(some) >= len(self.categories)

    def _of_number(self, value: Any, name: str) -> list[str]:
        """A number has lost its spelling, so it fits every category that a reader could have turned into it."""
        number = Decimal(name)
        if not number.is_finite():
            return self._by_text.get(name, [])
        if isinstance(value, float | np.floating):
            self._refuse_rounded_code(value)
            found = self._by_float(type(value)).get(float(value))
        else:
            found = self._by_number_or_code.get(number)
        if formatted := self._by_formatted_number:
            if alike := formatted.get(number) or formatted.get(_shortened(number)):
                raise self._not_as_formatted(name, alike)
            if not self._by_number_or_code:
                raise self._not_as_formatted(name, next(iter(formatted.values())))
        return found or self.of_written_number(number)

    def _refuse_rounded_code(self, value: Any) -> None:
        size = abs(float(value))
        if size < 2**11:  # up to here even float16 has every whole number
            return
        for code in filter(_WHOLE.fullmatch, map(unpadded, self._by_float(type(value)).get(float(value), ()))):
            if size >= EXACT_IN_FLOAT or float(code) != float(value):
                raise ColumnError(
                    self.column,
                    f"has the float {value}, which has too few digits to tell the code {code} from its neighbours: "
                    "give long codes as strings, since one null turns a column of integers into floats",
                )

    def _one(self, name: str, found: list[str]) -> str:
        if len(found) > 1:
            raise self._refusal(repr(name), f"which could be any of {found}")
        return found[0] if found else name

    def _not_as_trained(self, name: str) -> ColumnError:
        return self._refusal(name, f"but was trained on text such as {list(self.categories[:3])!r:.200}")

    def _not_as_formatted(self, name: str, formatted: list[str]) -> ColumnError:
        return self._refusal(name, f"but was trained on text such as {formatted[0]!r}")

    def _refusal(self, name: str, doubt: str) -> ColumnError:
        return ColumnError(self.column, f"has the value {name}, {doubt}: give it as a string, spelt as in training")

    def _grouped(self, keys_of: Callable[[str], Iterable[Hashable]]) -> dict[Any, list[str]]:
        """The categories under each key that their text has, without its padding."""
        groups: dict[Any, list[str]] = {}
        for name in self.categories:
            for key in keys_of(unpadded(name)):
                groups.setdefault(key, []).append(name)
        return groups

    @cached_property
    def _by_text(self) -> dict[str, list[str]]:
        return self._grouped(lambda text: [text])

    @cached_property
    def _by_boolean(self) -> dict[Any, list[str]]:
        return self._grouped(lambda text: [_BOOLEANS[text.lower()]] if text.lower() in _BOOLEANS else [])

    @cached_property
    def _is_zero_or_one(self) -> bool:
        return bool(self._by_number) and self._by_number.keys() <= {0, 1}

    @cached_property
    def _like_booleans(self) -> list[str]:
        return [text for text in self._by_text if text.lower() in LIKE_BOOLEANS]

    @cached_property
    def _by_number(self) -> dict[Decimal, list[str]]:
        return self._grouped(lambda text: [Decimal(text)] if _NUMBER.fullmatch(text) else [])

    @cached_property
    def _by_short_number(self) -> dict[Decimal, list[str]]:
        return self._grouped(lambda text: [_shortened(Decimal(text))] if _NUMBER.fullmatch(text) else [])

    @cached_property
    def _by_number_or_code(self) -> dict[Decimal, list[str]]:
        return self._grouped(lambda text: [Decimal(text)] if _NUMBER_OR_CODE.fullmatch(text) else [])

    @cached_property
    def _by_formatted_number(self) -> dict[Decimal, list[str]]:
        return self._grouped(_formatted_values)

    def _by_float(self, kind: Any) -> dict[float, list[str]]:
        """The categories by the value that each rounds to in this type of float."""
        if kind not in self._floats:
            with np.errstate(over="ignore"):
                self._floats[kind] = self._grouped(
                    lambda text: [float(kind(float(text)))] if _NUMBER_OR_CODE.fullmatch(text) else []
                )
        return self._floats[kind]

    @cached_property
    def _floats(self) -> dict[type, dict[float, list[str]]]:
        return {}


def _name(value: Any) -> str:
    """A decimal keeps every digit but its trailing zeros. A narrow float is named as the float64 of its value."""
    if isinstance(value, Decimal):
        digits = format(value, "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return category_name(float(value) if isinstance(value, np.floating) else value)


def _is_printed_float(text: str) -> bool:
    """Whether a float may have been written as this number. None is written as 9007199254740993.0."""
    value = float(text)
    return "e" in text.lower() or ("." in text and Decimal(text) in (Decimal(value), Decimal(repr(value))))


def _shortened(number: Decimal) -> Decimal:
    """1.1 for 1.100000023841858, which is what the float32 1.1 becomes as a float64. Other numbers stay."""
    if len(number.as_tuple().digits) < _WIDENED_DIGITS or (value := float(number)).is_integer():
        return number
    if len(Decimal(repr(value)).as_tuple().digits) >= _WIDENED_DIGITS:  # without trailing zeros
        with np.errstate(over="ignore"):
            for narrow in (np.float16(value), np.float32(value)):
                if float(narrow) == value:
                    return Decimal(str(narrow))
    return number


def _formatted_values(text: str) -> set[Decimal]:
    """The numbers that a reader could make of text with a unit, a decimal comma or separators: 7% is 7 or 0.07."""
    if not _FORMATTED.fullmatch(text) or _NUMBER.fullmatch(text):
        return set()
    digits, sign = re.sub(r"[^0-9.,]", "", text), "-" if re.search(r"[-(\u2212]", text) else ""
    readings = [digits.replace(",", ""), digits.replace(".", "").replace(",", ".")][: 2 if "," in digits else 1]
    scales = ("", "e-2") if "%" in text else ("",)
    return {Decimal(sign + each + scale) for each in readings if _NUMBER.fullmatch(each) for scale in scales}
