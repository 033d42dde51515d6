"""What a stored model knows of each column: how it is read from a frame, and which features it becomes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .categories import Vocabulary, unpadded
from .columns import Categories, Column, ColumnError, category_name, factorized, sparse_vectors
from .dtypes import as_text, has_periods, holds_labels, is_object, plain_series
from .matrices import Array, Matrix, is_sparse, stack, to_dense, to_sparse
from .timestamps import read_time

NULL_REFUSED = "has a missing value, and preprocess.missing is 'error'"
# The text that `pandas.read_csv` turns into null.
NULL_WORDS = frozenset(
    {"", "None", "NULL", "null", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NaN", "nan", "-NaN", "-nan"}
    | {"1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
# Among times, so are pandas' own word and MySQL's date of zeros.
NULL_TIMES = NULL_WORDS | {"NaT", "0000-00-00", "0000-00-00 00:00:00"}
_POINT_ZERO = re.compile(r"(?<=[0-9])\.0(?=[,)\]])")  # in an interval's text
INPUTS: dict[str, type["Input"]] = {}  # by `kind`. Defining a subclass with a `kind` lists it here


def is_null_time(text: str) -> bool:
    return unpadded(text) in NULL_TIMES


@dataclass(frozen=True)
class Input(ABC):
    name: str
    header: str | None = field(default=None, kw_only=True, compare=False)  # its name before `convert` changed that

    kind: ClassVar[str]  # as stored
    noun: ClassVar[str]  # what each row must hold
    arrays: ClassVar[tuple[str, ...]] = ()  # the fields that are stored as arrays

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            INPUTS[cls.kind] = cls

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def example(self) -> Any:
        """Some value that the column may hold."""

    def converted(self, series: Any) -> Any:
        """Returns a series of any of pandas' dtypes in one that `read` takes."""
        return series if is_object(series.dtype) else plain_series(series)

    @abstractmethod
    def read(self, series: Any) -> Column:
        """From a pandas series."""

    def read_list(self, values: Sequence[Any]) -> Column:
        """From plain values, such as JSON's."""
        import pandas as pd

        return self.read(pd.Series(list(values), dtype=object))

    def feature_name(self, at: int) -> str:
        return self.name if self.width == 1 else f"{self.name}[{at}]"

    def readings(self, column: Column) -> Array:
        """What transforms measure: (rows, parts), with NaN for null."""
        values = to_dense(column)
        if np.isinf(values).any():
            raise ColumnError(self.name, "has an infinite value")
        return values

    def encode(self, column: Column, fill: Array | None) -> Matrix:
        """Unscaled features. `fill` stands in for nulls; None refuses them."""
        values = column.data if is_sparse(column) else column
        if np.isfinite(values).all():
            return column
        if np.isinf(values).any():
            raise ColumnError(self.name, "has an infinite value")
        if fill is None:
            raise ColumnError(self.name, NULL_REFUSED)
        if not is_sparse(column):
            return np.where(np.isnan(values), fill, values)
        values = np.where(np.isnan(values), fill[column.indices], values)
        return to_sparse((values, column.indices, column.indptr), column.shape)


@dataclass(frozen=True)
class Number(Input):
    kind = noun = "number"
    width = 1
    example = 0

    def converted(self, series: Any) -> Any:
        return plain_series(series)

    def read(self, series: Any) -> Array:
        if series.dtype.kind in "mMc":
            raise TypeError(f"it holds {series.dtype}")
        if series.dtype.name.startswith("period["):  # as Parquet stores it
            series = series.astype("int64").where(series.notna())
        if series.dtype.kind not in "biuf":
            series = series.astype(object).where(series.notna(), np.nan)
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan)).reshape(len(series), 1)


@dataclass(frozen=True)
class Category(Input):
    """A one-hot column for each of `categories`, then one for all other values if `other`, and for null if `null`.

    A value with no column is all zeros. A null with no column is `fill`: zeros too, or a one for the category, such as
    "None", that stands in for it.
    """

    categories: tuple[str, ...] = ()
    other: bool = False
    null: bool = False

    kind = noun = "category"

    @property
    def example(self) -> str:
        return self.categories[0] if self.categories else ""

    @property
    def width(self) -> int:
        return len(self.categories) + self.other + self.null

    def converted(self, series: Any) -> Any:
        """Spells intervals as training did. pandas prints (0, 1] as (0.0, 1.0] once the column has a null."""
        if not holds_labels(series):
            return super().converted(series)
        known = {_POINT_ZERO.sub("", name): name for name in self.categories}
        return as_text(
            as_text(series), lambda text: text if text in self.places else known.get(_POINT_ZERO.sub("", text), text)
        )

    def read(self, series: Any) -> Categories:
        codes, values = series.factorize()
        if values.dtype.kind in "fO" and len(values) and isinstance(values[0], float | np.floating):
            values = _in_own_precision(values, series.dtype)
        return self.matched(codes, values)

    def read_list(self, values: Sequence[Any]) -> Categories:
        return self.matched(*factorized(values))

    def matched(self, codes: Array, values: Iterable[Any]) -> Categories:
        """From distinct values and each row's place among them. Spellings of one category become one name."""
        names = list(map(self.spelling, values))
        if len(set(names)) == len(names):
            return Categories(codes, names)
        places, names = factorized(names)
        return Categories(np.append(places, -1)[codes], names)

    @cached_property
    def places(self) -> dict[str, int]:
        """Each category's place among the one-hot columns."""
        return {name: at for at, name in enumerate(self.categories)}

    def feature_name(self, at: int) -> str:
        names = [*self.categories, "(other)", "(null)"] if self.other else [*self.categories, "(null)"]
        return f"{self.name} = {names[at]}"

    def readings(self, column: Categories) -> Array:
        """Each row's place among `categories`. All other values have the place after the last."""
        known = self.places
        table = [np.nan if name in self.null_words else known.get(name, len(known)) for name in column.names]
        return np.array([*table, np.nan])[column.codes][:, None]

    def encode(self, column: Categories, fill: Array | None) -> Matrix:
        if fill is None and self.is_null(column).any():
            raise ColumnError(self.name, NULL_REFUSED)
        known, width, null = self.places, self.width, self.null_place(fill)
        unknown = len(known) if self.other else -1
        table = [null if name in self.null_words else known.get(name, unknown) for name in column.names] + [null]
        if len(column.codes) != 1:
            return (np.array(table)[column.codes][:, None] == np.arange(width)).astype(np.float32)
        row = np.zeros((1, width), np.float32)
        if (at := table[column.codes[0]]) >= 0:
            row[0, at] = 1
        return row

    @cached_property
    def null_words(self) -> frozenset[str]:
        """The text that counts as null unless it is a category: "", and if training saw nulls also "NA" and the like,
        which is what those nulls may have been before a reader of CSV saw them."""
        return (NULL_WORDS if self.null else frozenset([""])).difference(self.categories)

    def is_null(self, column: Categories) -> Array:
        """For each row, whether it is null or one of `null_words`."""
        return np.array([*(name in self.null_words for name in column.names), True])[column.codes]

    def null_place(self, fill: Array | None) -> int:
        """Returns the one-hot column that a null sets, or -1 for none."""
        if self.null:
            return self.width - 1
        return int(fill.argmax()) if fill is not None and fill.any() else -1

    def spelling(self, value: Any) -> str:
        """The category that a value is, as training spelt it; or a word for null; or a new name."""
        if type(value) is str and (value in self.places if self.categories else value.strip()):
            return value
        name = self.vocabulary.match(value)
        return bare if name not in self.places and (bare := unpadded(name)) in self.null_words else name

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.name, self.categories)


def _in_own_precision(values: Any, dtype: Any) -> Any:
    """A series' distinct floats as NumPy's scalars of its type. pandas hands them out as float64."""
    dtype = dtype.categories.dtype if dtype.name == "category" else dtype
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return np.asarray(values, dtype) if isinstance(dtype, np.dtype) and dtype.kind == "f" else values


@dataclass(frozen=True)
class Vector(Input):
    size: int = 1
    growable: bool = False  # sparse, and its positions past `size` are features that training never saw

    kind = noun = "vector"

    @property
    def width(self) -> int:
        return self.size

    @property
    def example(self) -> list[float]:
        return [0.0] * self.size

    def read(self, series: Any) -> Matrix:
        rows = [self.resized(self._row(*each)) for each in zip(series, series.isna(), strict=True)]
        return stack(rows) if rows else np.zeros((0, self.size))

    def read_list(self, values: Sequence[Any]) -> Matrix:
        rows = [self.resized(self._row(value, value is None or value != value)) for value in values]
        return stack(rows) if rows else np.zeros((0, self.size))

    def resized(self, column: Matrix) -> Matrix:
        """The column at the model's width, or an error."""
        rows, width = column.shape
        if width == self.size:
            return column
        if width == 0 and not is_sparse(column):  # every row is null, so no row told the width
            return np.full((rows, self.size), np.nan)
        if not (self.growable and is_sparse(column)):
            raise ColumnError(self.name, f"has {width} values in a row, where {self.size} are expected")
        column = column.copy()
        column.resize((rows, self.size))
        return column

    def _row(self, value: Any, null: bool) -> Matrix:
        """From a list, a SciPy row, or Spark's {type, size, indices, values}."""
        if null:
            return np.full((1, self.size), np.nan)
        if is_sparse(value):
            row = value.tocsr()
            value = {"size": value.shape[-1], "indices": row.indices, "values": row.data}
        if isinstance(value, dict):
            values = np.asarray(value["values"], np.float64)
            if value.get("type") == 1 or value.get("indices") is None:
                return values.reshape(1, len(values))
            indices = np.asarray(value["indices"])
            if indices.shape != values.shape or values.ndim != 1 or (indices % 1).any():
                raise ValueError("a sparse vector needs one whole index for each value")
            usual_size = max(self.size, indices.max(initial=0) + 1) if self.growable else self.size
            size = int(value.get("size") or usual_size)
            return sparse_vectors(self.name, values, indices.astype(np.int64), np.array([0, len(values)]), size)
        if np.ndim(value) != 1 or not len(value):
            raise ValueError("expected a list of numbers")
        return np.asarray(value, np.float64)[None, :]


@dataclass(frozen=True)
class Calendar(Input):
    """Hour, weekday and month, each as a point on a circle, so that 23:00 lies beside midnight.

    With `has_date`, a last reading is the date as a number: the whole seconds since 1970 on the same clock.
    """

    zone: str | None = None  # whose clocks count. None takes each time as its own clock shows it
    null_texts: tuple[str, ...] = ()  # what training found among the times, such as "never"
    has_date: bool = False

    kind, noun = "calendar", "time"
    example = "2000-01-01"
    DATE: ClassVar[int] = 6  # its place among the readings, after the circles

    @property
    def width(self) -> int:
        return self.DATE + self.has_date

    def feature_name(self, at: int) -> str:
        if at == self.DATE:
            return f"{self.name}: date"
        return f"{self.name}: {('sine', 'cosine')[at % 2]} of the {('hour', 'weekday', 'month')[at // 2]}"

    def converted(self, series: Any) -> Any:
        series = plain_series(series)
        return series.dt.to_timestamp() if has_periods(series) else series

    def read(self, series: Any) -> Array:
        if series.dtype.kind == "M":
            series = series.dt.as_unit("s")  # in nanoseconds, a zone's offset can overflow
            clock = (series.dt.tz_convert(self.zone) if self.zone and series.dt.tz else series).dt
            parts = [
                each.to_numpy(np.float64, na_value=np.nan) for each in (clock.hour, clock.day_of_week, clock.month)
            ]
            if self.has_date:
                seconds = clock.tz_localize(None).to_numpy()
                parts.append(np.where(np.isnat(seconds), np.nan, seconds.astype(np.int64)))
            places = np.column_stack(parts)
        else:
            codes, values = series.factorize()
            places = np.array([*map(self._place, values), (np.nan,) * 4])[codes]
        angles = 2 * np.pi * (places[:, :3] - [0, 0, 1]) / [24, 7, 12]
        circles = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(series), self.DATE)
        return np.column_stack([circles, places[:, 3]]) if self.has_date else circles

    def readings(self, column: Column) -> Array:
        return super().readings(to_dense(column)[:, : self.width])

    def encode(self, column: Column, fill: Array | None) -> Matrix:
        """The column may have been read with a date that this input leaves out."""
        return super().encode(to_dense(column)[:, : self.width], fill)

    @cached_property
    def null_words(self) -> frozenset[str]:
        return NULL_TIMES.union(self.null_texts)

    def _place(self, value: Any) -> tuple[float, float, float, float]:
        """Returns the hour, the weekday, the month and the seconds since 1970."""
        import pandas as pd

        if isinstance(value, str | bytes):
            if (text := unpadded(category_name(value))) in self.null_words:
                return np.nan, np.nan, np.nan, np.nan
            value = read_time(text)
        if not isinstance(value, date):
            raise TypeError(f"{value!r} is neither a timestamp nor ISO text such as 2025-12-31T23:00")
        if not isinstance(value, datetime):
            return 0, value.weekday(), value.month, self._midnight(value)
        timestamp = pd.Timestamp(value).tz_convert(self.zone) if self.zone and value.tzinfo else value
        seconds = self._midnight(timestamp) + 3600 * timestamp.hour + 60 * timestamp.minute + timestamp.second
        return timestamp.hour, timestamp.weekday(), timestamp.month, seconds

    @staticmethod
    def _midnight(day: date) -> int:
        """In seconds since 1970. A zone can push a day out of Python's years, so it counts in cycles of 400 years."""
        cycles, year = divmod(day.year - 1970, 400)
        return 86_400 * (146_097 * cycles + (date(1970 + year, day.month, day.day) - date(1970, 1, 1)).days)
