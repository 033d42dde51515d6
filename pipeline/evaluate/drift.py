"""A small profile of the rows that a model knows, and what has drifted in rows that it meets later."""

from collections.abc import Mapping
from typing import Any

from pipeline.columns.kinds import kind_for
from pipeline.columns.profiles import Judge, Shift
from pipeline.columns.restated_time import off_the_calendar
from pipeline.columns.sampling import RowSample
from pipeline.evaluate.attributions.background import has_no_marginal, measured_offsets
from pipeline.evaluate.explain import FREE_WORK, row_work
from svm_core.stored.classifier import BLOCK_VALUES
from svm_core.stored.columns import at_rows
from svm_core.stored.model import Model
from svm_core.threads import usable_cores

FAR_FOR_NULLS = 0.05
LEAST_OFFSET_ROWS = 400  # whose mean has an error of a twentieth of their spread


def profile_of(model: Model, sample: RowSample, summaries: Mapping[str, Any]) -> dict[str, Any]:
    """Profiles the model's columns. `outcome_drift.py` adds that of the predictions and the label."""
    columns: dict[str, dict[str, Any]] = {}
    for spec in model.preprocessor.inputs:
        kind, column = kind_for(spec), sample.columns[spec.name]
        columns[spec.name] = {"nulls": float(kind.is_null(column).mean())}
        columns[spec.name] |= kind.profile(spec, column, summaries[spec.name])
    for name, offsets in _offsets(model, sample).items():
        columns[name]["offsets"] = offsets
    return {"rows": len(sample), "columns": columns}


def _offsets(model: Model, sample: RowSample) -> dict[str, list[float]]:
    """The `measured_offsets`, from as many rows of the sample as are cheap to score."""
    preprocessor = model.preprocessor
    if not any(map(has_no_marginal, preprocessor.inputs)):
        return {}
    X = preprocessor.transform(at_rows(sample.columns, slice(LEAST_OFFSET_ROWS)))
    rows = min(
        max(LEAST_OFFSET_ROWS, int(FREE_WORK / row_work(model, X))), BLOCK_VALUES // len(model.machine.intercepts)
    )
    X = preprocessor.transform(at_rows(sample.columns, slice(max(rows, 1))))
    return measured_offsets(model, X, usable_cores())


def drift_of(model: Model, sample: RowSample) -> list[Shift]:
    """Returns what has drifted in those of the model's columns that the sample has."""
    if model.profile is None or not len(sample):
        return []
    found, judge = [], Judge.of(model, sample.drawn_from)
    for spec in (spec for spec in model.preprocessor.inputs if spec.name in sample.columns):
        then, column = model.profile["columns"][spec.name], sample.columns[spec.name]
        kind = kind_for(spec)
        nulls = kind.is_null(column)
        # A column that has gone blank is reported even if whole days were blank before.
        of_nulls = judge.by_day(0 if nulls.all() else then.get("null_day_correlation", 0))
        if of_nulls.moved(then["nulls"], model.profile["rows"], nulls.mean(), len(nulls), FAR_FOR_NULLS) is not None:
            found.append(Shift(spec.name, kind.null_drift, (then["nulls"], nulls.mean())))
        if nulls.all():
            continue
        if "calendar" in then:
            found += off_the_calendar(spec.name, column, then["calendar"], model.profile["rows"], judge)
        else:
            found += kind.drift(spec, column, then, judge.by_day(then.get("day_correlation", 0)))
    return found
