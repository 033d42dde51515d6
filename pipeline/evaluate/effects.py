"""How the mean score goes with each important column, when the same rows are all given one value of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.evaluate.explain import row_work
from pipeline.evaluate.row_scores import with_features
from pipeline.prepare.sampling import RowSample
from svm_core.stored.class_model import ClassModel
from svm_core.stored.columns import Categories, Column
from svm_core.stored.inputs import Category, Number
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model

MOST_COLUMNS, MOST_VALUES, MOST_CATEGORIES, MOST_CLASSES = 8, 11, 8, 6
# Beyond this many multiply-adds there are fewer rows, and at LEAST_ROWS fewer columns.
MOST_WORK, MOST_ROWS, LEAST_ROWS = 2e9, 100, 8


class Effect(NamedTuple):
    column: str
    kind: str  # the input's
    values: list[Any]  # numbers that rise, or categories from the commonest, with None for null
    scores: Array  # (lines, values)


class Effects(NamedTuple):
    rows: int
    classes: list[Any]  # that a higher score speaks for, one for each line; none in a regression
    columns: list[Effect]


def effects(model: Model, sample: RowSample, importance: Sequence[Mapping[str, Any]], threads: int) -> Effects:
    """Beyond two classes, the lines are the leads of those that the columns move most."""
    steps, tried = model.preprocessor, _tried_values(model, sample, importance)
    if not tried:
        return Effects(0, [], [])
    height = min(len(sample), MOST_ROWS)
    columns = {name: _take(column, np.arange(height + MOST_VALUES) % height) for name, column in sample.columns.items()}
    for name, values in tried.items():  # the last rows carry the values, so that one pass prepares everything
        _put(columns[name], height, values)
    X = steps.transform(columns)

    affordable, needed = MOST_WORK / row_work(model, X), np.cumsum([len(values) for values in tried.values()])
    count = max(1, int(np.sum(needed * LEAST_ROWS <= affordable)))
    rows = int(np.clip(affordable // needed[count - 1], 1, height))
    places, found = {spec.name: at for at, spec in enumerate(steps.inputs)}, []
    for name, values in list(tried.items())[:count]:
        span, (value, row) = steps.spans[places[name]], np.divmod(np.arange(len(values) * rows), rows)
        scores = model.score(with_features(X[row], span, X[:, span][height + value]), threads)
        lines = scores.leads if isinstance(model, ClassModel) and len(model.classes) > 2 else scores.score
        means = lines.reshape(len(values), rows, -1).mean(axis=1).T
        found.append(Effect(name, steps.inputs[places[name]].kind, values, means))
    if not isinstance(model, ClassModel):
        return Effects(rows, [], found)
    if len(model.classes) == 2:
        return Effects(rows, [model.positive], found)
    moved = np.sum([np.ptp(each.scores, axis=1) for each in found], axis=0)
    shown = np.sort(np.argsort(-moved, kind="stable")[:MOST_CLASSES])
    found = [each._replace(scores=each.scores[shown]) for each in found]
    return Effects(rows, [model.classes[at] for at in shown], found)


def _tried_values(model: Model, sample: RowSample, importance: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """By column, the most important first."""
    usable = {spec.name for spec in model.preprocessor.inputs if isinstance(spec, Number | Category)}
    tried: dict[str, list[Any]] = {}
    for name in (each["column"] for each in importance if each["importance"] and each["column"] in usable):
        column = sample.columns[name]
        values = _commonest(column) if isinstance(column, Categories) else _quantiles(column[:, 0])
        if len(values) > 1:
            tried[name] = values
        if len(tried) == MOST_COLUMNS:
            break
    return tried


def _commonest(column: Categories) -> list[Any]:
    counts, names = np.bincount(column.codes + 1), [None, *column.names]
    return [names[at] for at in np.argsort(-counts, kind="stable")[:MOST_CATEGORIES] if counts[at]]


def _quantiles(values: Array) -> list[Any]:
    """Values that occur. Where a few fill most rows, as zero does in a column of rare gains, the others get a share."""
    values = values[~np.isnan(values)]
    found = np.unique(values)
    if len(found) > MOST_VALUES:
        found = _spread(values, MOST_VALUES)
        if 2 * len(found) < MOST_VALUES:
            found = np.union1d(found, _spread(values[~np.isin(values, found)], MOST_VALUES - len(found)))
    return list(found.astype(float).tolist())


def _spread(values: Array, count: int) -> Array:
    return np.unique(np.quantile(values, np.linspace(0.02, 0.98, count), method="nearest"))


def _take(column: Column, rows: Array) -> Column:
    return Categories(column.codes[rows], column.names) if isinstance(column, Categories) else column[rows]


def _put(column: Column, start: int, values: list[Any]) -> None:
    span = slice(start, start + len(values))
    if isinstance(column, Categories):
        column.codes[span] = [-1 if name is None else column.names.index(name) for name in values]
    else:
        column[span, 0] = values
