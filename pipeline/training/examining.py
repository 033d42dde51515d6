"""Finding a window's broken days with a model: the champion before the fit, and the tested model after it."""

from collections import Counter
from dataclasses import replace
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
from svm_core.stored.matrices import Array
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
        predictions = Predictions(rows.groups, rows.truth, predicted, of_classes, _for_the_second_class(model, rows))
    else:  # what the model flags stands in for the label, and nothing foresees it
        daily = DailyLabels(Counter(zip(rows.groups.tolist(), predicted.tolist(), strict=True)))
        predictions = Predictions(rows.groups, predicted, np.zeros_like(predicted), of_classes)
    return Examined(rows, broken_days(predictions, odd_day_numbers(daily).tolist(), window.first_test_day))


def _for_the_second_class(model: Model, rows: RowScores) -> Array | None:
    if not isinstance(model, ClassModel) or len(model.classes) != 2:
        return None
    return np.asarray(rows.scores.score if model.classifier.positive else -rows.scores.score)


def broken_for(champion: Model, target: Target, window_rows: TestRows, daily: DailyLabels) -> list[int] | None:
    """Returns the days that the champion finds broken, or None if it cannot score these rows."""
    try:
        return examine(champion, task_of(champion).rival_target(champion, target)[0], window_rows, daily).broken.all
    except DataError:  # which the gate will report
        return None


def on_sound_days(test: TestRows, examined: Examined, by_champion: list[int] | None) -> tuple[TestRows, list[str]]:
    """Returns the test rows that the gate judges by, and the days that those leave out.

    The champion must find a day broken too, or a model could drop the days on which it is bad. And most test days must
    be left, or what looks broken may be the world as it now is.
    """
    window = test.split.window
    assert window is not None
    tested = {day for day in examined.rows.groups.tolist() if day >= window.first_test_day}
    broken = tested.intersection(examined.broken.all, tested if by_champion is None else by_champion)
    days = list(map(day_text, sorted(broken))) if 2 * len(broken) < len(tested) else []
    return replace(test, split=test.split.skipping(window.column, days)), days
