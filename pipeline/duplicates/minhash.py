"""Near-duplicate texts, such as a message and its reply, by MinHash (Broder, 1997).

A text is the set of its *shingles*, which are runs of three words. Two texts share one MinHash value with a chance
that is their Jaccard similarity, and a band's hash if they share all of its values.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.cluster.partitioning import mix
from pipeline.columns.hashing import text_hash
from pipeline.duplicates.near_duplicates import BANDS, NearHash
from svm_core.stored.columns import Categories, Column
from svm_core.stored.matrices import Array, Matrix, to_sparse

VALUES_PER_BAND = 4  # some band then matches for 98% of the pairs of similarity 0.8, and for 1% of those of 0.2
# The share of the shorter text's shingles that the longer has too. One changed word in twenty leaves 0.83.
CONTAINED, RELATED = 0.8, 0.4
BOILERPLATE_SHARE = 0.05  # of the texts that have a shingle, or of the duplicates that differ by a word
MOST_DUPLICATES = 16  # texts that share a shingle which more of them have are not thereby candidates
MOST_CHARACTERS = 4000  # that are read of one text
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts in which a letter is a word
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")


class _Terms(NamedTuple):
    """The hashed words, or shingles, of some texts."""

    hashes: Array
    rows: Array  # the text that each is from, rising
    texts: int  # how many there are

    def without(self, hashes: Array) -> "_Terms":
        kept = ~np.isin(self.hashes, hashes)
        return _Terms(self.hashes[kept], self.rows[kept], self.texts)

    def incidence(self) -> tuple[Matrix, Array]:
        """Returns a matrix (texts, distinct terms) of ones and zeros, and those terms."""
        places, terms = pd.factorize(self.hashes)
        matrix = to_sparse((np.ones(len(places), np.int32), (self.rows, places)), (self.texts, len(terms)))
        matrix.data[:] = 1
        return matrix, terms


@dataclass(frozen=True)
class MinHash(NearHash):
    added_words: Array  # hashes of those by which duplicates often differ, as "Re" or a signature's. They are ignored
    boilerplate: Array  # hashes of the shingles that many unrelated texts have. So are they

    kind, difference = "minhash", "a few words"

    def bands(self, columns: Mapping[str, Column]) -> Array:
        words = _words({name: columns[name] for name in self.columns.tolist()}).without(self.added_words)
        shingles = _shingles(words).without(self.boilerplate)
        rows, starts = np.unique(shingles.rows, return_index=True)
        signature = np.zeros((len(rows), BANDS), np.uint64)
        for seed in range(BANDS * VALUES_PER_BAND if len(rows) else 0):
            signature[:, seed % BANDS] += np.minimum.reduceat(mix(shingles.hashes, seed), starts)
        whole = np.zeros(words.texts, np.uint64)  # a text with no shingle left matches only the same words
        np.add.at(whole, words.rows, words.hashes)
        bands = np.repeat(whole[:, None], BANDS, axis=1)
        bands[rows] = signature
        return bands


def find_edits(columns: Mapping[str, Column], others: Array, least_pairs: float) -> tuple[MinHash, Array] | None:
    """Returns a hash for the near-duplicates among these distinct rows and (pairs, 2) of them, or None.

    `columns` are texts. `others` is each row's hash in the other columns, in which duplicates are equal.
    Real texts resemble each other by all degrees, so there must be more duplicates than merely related texts.
    """
    words = _words(dict(sorted(columns.items())))
    shingles = _shingles(words)
    shingles = shingles.without(_boilerplate(shingles))
    matrix = shingles._replace(hashes=shingles.hashes + others[shingles.rows]).incidence()[0]
    pairs, sizes = _most_similar_pairs(matrix), np.diff(matrix.indptr)
    if len(pairs) < least_pairs:
        return None
    shared = matrix[pairs[:, 0]].multiply(matrix[pairs[:, 1]]).sum(axis=1)
    containment = shared / sizes[pairs].min(axis=1)
    pairs, related = pairs[containment >= CONTAINED], np.count_nonzero(containment >= RELATED)
    if len(pairs) < max(least_pairs, related / 2):
        return None

    has_word, vocabulary = words.incidence()
    differences = abs(has_word[pairs[:, 0]] - has_word[pairs[:, 1]]).sum(axis=0)
    added = np.sort(vocabulary[differences >= max(BOILERPLATE_SHARE * len(pairs), 3)])
    return MinHash(np.array(sorted(columns)), added, _boilerplate(_shingles(words.without(added)))), pairs


def _most_similar_pairs(matrix: Matrix) -> Array:
    """Pairs each text with the one that shares most of its rare shingles, if any does."""
    texts = matrix.sum(axis=0)
    rare = matrix[:, np.flatnonzero((texts > 1) & (texts <= MOST_DUPLICATES))]
    shared = (rare @ rare.T).tocoo()
    first, second, count = (each[shared.row != shared.col] for each in (shared.row, shared.col, shared.data))
    order = np.lexsort((second, -count, first))
    best = order[np.unique(first[order], return_index=True)[1]]
    return np.unique(np.sort(np.column_stack([first[best], second[best]]), axis=1), axis=0)


def _boilerplate(shingles: _Terms) -> Array:
    """Returns the hashes of the shingles that too many texts have to be a sign of duplicates."""
    matrix, hashes = shingles.incidence()
    return np.sort(hashes[matrix.sum(axis=0) > max(BOILERPLATE_SHARE * shingles.texts, MOST_DUPLICATES)])


def _words(columns: Mapping[str, Categories]) -> _Terms:
    """Splits the texts into hashed words. A row's texts count as one. Case and punctuation do not count."""
    texts = zip(*(np.array([*each.names, ""], object)[each.codes] for each in columns.values()), strict=True)
    words = [_WORD.findall(" ".join(text[:MOST_CHARACTERS] for text in row).casefold()) for row in texts]
    places, vocabulary = pd.factorize(np.array(list(chain.from_iterable(words)), object))
    hashes = np.array(list(map(text_hash, vocabulary)), np.uint64)[places]
    return _Terms(hashes, np.repeat(np.arange(len(words)), list(map(len, words))), len(words))


def _shingles(words: _Terms) -> _Terms:
    """Hashes each run of three words in a text."""
    hashes = mix(mix(words.hashes[:-2]) + words.hashes[1:-1]) + words.hashes[2:]
    in_one_text = words.rows[:-2] == words.rows[2:]
    return _Terms(hashes[in_one_text], words.rows[2:][in_one_text], words.texts)
