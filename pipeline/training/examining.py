"""Finding a window's broken days with a model: the champion before the fit, and the tested model after it."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from pipeline.columns.targets import Target
from pipeline.data.times import day_text
from pipeline.errors import DataError
from pipeline.evaluate.broken_days import BrokenDays, Predictions, broken_days
from pipeline.evaluate.daily_scores import daily_scores
from pipeline.evaluate.odd_days import odd_day_numbers
from pipeline.evaluate.row_scores import RowScores
from pipeline.evaluate.testing import TestRows
from pipeline.prepare.first_pass import DailyLabels
from pipeline.tasks import task_of
from svm_core.stored.class_model import ClassModel
from svm_core.stored.model import Model


class Examined(NamedTuple):
    rows: RowScores  # some of each day
    broken: BrokenDays


def examine(model: Model, target: Target, window_rows: TestRows, daily: DailyLabels) -> Examined:
    window, rows = window_rows.split.window, daily_scores(model, target, window_rows, daily)
    assert window is not None
    of_classes = isinstance(model, ClassModel)
    predicted = rows.scores.codes if of_classes else rows.scores.score
    if task_of(model).learns_label:
        predictions = Predictions(rows.groups, rows.truth, predicted, of_classes)
    else:  # what the model flags stands in for the label, and nothing foresees it
        daily = DailyLabels(Counter(zip(rows.groups.tolist(), predicted.tolist(), strict=True)))
        predictions = Predictions(rows.groups, predicted, np.zeros_like(predicted), of_classes)
    return Examined(rows, broken_days(predictions, odd_day_numbers(daily).tolist(), window.first_test_day))


def broken_training_days(champion: Model, target: Target, window_rows: TestRows, daily: DailyLabels) -> list[str]:
    """Without this, a broken day would spoil each night's model until it had left the window."""
    window = window_rows.split.window
    assert window is not None
    try:
        found = examine(champion, task_of(champion).rival_target(champion, target)[0], window_rows, daily)
    except DataError:  # it cannot score these rows, which the gate will report
        return []
    return [day_text(day) for day in found.broken.all if day < window.first_test_day]
