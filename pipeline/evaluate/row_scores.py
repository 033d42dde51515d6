"""A bounded sample of scored rows, kept row by row so that two models can be compared on the same ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pipeline.duplicates.rule import RowHashes
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_dense, to_sparse

MOST_ROWS, MOST_VALUES = 200_000, 2_000_000  # of scores, over all classes


@dataclass(frozen=True)
class RowScores:
    """Those with the lowest lots, so every model that is scored on the same rows keeps the same ones."""

    size: int
    lots: Array  # a hash of each row's number
    truth: Array
    scores: Any  # the model's named tuple of arrays
    groups: Array  # equal for rows that are not independent: those of one id, or duplicates
    row_hashes: RowHashes  # as the model's record of its training rows has them; empty if it has none

    @classmethod
    def of(cls, lots: Array, truth: Array, scores: Any, groups: Array, row_hashes: RowHashes) -> "RowScores":
        width = max(each.shape[1] if each.ndim > 1 else 1 for each in scores if each is not None)
        return cls(min(MOST_ROWS, MOST_VALUES // width), lots, truth, scores, groups, row_hashes)._trimmed()

    def __len__(self) -> int:
        return len(self.lots)

    def __add__(self, other: "RowScores") -> "RowScores":
        pairs = zip(self.scores, other.scores, strict=True)
        return RowScores(
            self.size,
            np.append(self.lots, other.lots),
            np.append(self.truth, other.truth),
            self.scores._make(None if ours is None else np.concatenate([ours, theirs]) for ours, theirs in pairs),
            np.append(self.groups, other.groups),
            {name: np.append(own, other.row_hashes[name]) for name, own in self.row_hashes.items()},
        )._trimmed()

    def take(self, rows: Array) -> "RowScores":
        row_hashes = {name: own[rows] for name, own in self.row_hashes.items()}
        scores = scores_at(self.scores, rows)
        return RowScores(self.size, self.lots[rows], self.truth[rows], scores, self.groups[rows], row_hashes)

    def independence(self) -> float:
        """What one row is worth as evidence of skill: 1 if all are independent, and a third if each comes thrice.

        This is the inverse of Moulton's factor. Rows of one group count less only as far as both their labels and
        their scores resemble each other.
        """
        places, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)[1:]
        company = np.sum(sizes**2.0) / max(len(self), 1) - 1  # the other rows in a row's group, on average
        if company <= 0:
            return 1.0

        def resemblance(values: Array) -> float:
            ranks = np.sort(values).searchsorted(values).astype(float)
            ranks -= ranks.mean()
            inflation = np.sum(np.bincount(places, ranks) ** 2) / (ranks @ ranks or 1)
            return float(np.clip((inflation - 1) / company, 0, 1))

        return float(1 / (1 + company * resemblance(self.truth) * resemblance(self.scores.score)))

    def _trimmed(self) -> "RowScores":
        return self.take(np.argpartition(self.lots, self.size)[: self.size]) if len(self) > self.size else self


def scores_at(scores: Any, rows: Array) -> Any:
    return scores._make(None if each is None else each[rows] for each in scores)


def with_features(X: Matrix, span: slice, values: Matrix) -> Matrix:
    if is_sparse(X):
        return sparse.hstack([X[:, : span.start], to_sparse(values), X[:, span.stop :]], format="csr")
    changed = X.copy()
    changed[:, span] = to_dense(values)
    return changed
