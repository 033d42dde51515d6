"""Which words of a text move a row's score."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from pipeline.evaluate.row_scores import scores_at, with_features
from svm_core.stored.columns import Categories
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.model import Model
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
    found: list[list[str]] = []
    for top in range(0, X.shape[0], BLOCK_ROWS):
        rows = slice(top, top + BLOCK_ROWS)
        texts = [words_of(column.names[code]) if code >= 0 else [] for code in column.codes[rows].tolist()]
        found += _Block(model, at, X[rows], np.sign(attributions[rows]), threads).telling(texts, typical)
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


class _Block:
    def __init__(self, model: Model, at: int, X: Matrix, directions: Array, threads: int) -> None:
        self.model, self.at, self.X, self.directions, self.threads = model, at, X, directions, threads
        self.scores = model.score(X, threads)

    def telling(self, texts: list[list[str]], typical: Matrix) -> list[list[str]]:
        tried = [(row, word) for row, words in enumerate(self._likeliest(texts, typical)) for word in words]
        found: list[list[str]] = [[] for _ in texts]
        if not tried:
            return found
        rows = np.array([row for row, _ in tried])
        shorter = [_without(texts[row], word) for row, word in tried]
        first = scores_at(self.scores, rows)
        moves = (first.score - self.model.rescored(self._scored(self.X[rows], shorter), first)) * self.directions[rows]
        for place in np.argsort(-moves, kind="stable").tolist():
            row, word = tried[place]
            if moves[place] > 0 and len(found[row]) < NAMED_WORDS:
                found[row].append(word.replace(" ", ""))
        return found

    def _likeliest(self, texts: list[list[str]], typical: Matrix) -> list[list[str]]:
        distinct = [list(dict.fromkeys(_readable(words))) for words in texts]
        longer = [row for row, words in enumerate(distinct) if len(words) > TRIED_WORDS]
        if not longer:
            return distinct
        places = {word: at for at, word in enumerate(dict.fromkeys(w for row in longer for w in distinct[row]))}
        alone = self._scored(typical[np.zeros(len(places), int)], list(places))
        for row in longer:
            own = scores_at(alone, np.array([places[word] for word in distinct[row]]))
            values = self.model.rescored(own, scores_at(self.scores, np.full(len(distinct[row]), row)))
            order = np.argsort(-values * self.directions[row], kind="stable")
            distinct[row] = [distinct[row][at] for at in order[:TRIED_WORDS]]
        return distinct

    def _scored(self, X: Matrix, texts: list[str]) -> Any:
        """These rows, with these texts in place of their own."""
        preprocessor = self.model.preprocessor
        spec = preprocessor.inputs[self.at]
        features = spec.encode(Categories(np.arange(len(texts)), texts), None)
        if preprocessor.scaling:
            features.data *= preprocessor.scaling.factor[preprocessor.spans[self.at]][features.indices]
        return self.model.score(with_features(X, preprocessor.spans[self.at], features), self.threads)
