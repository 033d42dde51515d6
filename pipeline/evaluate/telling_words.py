"""Which words of a text move a row's score."""

import re
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from pipeline.evaluate.row_scores import scores_at, with_features
from svm_core.stored.columns import Categories
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.model import Model
from svm_core.stored.text_score import TextScore
from svm_core.stored.words import is_unspaced, words_of

NAMED_WORDS, TRIED_WORDS = 3, 8
BLOCK_ROWS = 256


def telling_words(
    model: Model, at: int, column: Categories, X: Matrix, attributions: Array, typical: Matrix, threads: int
) -> list[list[str]]:
    """For each row, the words whose removal undoes most of `attributions`, the effect of the model's input `at`.

    Removing each word in turn would take time by the square of a text's length. So every word is first scored alone,
    in the prepared row `typical`, and only a row's likeliest few are removed.
    """
    spec, found = model.preprocessor.inputs[at], list[list[str]]()
    for top in range(0, X.shape[0], BLOCK_ROWS):
        rows = slice(top, top + BLOCK_ROWS)
        texts = [words_of(column.names[code]) if code >= 0 else [] for code in column.codes[rows].tolist()]
        if isinstance(spec, TextScore):
            found += _telling(_ByTextScores(spec, Categories(column.codes[rows], column.names)), texts)
        else:
            found += _telling(_ByModel(model, at, X[rows], np.sign(attributions[rows]), typical, threads), texts)
    return found


def _readable(words: list[str]) -> Iterator[str]:
    """In a script without spaces one character says little, so neighbours are taken in pairs."""
    unspaced = [False, *(not word.isascii() and is_unspaced(word[0]) for word in words), False]
    for at, word in enumerate(words):
        before, own, after = unspaced[at : at + 3]
        if own and after:
            yield f"{word} {words[at + 1]}"
        elif not (own and before):
            yield word


def _without(words: list[str], word: str) -> str:
    return re.sub(f" {re.escape(word)}(?= )", "", f" {' '.join(words)} ")


class _Judge(Protocol):
    """Measures how much words add to the effect of a text, in a block of rows."""

    def undone(self, rows: Array, shorter: list[str]) -> Array:
        """Returns how much of each row's effect goes, if the row has the shorter text."""

    def alone(self, words: list[str]) -> Callable[[int, Array], Array]:
        """Returns a function of a row and some places in `words`, that is highest for those that suit its effect."""


def _telling(judge: _Judge, texts: list[list[str]]) -> list[list[str]]:
    tried = [(row, word) for row, words in enumerate(_likeliest(judge, texts)) for word in words]
    found: list[list[str]] = [[] for _ in texts]
    if not tried:
        return found
    moves = judge.undone(np.array([row for row, _ in tried]), [_without(texts[row], word) for row, word in tried])
    for place in np.argsort(-moves, kind="stable").tolist():
        row, word = tried[place]
        if moves[place] > 0 and len(found[row]) < NAMED_WORDS:
            found[row].append(word.replace(" ", ""))
    return found


def _likeliest(judge: _Judge, texts: list[list[str]]) -> list[list[str]]:
    distinct = [list(dict.fromkeys(_readable(words))) for words in texts]
    longer = [row for row, words in enumerate(distinct) if len(words) > TRIED_WORDS]
    if not longer:
        return distinct
    places = {word: at for at, word in enumerate(dict.fromkeys(w for row in longer for w in distinct[row]))}
    alone = judge.alone(list(places))
    for row in longer:
        order = np.argsort(-alone(row, np.array([places[word] for word in distinct[row]])), kind="stable")
        distinct[row] = [distinct[row][at] for at in order[:TRIED_WORDS]]
    return distinct


class _ByTextScores:
    """Judges words by how far they take a text's linear scores from their mean, which is zero.

    The kernel model's own score is level over wide ranges of these, where no single word would move it.
    """

    def __init__(self, spec: TextScore, column: Categories) -> None:
        self.spec, self.scores = spec, spec.scores(column, spec.coefficients)

    def undone(self, rows: Array, shorter: list[str]) -> Array:
        return np.asarray(((self.scores[rows] - self._scored(shorter)) * self.scores[rows]).sum(axis=1))

    def alone(self, words: list[str]) -> Callable[[int, Array], Array]:
        scores = self._scored(words)
        return lambda row, places: scores[places] @ self.scores[row]

    def _scored(self, texts: list[str]) -> Array:
        return self.spec.scores(Categories(np.arange(len(texts)), texts), self.spec.coefficients)


class _ByModel:
    """Judges words by the model's score."""

    def __init__(self, model: Model, at: int, X: Matrix, directions: Array, typical: Matrix, threads: int) -> None:
        self.model, self.at, self.X, self.directions, self.threads = model, at, X, directions, threads
        self.typical, self.scores = typical, model.score(X, threads)

    def undone(self, rows: Array, shorter: list[str]) -> Array:
        first = scores_at(self.scores, rows)
        moves = first.score - self.model.rescored(self._scored(self.X[rows], shorter), first)
        return np.asarray(moves * self.directions[rows])

    def alone(self, words: list[str]) -> Callable[[int, Array], Array]:
        scores = self._scored(self.typical[np.zeros(len(words), int)], words)

        def values(row: int, places: Array) -> Array:
            own = self.model.rescored(scores_at(scores, places), scores_at(self.scores, np.full(len(places), row)))
            return np.asarray(own * self.directions[row])

        return values

    def _scored(self, X: Matrix, texts: list[str]) -> Any:
        """These rows, with these texts in place of their own."""
        preprocessor = self.model.preprocessor
        spec = preprocessor.inputs[self.at]
        features = spec.encode(Categories(np.arange(len(texts)), texts), None)
        if preprocessor.scaling:
            features.data *= preprocessor.scaling.factor[preprocessor.spans[self.at]][features.indices]
        return self.model.score(with_features(X, preprocessor.spans[self.at], features), self.threads)
