"""A column of free text, as TF-IDF weights of its hashed words and character n-grams.

Its drift is that of its *familiarity*: the share of a text's words and word pairs that were common in training.
"""

import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.columns.kinds.base import NO_VALUES, Encoding, StringKind
from pipeline.columns.profiles import (
    FAR,
    Judge,
    Shift,
)
from pipeline.config.schema import Preprocess
from pipeline.data.columns import distinct
from pipeline.data.types import is_text, kind_of
from svm_core.stored.columns import Categories, Column, category_name
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.text import Text, Texts, terms_of
from svm_core.stored.words import BUCKETS, GROUP_BUCKETS

BYTES_PER_CHARACTER = 25  # of a text's terms
SHORT_TEXT_POWER = 1 / 8  # a title counts for less than its article, but for far more than its length says
STRANGENESS_AS_A_WORD = 0.02
MOST_BUCKETS_WITH_SINGLES = 1 << 16  # beyond, a term that only one row has is left out
NGRAM_SHARE = 0.5  # the length of a row's character n-grams, beside 1 for its words and word pairs
COMMON_TERMS, LEAST_ROWS = 300, 3
STRANGE = 0.5  # of the median familiarity
_WORD_GAPS = str.maketrans(dict.fromkeys(f"{string.punctuation}\u3001\u3002\uff01\uff0c\uff1f", " "))


@dataclass(frozen=True)
class TermRows:
    """How many rows have the terms of each hash bucket. Summaries add up."""

    buckets: Array  # those that some row has, rising
    rows: Array

    @classmethod
    def of(cls, column: Categories) -> "TermRows":
        return cls._of_all(np.bincount(terms_of(column).indices, minlength=BUCKETS))

    @classmethod
    def _of_all(cls, rows: Array) -> "TermRows":
        buckets = np.flatnonzero(rows)
        return cls(buckets.astype(np.int32), rows[buckets])

    def __add__(self, other: "TermRows") -> "TermRows":
        rows = np.zeros(BUCKETS, np.int64)
        rows[self.buckets] = self.rows
        rows[other.buckets] += other.rows
        return self._of_all(rows)

    @property
    def entries(self) -> int:
        return int(self.rows.sum())


class TextKind(StringKind):
    """Its terms are counted only when they are needed."""

    input = Text
    is_free_text = is_wide = True
    learned_features = ()
    near_duplicates = "edits"
    null_drift = "empty"

    def accepts(self, arrow_type: Any) -> bool:
        return kind_of(arrow_type) == "category"

    def extra_bytes(self, spec: Text) -> float:
        return BYTES_PER_CHARACTER * spec.characters

    def read(self, array: Any, spec: Text) -> Column:
        codes, values = distinct(array)
        return Categories(codes, Texts(map(category_name, values)))

    def summarise(self, column: Categories) -> TermRows:
        return TermRows.of(column)

    def unusable(self, summary: TermRows, settings: Preprocess) -> str | None:
        return None if summary.entries else NO_VALUES

    def fit(self, spec: Text, summary: TermRows, rows: int, settings: Preprocess) -> Encoding:
        spec = _with_weights(spec, summary, rows)
        return Encoding.unscaled(spec, spec.width)

    def factor_beside_text(self, encoding: Encoding, summary: TermRows, longest_text: int, clips: bool) -> Array:
        factor = encoding.factor * float((summary.entries / longest_text) ** SHORT_TEXT_POWER)
        if clips:  # only a search for outliers needs the feature of unknown terms to stand out
            factor[-1] *= STRANGENESS_AS_A_WORD
        return factor

    def learned_width(self, spec: Input) -> int:
        return 1  # the score of a linear model, in place of its terms

    def hashes(self, spec: Input, column: Categories, rounded: bool = True) -> Array:
        """Ignores what a model does: letter case and punctuation."""
        plain = [" ".join(text.casefold().translate(_WORD_GAPS).split()) or text for text in column.names]
        return super().hashes(spec, Categories(column.codes, plain), rounded)

    def duplicates_agree(self, column: Column, settings: Preprocess) -> bool:
        return True

    def reads_alike(self, theirs: Input, ours: Input, table: Any) -> bool:
        if theirs == ours:
            return True
        return theirs.kind == ours.kind and ours.name in table.column_names and is_text(table[ours.name].type)

    def sort_keys(self, spec: Input, column: Column) -> None:
        return None

    def is_null(self, column: Categories) -> Array:
        """Counts a text without a word as null too."""
        return np.asarray(np.diff(terms_of(column).indptr) == 0)

    def profile(self, spec: Text, column: Categories, summary: TermRows) -> dict[str, Any]:
        """Half of the rows give the commonest terms, and the other half how familiar new rows will be."""
        words = _words(column)
        rows = np.bincount(words[::2].indices, minlength=GROUP_BUCKETS)
        common = np.argsort(-rows, kind="stable")[:COMMON_TERMS]
        common = np.sort(common[rows[common] >= LEAST_ROWS])
        shares = _familiarity(words[1::2], common)
        cut = STRANGE * float(np.median(shares)) if len(shares) else 0.0
        strange = float(np.mean(shares <= cut)) if len(shares) else 1.0
        return {"rows": len(shares), "common": common.tolist(), "cut": cut, "strange": strange}

    def drift(self, spec: Text, column: Categories, profile: dict[str, Any], judge: Judge) -> Iterator[Shift]:
        strange = _familiarity(_words(column), np.array(profile["common"], int)) <= profile["cut"]
        shares = (profile["strange"], max(profile["strange"], strange.mean()))
        if judge.moved(shares[0], profile["rows"], shares[1], len(strange), FAR) is not None:
            yield Shift(spec.name, "strange texts", shares)

    @property
    def features_noun(self) -> str:
        return "text"

    def from_csv(self, spec: Text, texts: Sequence[str]) -> list[Any]:
        return [text or None for text in texts]


def _with_weights(spec: Text, summary: TermRows, rows: int) -> Text:
    """Fits inverse document frequencies, in units that give an average row a length of about one."""
    kept = summary.rows >= (1 if len(summary.buckets) <= MOST_BUCKETS_WITH_SINGLES else 2)
    buckets, counts = summary.buckets[kept], summary.rows[kept]
    weights, group = 1 + np.log((1 + rows) / (1 + counts)), buckets // GROUP_BUCKETS
    lengths = np.sqrt(np.bincount(group, counts * weights**2, 2) / rows)
    shares = np.array([1, NGRAM_SHARE]) / np.hypot(1, NGRAM_SHARE)
    return replace(spec, slots=buckets, weights=weights * shares[group] ** 2 / lengths[group])


def _words(column: Categories) -> Matrix:
    return terms_of(column)[:, :GROUP_BUCKETS]


def _familiarity(words: Matrix, common: Array) -> Array:
    totals = words.sum(axis=1)
    return np.asarray(words[:, common].sum(axis=1)[totals > 0] / totals[totals > 0], np.float64)
