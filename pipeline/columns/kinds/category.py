"""A column of names or codes, one-hot encoded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, cast

import numpy as np
import pyarrow as pa

from pipeline.columns.kinds.base import NO_VALUES, Encoding, StringKind, Sweep
from pipeline.columns.profiles import (
    FAR,
    Judge,
    Shift,
    stratified,
)
from pipeline.columns.statistics import MOST_TRACKED, Counts
from pipeline.config.schema import Preprocess
from pipeline.data.columns import distinct
from pipeline.data.dataset import ColumnInfo
from pipeline.data.types import kind_of
from pipeline.data.written import as_written, with_written
from svm_core.stored.categories import unpadded
from svm_core.stored.columns import Categories, Column, ColumnError
from svm_core.stored.inputs import NULL_WORDS, Category, Input
from svm_core.stored.matrices import Array

FREE_TEXT_LETTERS = 50
FEW_NULLS = 0.05  # for each row of a category such as "None"
FAR_FOR_NEW_VALUES = 0.02
MOST_IN_BACKGROUND = 1000  # bounds the memory of a one-hot column's background at 8 MB for each thousand features
MOST_SWEPT = 8  # values in a panel of partial dependence
_UNKNOWN = "\0(other)"


class CategoryKind(StringKind):
    input = Category
    is_categorical = True
    learned_features = ("one_hot", "frequency", "category_target_encoding")
    export_formats = ("onnx",)

    def accepts(self, arrow_type: Any) -> bool:
        return kind_of(arrow_type) in ("category", "number")

    def extra_bytes(self, spec: Category) -> float:
        return 4 * min(spec.width, 100)

    def scoring_field(self, field: Any, column: ColumnInfo) -> Any:
        return with_written(field, column)

    def restore(self, array: Any, field: Any) -> Any:
        return as_written(array, field)

    def read(self, array: Any, spec: Category) -> Column:
        if pa.types.is_decimal(array.type):  # as a float, a long code would be rounded
            codes, digits = distinct(array.cast(pa.string()))
            values = list(map(Decimal, digits))
        else:
            codes, values = distinct(array)
        if pa.types.is_floating(array.type):  # its precision says which categories it can tell apart
            values = list(map(array.type.to_pandas_dtype(), values))
        return spec.matched(codes, values)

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

    def is_vetted(self, spec: Category) -> bool:
        return bool(spec.categories)  # in a sample, a category of many values looks like an id

    def fit(self, spec: Category, summary: Counts, rows: int, settings: Preprocess) -> Encoding:
        """Gives the commonest values a one-hot column each, unscaled: scaling would blow rare values up."""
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

    def fit_for_learning(self, spec: Category, summary: Counts, rows: int, settings: Preprocess) -> tuple[Input, int]:
        """Keeps every value that was counted, since a target encoding can tell them all apart."""
        encoding = self.fit(spec, summary, rows, settings.model_copy(update={"max_categories": MOST_TRACKED}))
        fitted = cast(Category, encoding.spec)
        return fitted, -1 if fitted.null else fitted.null_place(encoding.fill)

    def levels(self, spec: Category, column: Categories) -> Array:
        return np.arange(len(spec.categories) + 1.0)

    def sort_keys(self, spec: Input, column: Categories) -> Array:
        return self.hashes(spec, column)

    def profile(self, spec: Category, column: Categories, summary: Counts) -> dict[str, Any]:
        """Fresh rows bring new values about as often as training met a value just once (Good and Turing)."""
        kept = [summary.values[name] for name in spec.categories]
        expected_new = (summary.rows - sum(kept) + kept.count(1)) / summary.rows
        return {"rows": summary.rows, "counts": kept, "expected_new": expected_new}

    def drift(self, spec: Category, column: Categories, profile: dict[str, Any], judge: Judge) -> Iterator[Shift]:
        now, expected = Counts.of(column), profile["expected_new"]
        known = np.array([now.values[name] for name in spec.categories])
        new, far = 1 - known.sum() / now.rows, FAR_FOR_NEW_VALUES + FAR * expected
        shares = (np.array(profile["counts"]) / profile["rows"], known / now.rows)
        if new > expected and judge.by_day(0).moved(expected, profile["rows"], new, now.rows, far) is not None:
            names = [name for name, _ in now.values.most_common() if name not in spec.places]
            yield Shift(spec.name, "new values", (new, names[:3]))
        elif (at := judge.moved(shares[0], profile["rows"], shares[1], now.rows, FAR)) is not None:
            yield Shift(spec.name, "share", (spec.categories[at], shares[0][at], shares[1][at]))

    def background(self, spec: Category, profile: Mapping[str, Any]) -> tuple[Column, Array] | None:
        if "counts" not in profile:
            return None
        counts = np.append(profile["counts"], profile["rows"] - sum(profile["counts"]))
        codes = np.arange(len(counts))
        if len(counts) > MOST_IN_BACKGROUND:
            codes, counts = np.unique(stratified(counts, MOST_IN_BACKGROUND), return_counts=True)
        return Categories(np.append(codes, -1), [*spec.categories, _UNKNOWN]), counts

    def default_background(self, spec: Category) -> tuple[Column, Array]:
        """Takes each category equally often, since the model does not know their shares."""
        count = len(spec.categories)
        return Categories(np.arange(count), spec.categories), np.full(count, 1 / count)

    def sweeps(self, column: Categories) -> list[Sweep]:
        counts, names = np.bincount(column.codes + 1), [None, *column.names]
        return [Sweep([names[at] for at in np.argsort(-counts, kind="stable")[:MOST_SWEPT] if counts[at]])]

    def put(self, column: Categories, row: int, value: Any, part: str | None) -> None:
        column.codes[row] = -1 if value is None else column.names.index(value)

    @property
    def features_noun(self) -> str:
        return "categories"

    def from_csv(self, spec: Category, texts: Sequence[str]) -> list[Any]:
        return [_from_csv(spec, text) for text in texts]

    def null_words(self, spec: Category) -> frozenset[str]:
        return spec.null_words

    def count_nulls(self, spec: Category, column: Categories) -> int:
        return int(spec.is_null(column).sum())

    def count_unseen(self, spec: Category, column: Categories) -> int:
        known, nulls = spec.places, spec.null_words
        unknown = [at for at, name in enumerate(column.names) if name not in known and name not in nulls]
        return int(np.isin(column.codes, unknown).sum()) if unknown else 0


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


def _from_csv(spec: Category, text: str) -> str | None:
    """A word for null, as R writes one, is null unless it is a category.

    There are fewer such words than among numbers, since "?" or "missing" may be a rare category.
    """
    if unpadded(text) in NULL_WORDS and not (text and spec.spelling(text) in spec.places):
        return None
    return text
