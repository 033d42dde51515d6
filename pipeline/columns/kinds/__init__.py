"""One encoder for each kind of column: how it is read from Arrow, and fitted on the training rows.

What an encoder fits is an `Input`, which travels with the model.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.columns.statistics import Counts, Moments
from pipeline.config.schema import Preprocess
from pipeline.data import dataset
from pipeline.data.columns import distinct, numbers, vectors
from pipeline.data.times import as_timestamps, zone_of
from pipeline.data.types import common_type, is_text, is_time, kind_of
from pipeline.data.written import as_written
from pipeline.errors import DataError
from svm_core.stored import frames
from svm_core.stored.categories import unpadded
from svm_core.stored.columns import Categories, Column, ColumnError, category_name, spellings
from svm_core.stored.inputs import NULL_REFUSED, NULL_WORDS, Calendar, Category, Input, Number, Vector
from svm_core.stored.matrices import Array, is_sparse
from svm_core.stored.text import Text, Texts, terms_of
from svm_core.stored.words import BUCKETS, GROUP_BUCKETS

FREE_TEXT_LETTERS = 50
FEW_NULLS = 0.05  # for each row of a category such as "None"
NO_VALUES = "it has no values in the training rows"
MOST_BUCKETS_WITH_SINGLES = 1 << 16  # beyond, a term that only one row has is left out
NGRAM_SHARE = 0.5  # the length of a row's pieces, beside 1 for its words and pairs


@dataclass(frozen=True)
class TermRows:
    """How many rows have each slot's terms. Summaries add up."""

    slots: Array  # those that some row has, rising
    rows: Array

    @classmethod
    def of(cls, column: Categories) -> "TermRows":
        return cls._of_all(np.bincount(terms_of(column).indices, minlength=BUCKETS))

    @classmethod
    def _of_all(cls, rows: Array) -> "TermRows":
        slots = np.flatnonzero(rows)
        return cls(slots.astype(np.int32), rows[slots])

    def __add__(self, other: "TermRows") -> "TermRows":
        rows = np.zeros(BUCKETS, np.int64)
        rows[self.slots] = self.rows
        rows[other.slots] += other.rows
        return self._of_all(rows)

    @property
    def entries(self) -> int:
        return int(self.rows.sum())


class Encoding(NamedTuple):
    """A fitted input, and for each of its features what fills a null and how it is scaled."""

    spec: Input
    fill: Array
    shift: Array
    factor: Array

    @classmethod
    def unscaled(cls, spec: Input, width: int) -> "Encoding":
        return cls(spec, np.zeros(width), np.zeros(width), np.ones(width))


class Encoder(ABC):
    @abstractmethod
    def propose(self, column: dataset.ColumnInfo) -> Input:
        """The input as far as the files' footers tell."""

    @abstractmethod
    def accepts(self, arrow_type: Any) -> bool:
        """Whether a model with such an input can score a column of this type."""

    @abstractmethod
    def read(self, array: Any, spec: Any) -> Column: ...

    @abstractmethod
    def nulls(self, rows: int, spec: Input) -> Column: ...

    @abstractmethod
    def check(self, spec: Input, column: Column, labelled: Array, refuse_nulls: bool) -> None:
        """Refuse a value that no fit can take."""

    @abstractmethod
    def summarise(self, column: Column) -> Any:
        """What `fit` needs of these rows. Summaries add up."""

    @abstractmethod
    def unusable(self, summary: Any, settings: Preprocess) -> str | None:
        """Why the column cannot be a feature, if it cannot."""

    @abstractmethod
    def fit(self, spec: Any, summary: Any, rows: int, settings: Preprocess) -> Encoding: ...


class NumberEncoder(Encoder):
    def propose(self, column: dataset.ColumnInfo) -> Input:
        return Number(column.name)

    def accepts(self, arrow_type: Any) -> bool:
        return kind_of(arrow_type) == "number"

    def read(self, array: Any, spec: Any) -> Column:
        return numbers(array)[:, None]

    def nulls(self, rows: int, spec: Input) -> Column:
        return np.full((rows, spec.width), np.nan)

    def check(self, spec: Input, column: Column, labelled: Array, refuse_nulls: bool) -> None:
        if np.isfinite(column.data if is_sparse(column) else column).all():
            return
        values = column[labelled].data if is_sparse(column) else column[labelled]
        if np.isinf(values).any():
            raise ColumnError(spec.name, "has an infinite value")
        if refuse_nulls and np.isnan(values).any():
            raise ColumnError(spec.name, NULL_REFUSED)

    def summarise(self, column: Column) -> Any:
        return Moments.of(column)

    def unusable(self, summary: Any, settings: Preprocess) -> str | None:
        return None if summary.count.any() else NO_VALUES

    def fit(self, spec: Any, summary: Any, rows: int, settings: Preprocess) -> Encoding:
        varies = summary.varies
        least, most = (np.where(summary.count > 0, limit, 0.0) for limit in (summary.least, summary.most))
        fill = np.where(varies, summary.mean, least)
        if settings.scale == "minmax":
            shift, spread = least / 2 + most / 2, most / 2 - least / 2
        else:
            shift, spread = fill, np.sqrt(summary.squares / rows)
        with np.errstate(divide="ignore", over="ignore"):
            factor = np.where(varies, 1 / spread, 0.0)  # a constant says nothing, so a new value there changes nothing
        if settings.scale != "none" and not (np.isfinite(factor) & np.isfinite(shift) & np.isfinite(spread)).all():
            raise DataError(f"column {spec.name!r} has values too large or too small to be scaled in float64")
        return Encoding(spec, fill, shift, factor)


class VectorEncoder(NumberEncoder):
    def propose(self, column: dataset.ColumnInfo) -> Input:
        size = max(column.growable_size, column.least_size())
        return Vector(column.name, size or 1, growable=bool(size))

    def accepts(self, arrow_type: Any) -> bool:
        return kind_of(arrow_type) == "vector"

    def read(self, array: Any, spec: Vector) -> Column:
        return spec.resized(vectors(array, spec.name, spec.growable, spec.size))


class CalendarEncoder(NumberEncoder):
    def propose(self, column: dataset.ColumnInfo) -> Input:
        return Calendar(column.name, zone_of(common_type(column.types)))

    def accepts(self, arrow_type: Any) -> bool:
        return is_time(arrow_type) or kind_of(arrow_type) == "category"

    def read(self, array: Any, spec: Calendar) -> Column:
        if is_text(array.type):
            array = as_timestamps(array, spec.zone, spec.null_words)
        series = array.to_pandas(date_as_object=False)
        return frames.columns_of(series.to_frame(spec.name), [spec])[spec.name]

    def fit(self, spec: Any, summary: Any, rows: int, settings: Preprocess) -> Encoding:
        """The circles stay round. One on which training never moved is switched off, as a constant is."""
        moves = np.repeat((summary.most > summary.least).reshape(-1, 2).any(axis=1), 2)
        return Encoding(spec, summary.mean, np.zeros(spec.width), 1.0 * moves)


class CategoryEncoder(Encoder):
    def propose(self, column: dataset.ColumnInfo) -> Input:
        return Category(column.name)

    def accepts(self, arrow_type: Any) -> bool:
        return kind_of(arrow_type) in ("category", "number")

    def read(self, array: Any, spec: Category) -> Column:
        if pa.types.is_decimal(array.type):  # as a float, a long code would be rounded
            codes, digits = distinct(array.cast(pa.string()))
            values = list(map(Decimal, digits))
        else:
            codes, values = distinct(array)
        if pa.types.is_floating(array.type):  # its precision says which categories it can tell apart
            values = list(map(array.type.to_pandas_dtype(), values))
        return spec.matched(codes, values)

    def nulls(self, rows: int, spec: Input) -> Column:
        return Categories(np.full(rows, -1), [])

    def check(self, spec: Input, column: Categories, labelled: Array, refuse_nulls: bool) -> None:
        if refuse_nulls and (column.codes[labelled] < 0).any():
            raise ColumnError(spec.name, NULL_REFUSED)

    def summarise(self, column: Categories) -> Counts:
        return Counts.of(column)

    def unusable(self, summary: Counts, settings: Preprocess) -> str | None:
        if not summary.rows:
            return NO_VALUES
        count = summary.rows - summary.repeats
        numeric = count > settings.max_categories and all(map(_is_number, list(summary.values)[:200]))
        hint = "; if these are numbers stored as text, store them as numbers" if numeric else ""
        if count > max(20, summary.rows / 2) or count == summary.rows > 4:
            hint = hint or "; if it is text, name it in data.text"
            return f"most rows have a string of their own, as in an id or free text{hint}"
        if count > settings.max_categories and summary.letters > FREE_TEXT_LETTERS * summary.rows:
            return "it looks like free text; to learn from it, name it in data.text"
        return None

    def fit(self, spec: Category, summary: Counts, rows: int, settings: Preprocess) -> Encoding:
        """Indicators stay 0 and 1: scaling would blow rare values up."""
        ranked = sorted(summary.values, key=lambda name: (-summary.values[name], name))
        kept, nulls = set(ranked[: settings.max_categories]), rows - summary.rows
        if "" in summary.values:
            kept.add("")
        if len(kept) < len(ranked):  # a rare spelling that training saw stays apart from the common one
            common = replace(spec, categories=tuple(kept), null=nulls > 0)
            kept.update([name for name in ranked[settings.max_categories :] if _is_respelt(name, common)])
        other = len(kept) < len(ranked)
        stand_in = None
        if settings.missing == "impute":
            stand_in = _stand_in_for_null({name: summary.values[name] for name in kept}, nulls)
        if stand_in:
            kept.discard("")  # which then counts as null, and so as the stand-in
        spec = replace(spec, categories=tuple(sorted(kept)), other=other, null=nulls > 0 and stand_in is None)
        fill = np.zeros(spec.width)
        if stand_in is not None:
            fill[spec.places[stand_in]] = 1
        return Encoding(spec, fill, np.zeros(spec.width), np.ones(spec.width))


class TextEncoder(Encoder):
    """Its column is read as a category's is. The terms are counted only when they are needed."""

    def propose(self, column: dataset.ColumnInfo) -> Input:
        return Text(column.name)

    def accepts(self, arrow_type: Any) -> bool:
        return kind_of(arrow_type) == "category"

    def read(self, array: Any, spec: Text) -> Column:
        codes, values = distinct(array)
        return Categories(codes, Texts(map(category_name, values)))

    def nulls(self, rows: int, spec: Input) -> Column:
        return ENCODERS["category"].nulls(rows, spec)

    def check(self, spec: Input, column: Categories, labelled: Array, refuse_nulls: bool) -> None:
        ENCODERS["category"].check(spec, column, labelled, refuse_nulls)

    def summarise(self, column: Categories) -> TermRows:
        return TermRows.of(column)

    def unusable(self, summary: TermRows, settings: Preprocess) -> str | None:
        return None if summary.entries else NO_VALUES

    def fit(self, spec: Text, summary: TermRows, rows: int, settings: Preprocess) -> Encoding:
        spec = with_weights(spec, summary, rows)
        return Encoding.unscaled(spec, spec.width)


ENCODERS: dict[str, Encoder] = {
    "number": NumberEncoder(),
    "category": CategoryEncoder(),
    "vector": VectorEncoder(),
    "calendar": CalendarEncoder(),
    "text": TextEncoder(),
}


def columns_of(table: Any, inputs: Sequence[Input]) -> dict[str, Column]:
    names = spellings([spec.name for spec in inputs], table.column_names)

    def read(spec: Input, name: str) -> Column:
        return column_of(
            as_written(table[name], table.field(name)) if isinstance(spec, Category) else table[name], spec
        )

    return {spec.name: read(spec, name) for spec, name in zip(inputs, names, strict=True)}


def column_of(array: Any, spec: Input) -> Column:
    """A blank column's type is only its writer's guess."""
    encoder = ENCODERS[spec.kind]
    blank = array.null_count == len(array) and kind_of(array.type) != spec.kind
    return encoder.nulls(len(array), spec) if blank or kind_of(array.type) == "null" else encoder.read(array, spec)


def summarise(columns: Mapping[str, Column], inputs: Sequence[Input]) -> dict[str, Any]:
    return {spec.name: ENCODERS[spec.kind].summarise(columns[spec.name]) for spec in inputs}


def _stand_in_for_null(counts: Mapping[str, int], nulls: int) -> str | None:
    """The category that a null counts as, if any, given the training rows of each category and of null.

    pandas reads "None", "NA" and the like as null. So where such a word is far commoner than null and "" together, a
    null most likely was that word. Otherwise null and "" are one value, since CSV and ONNX cannot tell them apart.
    """
    words = sorted(name for name in counts if name and unpadded(name) in NULL_WORDS)
    word = max(words, key=lambda name: counts[name], default=None)
    if word and nulls + counts.get("", 0) <= FEW_NULLS * counts[word]:
        return word
    return "" if "" in counts else None


def _is_respelt(name: str, spec: Category) -> bool:
    try:
        return spec.spelling(name) != name
    except ColumnError:
        return True


def _is_number(text: str) -> bool:
    return text.lstrip("+-").replace(".", "", 1).isdigit()


def with_weights(spec: Text, summary: TermRows, rows: int) -> Text:
    """Inverse document frequencies, in units that give an average row a length of about one."""
    kept = summary.rows >= (1 if len(summary.slots) <= MOST_BUCKETS_WITH_SINGLES else 2)
    slots, counts = summary.slots[kept], summary.rows[kept]
    weights, group = 1 + np.log((1 + rows) / (1 + counts)), slots // GROUP_BUCKETS
    lengths = np.sqrt(np.bincount(group, counts * weights**2, 2) / rows)
    shares = np.array([1, NGRAM_SHARE]) / np.hypot(1, NGRAM_SHARE)
    return replace(spec, slots=slots, weights=weights * shares[group] ** 2 / lengths[group])
