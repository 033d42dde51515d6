"""A column of free text: its hashed terms, weighted by TF-IDF."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .columns import Categories, ColumnError, category_name, factorized
from .dtypes import as_text, holds_labels
from .inputs import NULL_REFUSED, Input
from .matrices import Array, Matrix, to_sparse
from .words import BUCKETS, GROUP_BUCKETS, term_counts


class Texts(list[str]):
    """A column's distinct texts. They keep their terms once counted, since a search encodes the same rows often."""

    terms: Matrix = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Texts, (list(self),)  # the terms are twenty times as large


def terms_of(column: Categories) -> Matrix:
    """Counts each row's terms in each hash bucket. A null has none."""
    texts = column.names if isinstance(column.names, Texts) else Texts(column.names)
    if texts.terms is None:
        texts.terms = term_counts([*texts, ""])
    return texts.terms[column.codes]


@dataclass(frozen=True)
class Text(Input):
    """A feature for each of the hash buckets in `slots`: (1 + log count) * weight.

    The words with their pairs, and apart from them the character n-grams, are then divided by the root of their length.
    That is halfway to a length of one: a long text says more than a short one, but not in proportion.

    One more feature grows once most terms are unknown. Without it an alien text would lie at the origin, nearer to
    every training row than those are to each other.
    """

    characters: int = 0  # in an average training row
    slots: Array = field(default_factory=lambda: np.zeros(0, np.int32), compare=False, repr=False)  # rising
    weights: Array = field(default_factory=lambda: np.zeros(0), compare=False, repr=False)

    kind = noun = "text"
    arrays = ("slots", "weights")
    example = "text"

    @property
    def width(self) -> int:
        return len(self.slots) + 1

    def converted(self, series: Any) -> Any:
        return as_text(series) if holds_labels(series) else super().converted(series)

    def read(self, series: Any) -> Categories:
        codes, values = series.factorize()
        return Categories(codes, Texts(map(category_name, values)))

    def read_list(self, values: Sequence[Any]) -> Categories:
        codes, distinct = factorized(values)
        return Categories(codes, Texts(map(category_name, distinct)))

    def encode(self, column: Categories, fill: Array | None) -> Matrix:
        if fill is None and (column.codes < 0).any():
            raise ColumnError(self.name, NULL_REFUSED)
        terms = terms_of(column)
        features = self._features.take(terms.indices)
        known = np.flatnonzero(features >= 0)
        features, starts = features[known], known.searchsorted(terms.indptr)
        values = (1 + np.log(terms.data[known], dtype=np.float64)) * self.weights[features]
        groups = np.repeat(2 * np.arange(terms.shape[0]), np.diff(starts)) + (terms.indices[known] >= GROUP_BUCKETS)
        values /= np.sqrt(np.sqrt(np.bincount(groups, values**2)))[groups]
        unknown = 1 - np.diff(starts) / np.maximum(np.diff(terms.indptr), 1)
        strangeness = 2 * np.maximum(2 * unknown - 1, 0) ** 2
        values, features = np.insert(values, starts[1:], strangeness), np.insert(features, starts[1:], len(self.slots))
        starts = (starts + np.arange(len(starts))).astype(terms.indptr.dtype)
        return to_sparse((values, features, starts), (terms.shape[0], self.width))

    @cached_property
    def _features(self) -> Array:
        """Each hash bucket's feature, or -1."""
        table = np.full(BUCKETS, -1, np.int32)
        table[self.slots] = np.arange(len(self.slots))
        return table

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_features"}
