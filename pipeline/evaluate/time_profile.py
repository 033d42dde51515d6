"""What a profile says of time: which columns restate it, and how much the rows of one day resemble each other."""

from typing import Any

import numpy as np

from pipeline.columns.day_effects import day_correlation
from pipeline.columns.kinds import kind_for
from pipeline.columns.restated_time import DAY, rule_of
from pipeline.columns.sampling import RowSample
from pipeline.evaluate.explain import FREE_WORK, row_work
from pipeline.prepare.first_pass import LABEL, SECONDS, TESTED
from svm_core.stored.class_model import ClassModel
from svm_core.stored.classifier import BLOCK_VALUES
from svm_core.stored.columns import Categories, Column, at_rows
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model
from svm_core.threads import usable_cores

LEAST_SCORED_ROWS = 1000  # with four weeks of them, the F-test finds a correlation of 0.04


def with_time(profile: dict[str, Any], model: Model, dated: RowSample, training_rows: int) -> dict[str, Any]:
    """Adds to a profile. `dated` is `RowStatistics.dated`.

    The test rows help to find a calendar, but say nothing of the usual spread: they may be the days that are broken.
    """
    in_order = at_rows(dated.columns, np.argsort(dated.columns[SECONDS][:, 0], kind="stable"))
    training = at_rows(dated.columns, np.flatnonzero(~dated.columns[TESTED][:, 0]))
    if not len(days := training[SECONDS][:, 0] // DAY):
        return profile
    columns = {name: dict(each) for name, each in profile["columns"].items()}
    for spec in model.preprocessor.inputs:
        kind, column, found = kind_for(spec), training[spec.name], columns[spec.name]
        found["null_day_correlation"] = day_correlation(kind.is_null(column), days)
        if (kind.is_scalar or kind.is_categorical) and (rule := rule_of(in_order[spec.name], in_order[SECONDS][:, 0])):
            found["calendar"] = rule
        elif (values := kind.drifting_values(column)) is not None:
            found["day_correlation"] = day_correlation(values, days)
    count = len(np.unique(days))
    outcomes = {"label": day_correlation(training[LABEL], days), "prediction": _of_predictions(model, training, days)}
    return profile | {"columns": columns, "days": {"count": count, "rows": training_rows / count} | outcomes}


def _of_predictions(model: Model, columns: dict[str, Column], days: Array) -> float:
    """From as many rows as are cheap to score."""
    preprocessor = model.preprocessor
    work = row_work(model, preprocessor.transform(at_rows(columns, slice(100))))
    rows = slice(
        max(1, min(max(LEAST_SCORED_ROWS, int(FREE_WORK / work)), BLOCK_VALUES // len(model.machine.intercepts)))
    )
    scores = model.score(preprocessor.transform(at_rows(columns, rows)), usable_cores())
    return day_correlation(Categories(scores.codes, ()) if isinstance(model, ClassModel) else scores.score, days[rows])
