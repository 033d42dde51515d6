"""How far chance moves a validation error, and so which differences between two of them are clear."""

import math

import numpy as np

from pipeline.columns.targets import Classes
from pipeline.search.result import Validation
from pipeline.search.trials import Trial


def sampling_error(loss: float, rows: int, of_classes: bool) -> float:
    """Returns about one standard error of a loss on so many rows: that of a proportion, or of a mean square."""
    rows = max(rows, 1)
    return math.sqrt(max(loss * (1 - loss), 0) / rows) if of_classes else loss * math.sqrt(2 / rows)


def error_by_rows(loss: float, validation: Validation, target: object) -> float:
    """The `sampling_error` of this validation. It is at least one row's worth, even for a perfect model."""
    rows, of_classes = validation.telling_rows or validation.scorer.validation_rows, isinstance(target, Classes)
    return max(sampling_error(loss, rows, of_classes), 1 / rows if validation.scorer.direction > 0 else 0.0)


def error_by_folds(metric: str, trial: Trial, other: Trial | None = None) -> float:
    """Returns the standard error over the folds of a trial's score, or of its lead over `other`.

    Folds in time differ by much more than their rows explain, since each is one period with its own events.
    """
    values = np.array(trial.by_fold(metric))
    if other and len(other.scores) == len(values):
        values = values - other.by_fold(metric)
    return float(np.nan_to_num(values.std(ddof=1) / math.sqrt(len(values)))) if len(values) > 1 else 0.0
