"""One condition of `data.filters`, on a column of any type. Nulls behave as in pyarrow's filters."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from pipeline.data.columns import distinct, numbers
from pipeline.data.dataset import Dataset
from pipeline.data.times import instant_of, instants, zone_of
from pipeline.data.types import is_time, kind_of
from pipeline.errors import ConfigError
from svm_core.stored.columns import ColumnError, category_name
from svm_core.stored.matrices import Array
from svm_core.stored.timestamps import read_timestamp

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    value: Any  # text or None; a list of those for `in` and `not in`

    def holds(self, array: Any) -> Array:
        given = self.value if isinstance(self.value, list) else [self.value]
        texts = [text for text in given if text is not None]
        try:
            matches, null = self._matches(array, texts)
        except ValueError as error:
            problem = f"is {array.type}, and data.filters cannot compare it with {self.value!r:.100}: {error}"
            raise ColumnError(self.column, problem) from None
        matches = np.where(null, None in given, matches)
        if self.operator == "!=":
            return ~matches & ~null
        return ~matches if self.operator == "not in" else matches

    def _matches(self, array: Any, texts: list[str]) -> tuple[Array, Array]:
        """Which rows equal one of the values, or are in the order asked for; and which are null."""
        kind = array.type
        if kind_of(kind) == "category":
            codes, names = distinct(array)
            return np.append(self._match_text(list(map(category_name, names)), texts), False)[codes], codes < 0
        null = array.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        if is_time(kind):
            return self._compare(instants(array), [instant_of(text, zone_of(kind)) for text in texts]), null
        if types.is_boolean(kind):
            return self._compare(numbers(array), list(map(_truth, texts))), null
        if types.is_integer(kind):
            return self._match_integers(array.fill_null(0).to_numpy(), list(map(_decimal, texts))), null
        if types.is_decimal(kind):
            return self._match_decimals(array, list(map(_decimal, texts))), null
        if kind_of(kind) == "number":
            with np.errstate(over="ignore"):  # 0.1 means float32's own 0.1 in such a column
                values = numbers(array)
                return self._compare(values, [values.dtype.type(_number(text)) for text in texts]), null
        if texts and kind_of(kind) != "null":
            raise ValueError("such a column can only be compared with null")
        return np.zeros(len(array), bool), null

    def _match_text(self, names: list[str], texts: list[str]) -> Array:
        """Which names meet the condition. They are put in order with a number as numbers, and with a time as times.

        By the alphabet, 10 would come before 6, and offsets would not count.
        """
        if self.operator not in _ORDERS:
            wanted = set(texts)
            return np.array([name in wanted for name in names], bool)
        bound = texts[0]
        if bound.lstrip("+-").replace(".", "", 1).isdigit():
            return self._compare(np.array(list(map(_number, names))), [_number(bound)])
        if _is_moment(bound):
            return self._compare(np.array(list(map(instant_of, names)), np.int64), [instant_of(bound)])
        return np.array([_ORDERS[self.operator](name, bound) for name in names], bool)

    def _match_integers(self, values: Array, wanted: list[Decimal]) -> Array:
        """Never as floats, which NumPy would choose for a list with both 1 and 2**63."""
        limits = np.iinfo(values.dtype)
        if self.operator in _ORDERS:
            bound = min(max(wanted[0], Decimal(limits.min - 1)), Decimal(limits.max + 1))
            return self._compare(values, [math.ceil(bound) if self.operator in ("<", ">=") else math.floor(bound)])
        whole = [int(each) for each in wanted if limits.min <= each <= limits.max and each == int(each)]
        return np.isin(values, np.array(whole, values.dtype))

    def _match_decimals(self, array: Any, wanted: list[Decimal]) -> Array:
        """Floats decide nearly every row. Those that round to a wanted value are compared by their digits."""
        values, rounded = numbers(array), list(map(float, wanted))
        matches, close = self._compare(values, rounded), np.isin(values, rounded)
        codes, digits = distinct(array.filter(close).cast(pa.string()))
        matches[close] = self._compare(np.array(list(map(Decimal, digits)), object), wanted)[codes]
        return matches

    def _compare(self, values: Array, wanted: list[Any]) -> Array:
        if self.operator in _ORDERS:
            return np.asarray(_ORDERS[self.operator](values, wanted[0]))
        return np.isin(values, wanted)


def conditions_on(dataset: Dataset, filters: Sequence[tuple[str, str, Any]]) -> tuple[Condition, ...]:
    """The filters under this dataset's spelling of their columns, checked against those columns' types."""
    found = tuple(Condition(dataset.column(dataset.find(name), "data.filters").name, *rest) for name, *rest in filters)
    for each in found:
        try:
            each.holds(pa.nulls(0, dataset.schema([each.column]).field(0).type))
        except ColumnError as error:
            raise ConfigError(f"{dataset.location}: {error}") from None
    return found


def _number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise ValueError(f"{text!r:.100} is not a number")
    return int(text) if text.lstrip("+-").isdigit() and abs(value) < 2**65 else value


def _decimal(text: str) -> Decimal:
    _number(text)  # for its error
    return Decimal(text)


def _is_moment(text: str) -> bool:
    try:
        read_timestamp(text)
    except ValueError:
        return False
    return True


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"{text!r:.100} is neither true nor false")
    return text.lower() in ("true", "1")
