"""Which raw columns move a model's score: for one row, and over a sample of rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.columns.kinds import kind_for
from pipeline.columns.sampling import RowSample
from pipeline.evaluate.attributions.background import marginals_of, typical_row
from pipeline.evaluate.attributions.explainer import Explainer
from pipeline.evaluate.crosses import CrossedRows, cross_features
from pipeline.evaluate.row_scores import scores_at, with_features
from pipeline.evaluate.telling_words import telling_words
from svm_core.stored.class_model import ClassModel
from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array, Matrix, size_in_bytes, squared_norms
from svm_core.stored.model import Model

# The importance may score this share of the training rows' number, or do this many multiply-adds if that is more.
SHARE_OF_TRAINING, FREE_WORK = 0.04, 2e9
LEAST_ROWS, MOST_ROWS, LEAST_COLUMNS = 100, 500, 10


def row_work(model: Model, X: Matrix) -> float:
    """About the multiply-adds of scoring one row like these."""
    machine, values = model.machine, size_in_bytes(X) / 8 / max(X.shape[0], 1)
    return float(machine.row_work(values) + 100 * (values + 12) + 200 * len(machine.intercepts))


def importance(model: Model, sample: RowSample, training_rows: int, threads: int) -> list[dict[str, Any]]:
    """How far the score moves, on average, when a column's values are dealt to other rows; the greatest first.

    Where there are too many columns to try, those that go least with the score get None.
    """
    inputs, X = model.preprocessor.inputs, model.preprocessor.transform(sample.columns)
    budget = max(SHARE_OF_TRAINING * training_rows, FREE_WORK / row_work(model, X))
    count = int(np.clip(budget / len(inputs), LEAST_ROWS, MOST_ROWS))
    X = X[: max(count, int(budget / 4))]
    first = model.score(X, threads)
    tried = _most_associated(model, X, first.score)[: max(LEAST_COLUMNS, int(budget / count))]
    rows = _spread_over(first.score, count)
    X, first, donors, found = X[rows], scores_at(first, rows), np.random.default_rng(0).permutation(len(rows)), {}
    paired = CrossedRows(model.preprocessor, sample.columns)
    for at in tried:
        span = model.preprocessor.spans[at]
        dealt = with_features(X, span, X[:, span][donors])
        paired.exchange(dealt, rows, inputs[at].name, rows[donors])
        after = model.score(dealt, threads)
        found[at] = float(np.abs(first.score - model.rescored(after, first)).mean())
    order = sorted(range(len(inputs)), key=lambda at: -found.get(at, -1))
    return [{"column": inputs[at].name, "importance": found.get(at)} for at in order]


def reasons(
    explainer: Explainer, columns: Mapping[str, Column], X: Matrix, scores: Any, count: int, threads: int
) -> dict[str, Any]:
    """The output columns `baseline` and `reasons`, as Arrow arrays.

    A row's reasons are the `count` columns whose attributions speak most for its prediction. Where a model has text,
    each reason also has its `words`.
    """
    model, inputs = explainer.model, explainer.model.preprocessor.inputs
    baseline, attributions = explainer.attributions(columns, X, scores, threads)
    support = attributions * _directions(model, scores, attributions)[:, None]
    top = np.argsort(-support, axis=1, kind="stable")[:, :count]
    fields = {
        "column": pa.array([spec.name for spec in inputs]).take(top.ravel()),
        "effect": np.take_along_axis(attributions, top, 1).ravel(),
    }
    words = {
        at: telling_words(model, at, columns[spec.name], X, attributions[:, at], explainer.typical_row, threads)
        for at, spec in enumerate(inputs)
        if kind_for(spec).is_free_text
    }
    if words:
        listed = [words[at][row] if at in words else [] for row, own in enumerate(top.tolist()) for at in own]
        fields["words"] = pa.array(listed, pa.list_(pa.string()))
    entries = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    lists = pa.ListArray.from_arrays(np.arange(len(top) + 1) * top.shape[1], entries)
    return {"baseline": pa.array(baseline), "reasons": lists}


def _directions(model: Model, scores: Any, attributions: Array) -> Array:
    """For each row, 1 if a higher score speaks for its prediction, and -1 if a lower one does."""
    if not isinstance(model, ClassModel):  # a regression has to explain why it is above or below its baseline
        return np.where(attributions.sum(axis=1) < 0, -1, 1)
    if len(model.classes) > 2:  # the score is the predicted class's own lead
        return np.ones(len(attributions))
    return np.where(scores.codes == model.classifier.positive, 1, -1)


def farthest_columns(model: Model, X: Matrix, count: int) -> list[list[str]]:
    """For a few rows, the columns that lie farthest from the background's mean, as the kernel sees them."""
    inputs, typical = model.preprocessor.inputs, typical_row(model, marginals_of(model))[np.zeros(X.shape[0], int)]
    distances = np.column_stack([squared_norms(X[:, span] - typical[:, span]) for span in model.preprocessor.spans])
    return [[inputs[at].name for at in row] for row in np.argsort(-distances, axis=1, kind="stable")[:, :count]]


def _spread_over(scores: Array, count: int) -> Array:
    """Rows from the whole range of scores, or a rare class would hardly be among them."""
    order = np.argsort(scores, kind="stable")
    by_rank = order[np.linspace(0, len(order) - 1, count // 2).astype(int)]
    by_value = np.searchsorted(scores[order], np.linspace(scores.min(), scores.max(), count // 2))
    return np.union1d(by_rank, order[np.minimum(by_value, len(order) - 1)]) if len(order) > count else order


def _most_associated(model: Model, X: Matrix, scores: Array) -> list[int]:
    preprocessor, covariance = model.preprocessor, np.abs(X.T @ (scores - scores.mean()))
    largest = {
        spec.name: covariance[span].max() for spec, span in zip(preprocessor.inputs, preprocessor.spans, strict=True)
    }
    for each in cross_features(preprocessor):
        largest[each.partner] = max(largest[each.partner], covariance[each.place])
    return list(np.argsort([-each for each in largest.values()], kind="stable"))
