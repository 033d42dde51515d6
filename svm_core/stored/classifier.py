"""From decision values to classes, scores and probabilities."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .curve import CalibrationCurve
from .machines import Machine
from .matrices import Array, Matrix

BLOCK_VALUES = 4 << 20
LEAST_PROBABILITY = 1e-7  # of one pair, as in LIBSVM


class Scores(NamedTuple):
    codes: Array  # the predicted class
    score: Array  # two classes: g(x), signed for the positive class. More: the predicted class's lead
    by_class: Array  # (rows, classes); larger means more likely
    leads: Array  # (rows, classes): y * g(x) against the class's closest rival, were it the true one
    probabilities: Array | None


@dataclass(frozen=True)
class Classifier:
    """With two classes the machine has one output, which is positive for the second.

    With more it has one for each pair (first, second) in `combinations` order, positive for the second, if
    `pairwise`; else one for each class.
    """

    machine: Machine
    n_classes: int
    pairwise: bool
    softmax: bool = False  # the outputs are log-odds
    platt: Array | None = None  # (outputs, 2): P(positive) = sigmoid(a * g + b)
    class_weights: Array | None = None  # of the fit. With probabilities, the greatest weight * probability wins
    positive: int = 1  # of two classes, the one that `score` speaks for
    threshold: float | None = None  # the positive class is predicted where `score` is above it, whatever else holds
    zero_votes_second: bool = False  # as in LIBSVM; for the estimators, and not stored
    curve: CalibrationCurve | None = None  # gives probabilities, which take no part in the predicted class
    probability_threshold: float | None = None  # `threshold` as a probability. Within rounding of it, this one decides

    @property
    def has_probabilities(self) -> bool:
        return self.softmax or self.platt is not None or self.curve is not None

    @property
    def pairs(self) -> Array:
        return np.argwhere(np.arange(self.n_classes)[:, None] < np.arange(self.n_classes))

    @property
    def cut(self) -> float:
        """With two classes, the score at which the prediction changes."""
        if self.threshold is not None or self.platt is None:
            return self.threshold or 0.0
        (slope, offset), odds = self.platt[0], 1 if self.class_weights is None else np.divide(*self.class_weights)
        return float((1 if self.positive else -1) * (np.log(odds) - offset) / slope)

    def cut_at(self, probability: float) -> "Classifier":
        """Returns the classifier that predicts the positive class where its probability is above this."""
        sign = 1 if self.positive else -1
        log_odds = sign * (np.log(probability) - np.log1p(-probability))  # of the second class
        if self.curve is not None:
            decision = self.curve.lead_at(log_odds)
        elif self.platt is not None:
            decision = (log_odds - self.platt[0, 1]) / self.platt[0, 0]
        else:
            decision = log_odds + self.tilt[0]
        return replace(self, threshold=float(sign * decision), probability_threshold=probability)

    @property
    def tilt(self) -> Array:
        """What class weights have added to outputs that are log-odds: the fit took them for frequencies."""
        weights = np.ones(self.n_classes) if self.class_weights is None else self.class_weights
        tilt = np.log(np.where(weights > 0, weights, 1.0))
        return np.diff(tilt) if self.n_classes == 2 else tilt

    def blocks(self, X: Matrix) -> list[Matrix]:
        """Slices short enough that many classes do not need much memory."""
        height = max(1, BLOCK_VALUES // self.n_classes**2)
        return [X] if X.shape[0] <= height else [X[top : top + height] for top in range(0, X.shape[0], height)]

    def decide(self, X: Matrix, threads: int = 1, signs_only: bool = False) -> Array:
        return self.machine.decide_finitely(X, threads, signs_only)

    def predict(self, X: Matrix, threads: int = 1) -> Array:
        if self.platt is not None or self.threshold is not None or not self.pairwise:
            return self.score(X, threads).codes
        votes = (self._votes(self.decide(part, threads, True), self.zero_votes_second) for part in self.blocks(X))
        return np.concatenate([each.argmax(1) for each in votes])

    def score(self, X: Matrix, threads: int = 1) -> Scores:
        parts = zip(*(self._score(self.decide(block, threads)) for block in self.blocks(X)), strict=True)
        return Scores._make(None if part[0] is None else np.concatenate(part) for part in parts)

    def _votes(self, decisions: Array, as_libsvm: bool = False) -> Array:
        second = decisions >= 0 if as_libsvm else decisions > 0
        if self.n_classes == 2:
            return np.hstack([~second, second])
        votes, start = np.zeros((len(decisions), self.n_classes), int), 0
        for first in range(self.n_classes - 1):
            wins = second[:, start : (start := start + self.n_classes - 1 - first)]
            votes[:, first + 1 :] += wins
            votes[:, first] += wins.shape[1] - wins.sum(axis=1)
        return votes

    def _against(self, values: Array, mirrored: Array, diagonal: float) -> Array:
        """(rows, classes, classes): [:, a, b] is a's value against b."""
        table = np.full((len(values), self.n_classes, self.n_classes), diagonal)
        first, second = self.pairs.T
        table[:, second, first], table[:, first, second] = values, mirrored
        return table

    def _score(self, decisions: Array) -> Scores:
        if self.n_classes == 2:
            by_class = leads = np.hstack([-decisions, decisions])
            codes = (decisions[:, 0] > 0).astype(int)
        elif self.pairwise:
            votes, total = self._votes(decisions), self._against(decisions, -decisions, 0.0).sum(axis=2)
            by_class = votes + total / (3 * (np.abs(total) + 1))  # as scikit-learn: confidence only breaks ties
            codes, leads = votes.argmax(axis=1), self._against(decisions, -decisions, np.inf).min(axis=2)
        else:
            second, best = np.hsplit(np.sort(decisions, axis=1)[:, -2:], 2)
            by_class, codes = decisions, decisions.argmax(axis=1)
            leads = decisions - np.where(decisions == best, second, best)
        probabilities = self._probabilities(decisions, leads)
        if probabilities is not None and self.curve is None:
            codes = (probabilities if self.class_weights is None else probabilities * self.class_weights).argmax(1)
        score = leads[:, self.positive] if self.n_classes == 2 else leads[np.arange(len(codes)), codes]
        if self.probability_threshold is not None and probabilities is not None:
            is_above = probabilities[:, self.positive] > self.probability_threshold
            codes = np.where(is_above, self.positive, 1 - self.positive)
        elif self.threshold is not None:
            codes = np.where(score > self.threshold, self.positive, 1 - self.positive)
        return Scores(codes, score, by_class, leads, probabilities)

    def _probabilities(self, decisions: Array, leads: Array) -> Array | None:
        if not self.has_probabilities:
            return None
        if self.curve is not None:
            logits = self.curve(decisions if self.n_classes == 2 else leads)
        elif self.platt is not None:
            logits = decisions * self.platt[:, 0] + self.platt[:, 1]
        else:
            logits = decisions - self.tilt
        if self.n_classes == 2:
            return _sigmoid(np.hstack([-logits, logits]))
        if self.pairwise and self.curve is None:
            chances = np.clip(_sigmoid(logits), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
            shares = _couple(self._against(chances, 1 - chances, 0.0))
        else:
            logits = logits if self.platt is None else -np.logaddexp(0, -logits)
            shares = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _sigmoid(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def _couple(beats: Array) -> Array:
    """Wu, Lin and Weng (2004): p minimises sum (r_ba p_a - r_ab p_b)^2, up to its sum."""
    quadratic = -beats * beats.transpose(0, 2, 1)
    np.einsum("nii->ni", quadratic)[:] = np.sum(beats**2, axis=1)
    # Adding ones leaves the minimiser on sum(p) = 1 as it is, and makes the matrix invertible.
    return np.asarray(np.maximum(np.linalg.solve(quadratic + 1, np.ones((*beats.shape[:2], 1)))[:, :, 0], 1e-300))
