"""Whether a model does better than one that gives every row the same answer."""

from enum import IntEnum

import numpy as np
from scipy.special import rel_entr

from svm_core.stored.matrices import Array

# The lead that is clear, in standard errors. Noise reaches 3 about once in 700 jobs. On a few dozen rows only a nearly
# flawless model could, so there 2 will do, if that is a lead of a quarter of the way from chance to flawless.
CLEAR_ERRORS, LEAST_ERRORS, LARGE_LEAD = 3, 2, 0.25


class Skill(IntEnum):
    DEGENERATE = 0  # it is such a model, or as useless. Stored models have these names
    NONE = 1
    DOUBTFUL = 2
    CLEAR = 3

    @classmethod
    def of_lead(cls, errors: float, rows: float, independence: float) -> "Skill":
        """From a lead over chance, in standard errors. `independence` is what each of its rows is worth."""
        if errors <= 1e-6:
            return cls.NONE
        needed = np.clip(LARGE_LEAD * np.sqrt(rows), LEAST_ERRORS, CLEAR_ERRORS)
        return cls.CLEAR if errors * np.sqrt(independence) >= needed else cls.DOUBTFUL

    @classmethod
    def of_classes(cls, confusion: Array, independence: float) -> "Skill | None":
        """From rows by true and predicted class. None if they hold one class, on which a constant is perfect."""
        actual, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
        if np.count_nonzero(actual) < 2:
            return None
        if np.count_nonzero(predicted) < 2:
            return cls.DEGENERATE
        telling = np.flatnonzero((actual > 0) & (predicted > 0))
        leads = [_lead(confusion[at, at], actual[at], predicted[at], actual.sum()) for at in telling]
        # The leads of k classes have k - 1 degrees of freedom: of two classes, they are one and the same.
        errors = np.mean(leads) * np.sqrt(max(len(leads) - 1, 1)) if leads else 0
        return cls.of_lead(errors, actual.sum(), independence)


def _lead(hits: int, actual: int, predicted: int, rows: int) -> float:
    """For one class against the rest: the signed root of the G-test, which holds for few hits too."""
    table = np.array([[hits, actual - hits], [predicted - hits, rows - actual - predicted + hits]], float)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / rows
    return float(np.sign(hits - expected[0, 0]) * np.sqrt(max(2 * rel_entr(table, expected).sum(), 0)))
