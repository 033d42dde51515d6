"""Partial dependence: the mean score when the same rows are all given one value of an important column."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.columns.kinds.base import Sweep
from pipeline.columns.sampling import RowSample
from pipeline.evaluate.crosses import CrossedRows
from pipeline.evaluate.explain import row_work
from pipeline.evaluate.row_scores import with_features
from svm_core.stored.class_model import ClassModel
from svm_core.stored.columns import at_rows
from svm_core.stored.matrices import Array, Matrix, to_dense
from svm_core.stored.model import Model

MOST_COLUMNS, MOST_CLASSES = 8, 6
# Beyond this many multiply-adds there are fewer rows, and at LEAST_ROWS fewer columns.
MOST_WORK, MOST_ROWS, LEAST_ROWS = 2e9, 100, 8


class ColumnDependence(NamedTuple):
    column: str
    kind: str  # the input's
    values: list[Any]  # numbers that rise, places on a circle, or categories from the commonest, with None for null
    scores: Array  # (lines, values)
    part: str | None = None  # of a timestamp: the circle that moves the score most


class PartialDependence(NamedTuple):
    rows: int
    classes: list[Any]  # that a higher score speaks for, one for each line; none in a regression
    columns: list[ColumnDependence]


def partial_dependence(
    model: Model, sample: RowSample, importance: Sequence[Mapping[str, Any]], threads: int
) -> PartialDependence:
    """Sweeps the most important columns. Beyond two classes, it shows the leads of those that the columns move most."""
    preprocessor, tried = model.preprocessor, _tried_values(model, sample, importance)
    if not tried:
        return PartialDependence(0, [], [])
    height = min(len(sample), MOST_ROWS)
    sizes = [sum(len(sweep.values) for sweep in sweeps) for sweeps in tried.values()]
    kinds = {spec.name: kind_for(spec) for spec in preprocessor.inputs}
    columns = at_rows(sample.columns, np.arange(height + max(sizes)) % height)
    for name, sweeps in tried.items():  # the last rows carry the values, so that one pass prepares everything
        swept = [(value, sweep.part) for sweep in sweeps for value in sweep.values]
        for at, (each, part) in enumerate(swept, height):
            kinds[name].put(columns[name], at, each, part)
    X, paired = preprocessor.transform(columns), CrossedRows(preprocessor, columns)

    affordable, needed = MOST_WORK / row_work(model, X), np.cumsum(sizes)
    count = max(1, int(np.sum(needed * LEAST_ROWS <= affordable)))
    rows = int(np.clip(affordable // needed[count - 1], 1, height))
    places, found = {spec.name: at for at, spec in enumerate(preprocessor.inputs)}, []
    for name, sweeps in list(tried.items())[:count]:
        span, start, options = preprocessor.spans[places[name]], height, []
        for sweep in sweeps:
            value, row = np.divmod(np.arange(len(sweep.values) * rows), rows)
            given = _given(X, row, span, X[:, span][start : start + len(sweep.values)], value, sweep)
            paired.exchange(given, row, name, start + value)
            means = _mean_scores(model, given, len(sweep.values), threads)
            options.append(
                ColumnDependence(name, preprocessor.inputs[places[name]].kind, sweep.values, means, sweep.part)
            )
            start += len(sweep.values)
        found.append(max(options, key=_movement))
    if not isinstance(model, ClassModel):
        return PartialDependence(rows, [], found)
    if len(model.classes) == 2:
        return PartialDependence(rows, [model.positive], found)
    moved = np.sum([np.ptp(each.scores, axis=1) for each in found], axis=0)
    shown = np.sort(np.argsort(-moved, kind="stable")[:MOST_CLASSES])
    found = [each._replace(scores=each.scores[shown]) for each in found]
    return PartialDependence(rows, [model.classes[at] for at in shown], found)


def _given(X: Matrix, row: Array, span: slice, carried: Matrix, value: Array, sweep: Sweep) -> Matrix:
    """`X[row]` with `carried[value]` in `span`. Other circles stay as they are."""
    given = carried[value]
    if sweep.part:
        null = np.array([each is None for each in sweep.values])
        changes = null[:, None] | (np.ptp(to_dense(carried)[~null], axis=0) > 0)
        given = np.where(changes[value], to_dense(given), to_dense(X[:, span])[row])
    return with_features(X[row], span, given)


def _mean_scores(model: Model, X: Matrix, values: int, threads: int) -> Array:
    """(lines, values). `X` has the same rows once for each value."""
    scores = model.score(X, threads)
    lines = scores.leads if isinstance(model, ClassModel) and len(model.classes) > 2 else scores.score
    return np.asarray(lines.reshape(values, X.shape[0] // values, -1).mean(axis=1).T)


def _movement(column: ColumnDependence) -> float:
    """Without the null, which all the circles of a timestamp share."""
    return float(np.ptp(column.scores[:, [each is not None for each in column.values]], axis=1).sum())


def _tried_values(model: Model, sample: RowSample, importance: Sequence[Mapping[str, Any]]) -> dict[str, list[Sweep]]:
    """Returns the sweeps of each column, the most important column first."""
    kinds = {spec.name: kind_for(spec) for spec in model.preprocessor.inputs}
    tried: dict[str, list[Sweep]] = {}
    for name in (each["column"] for each in importance if each["importance"] and each["column"] in kinds):
        if sweeps := [sweep for sweep in kinds[name].sweeps(sample.columns[name]) if len(sweep.values) > 1]:
            tried[name] = sweeps
        if len(tried) == MOST_COLUMNS:
            break
    return tried
