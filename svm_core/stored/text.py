"""A column of free text: its hashed terms, weighted by TF-IDF."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .columns import Categories, ColumnError, category_name, factorized
from .dtypes import as_text, holds_labels
from .inputs import NULL_REFUSED, Input
from .matrices import Array, Matrix, to_sparse
from .words import BUCKETS, GROUP_BUCKETS, term_counts

_BLOCK_TERMS = 1 << 16  # that are weighted at a time, so that the working arrays stay in the processor's cache


class Texts(list[str]):
    """A column's distinct texts. They keep their terms once counted, since a search encodes the same rows often."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        super().__init__(texts)
        self._terms: Matrix = None
        self._counting = threading.Lock()

    @property
    def terms(self) -> Matrix:
        """A row for each text, and an empty one at the end for nulls."""
        with self._counting:
            if self._terms is None:
                self._terms = term_counts([*self, ""])
        return self._terms

    def __reduce__(self) -> tuple[Any, ...]:
        return Texts, (list(self),)  # the terms are twenty times as large


def terms_of(column: Categories) -> Matrix:
    """Counts each row's terms in each hash bucket. A null has none."""
    return _distinct_terms(column)[column.codes]


def _distinct_terms(column: Categories) -> Matrix:
    return (column.names if isinstance(column.names, Texts) else Texts(column.names)).terms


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
        terms, codes = _distinct_terms(column), column.codes
        ends = np.cumsum(np.diff(terms.indptr)[codes] + 1, dtype=np.int64)  # of each row's room in the result
        room = int(ends[-1]) if len(ends) else 0
        index_type = np.int32 if room < 2**31 else np.int64
        values, features, starts = np.empty(room), np.empty(room, index_type), np.zeros(len(codes) + 1, index_type)
        tops = np.flatnonzero(np.diff(ends // _BLOCK_TERMS, prepend=-1)).tolist()
        for top, bottom in pairwise([*tops, len(codes)]):
            own_values, own_features, own_starts = self._weighted(terms[codes[top:bottom]])
            starts[top : bottom + 1] = starts[top] + own_starts
            span = slice(starts[top], starts[bottom])
            values[span], features[span] = own_values, own_features
        return to_sparse((values[: starts[-1]], features[: starts[-1]], starts), (len(codes), self.width))

    def _weighted(self, terms: Matrix) -> tuple[Array, Array, Array]:
        """The values, features and row starts of some rows."""
        features = self._features.take(terms.indices)
        known = np.flatnonzero(features >= 0)
        features, starts = features[known], known.searchsorted(terms.indptr)
        values = (1 + np.log(terms.data[known], dtype=np.float64)) * self.weights[features]
        groups = np.repeat(2 * np.arange(terms.shape[0]), np.diff(starts)) + (terms.indices[known] >= GROUP_BUCKETS)
        values /= np.sqrt(np.sqrt(np.bincount(groups, values**2)))[groups]
        unknown = 1 - np.diff(starts) / np.maximum(np.diff(terms.indptr), 1)
        strangeness = 2 * np.maximum(2 * unknown - 1, 0) ** 2
        values, features = np.insert(values, starts[1:], strangeness), np.insert(features, starts[1:], len(self.slots))
        return values, features, starts + np.arange(len(starts))

    @cached_property
    def _features(self) -> Array:
        """Each hash bucket's feature, or -1."""
        table = np.full(BUCKETS, -1, np.int32)
        table[self.slots] = np.arange(len(self.slots))
        return table

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_features"}
