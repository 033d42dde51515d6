"""Everything that the metrics and pictures need from scored rows, in a form that adds up across blocks."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from svm_core.stored.classifier import Scores
from svm_core.stored.matrices import Array

SKETCH_VALUES = 200_000  # over all classes
RELIABILITY_BINS = 10


@dataclass(frozen=True)
class Sketch:
    """Counts by value: exact up to `size` distinct values, then in bins of equal mass."""

    values: Array  # rising; a bin has its least
    counts: Array  # (values, kinds)
    size: int

    @classmethod
    def of(cls, values: Array, counts: Array, size: int) -> "Sketch":
        order = np.argsort(values, kind="stable")
        values, counts = values[order], counts[order].astype(np.int64)
        starts = np.flatnonzero(np.diff(values, prepend=-np.inf))
        if len(starts) > size:
            mass = (np.cumsum(counts.sum(axis=1)) - counts.sum(axis=1))[starts] * (size / counts.sum())
            starts = starts[np.flatnonzero(np.diff(mass.astype(int), prepend=-1))]
        return cls(values[starts], np.add.reduceat(counts, starts) if len(starts) else counts, size)

    def __add__(self, other: "Sketch") -> "Sketch":
        return Sketch.of(
            np.concatenate([self.values, other.values]), np.concatenate([self.counts, other.counts]), self.size
        )

    def quantiles(self, shares: list[float]) -> Array:
        running = np.cumsum(self.counts.sum(axis=1))
        return np.asarray(self.values[np.searchsorted(running, np.multiply(shares, running[-1]))])


@dataclass(frozen=True)
class ClassSummary:
    confusion: Array  # (classes + 1, classes): true by predicted; the last row is labels that the model lacks
    rankings: list[Sketch]  # for each class against the rest (two classes: the positive one only): others, members
    margins: list[Sketch]  # of y * g(x), for each true class
    losses: Array  # sums of the log loss and the Brier score
    reliability: Array  # (bins, 3): rows, claimed probability, hits
    positive: int  # of two classes, the one that the metrics are about
    unknown: frozenset[int] = frozenset()  # the codes of the labels that the model lacks

    @property
    def rows(self) -> int:
        return int(self.confusion.sum())

    @property
    def actual(self) -> Array:
        """Rows by true class."""
        return np.asarray(self.confusion[:-1].sum(axis=1))

    @property
    def predicted(self) -> Array:
        """Rows by predicted class."""
        return np.asarray(self.confusion.sum(axis=0))

    @property
    def leads(self) -> Sketch:
        """The margins of all classes together."""
        return reduce(operator.add, self.margins)

    def __add__(self, other: "ClassSummary") -> "ClassSummary":
        rankings, margins = (
            list(map(operator.add, self.rankings, other.rankings)),
            list(map(operator.add, self.margins, other.margins)),
        )
        return ClassSummary(
            self.confusion + other.confusion,
            rankings,
            margins,
            self.losses + other.losses,
            self.reliability + other.reliability,
            self.positive,
            self.unknown | other.unknown,
        )


def summarise_classes(scores: Scores, codes: Array, positive: int, values: int = SKETCH_VALUES) -> ClassSummary:
    """`codes` is negative for a label that the model does not know, which counts as an error."""
    classes = scores.by_class.shape[1]
    truth = np.where(codes < 0, classes, codes).astype(np.int64)
    size = max(500, values // (1 if classes == 2 else classes))
    confusion = np.bincount(truth * classes + scores.codes, minlength=(classes + 1) * classes).reshape(-1, classes)
    ranked = scores.by_class if scores.probabilities is None or classes == 2 else scores.probabilities
    rankings = [
        Sketch.of(ranked[:, c], np.column_stack([truth != c, truth == c]), size)
        for c in ([positive] if classes == 2 else range(classes))
    ]
    leads = (scores.leads[truth == c, c] for c in range(classes))
    margins = [Sketch.of(own, np.ones((len(own), 1)), size // 10) for own in leads]
    losses, reliability = np.zeros(2), np.zeros((RELIABILITY_BINS, 3))
    if (probabilities := scores.probabilities) is not None:
        hits = truth[:, None] == np.arange(classes)
        losses[0] = -np.log(np.maximum(np.sum(probabilities * hits, axis=1), np.finfo(float).eps)).sum()
        losses[1] = np.sum((probabilities - hits) ** 2) / (2 if classes == 2 else 1)  # as scikit-learn
        claimed, right = (
            (probabilities[:, positive], hits[:, positive])
            if classes == 2
            else (probabilities[np.arange(len(truth)), scores.codes], truth == scores.codes)
        )
        bins = np.minimum((claimed * RELIABILITY_BINS).astype(int), RELIABILITY_BINS - 1)
        reliability = np.column_stack(
            [np.bincount(bins, each, RELIABILITY_BINS) for each in (None, claimed, right)]
        ).astype(float)
    return ClassSummary(
        confusion, rankings, margins, losses, reliability, positive, frozenset(codes[codes < 0].tolist())
    )
