"""Whether a model does better than one that gives every row the same answer."""

from enum import IntEnum

import numpy as np

from pipeline.evaluate.class_summary import ClassSummary

CLEAR_ERRORS = 2  # standard errors above a constant's balanced accuracy


class Skill(IntEnum):
    DEGENERATE = 0  # it is such a model, or as useless. Stored models have these names
    NONE = 1
    DOUBTFUL = 2
    CLEAR = 3

    @classmethod
    def of(cls, summary: ClassSummary) -> "Skill | None":
        """None if the rows hold one class, on which a constant is perfect."""
        actual = summary.confusion[:-1].sum(axis=1)
        if (present := actual > 0).sum() < 2:
            return None
        if np.count_nonzero(summary.predicted) < 2:
            return cls.DEGENERATE
        # A model that ignores its rows has, for each class, a recall of the share of rows that it gives that class.
        shares = (summary.predicted / summary.rows)[present]
        lead = np.sum(np.diag(summary.confusion)[present] / actual[present]) - 1
        error = np.sqrt(np.sum(shares * (1 - shares) / actual[present]))
        return cls.NONE if lead <= 1e-12 else cls.DOUBTFUL if lead < CLEAR_ERRORS * error else cls.CLEAR
