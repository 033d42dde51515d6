"""Which raw columns move a model's score: for one row, and over a sample of rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.evaluate.paired import PairedRows, paired_features
from pipeline.evaluate.row_scores import scores_at, with_features
from pipeline.evaluate.telling_words import telling_words
from pipeline.prepare.sampling import RowSample
from svm_core.kernels.swaps import swapped_decisions
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Category, Input, Number
from svm_core.stored.machines import KernelMachine, LinearMachine
from svm_core.stored.matrices import Array, Matrix, size_in_bytes, squared_norms, to_sparse
from svm_core.stored.model import Model
from svm_core.stored.text import Text

# The importance may score this share of the training rows' number, or do this many multiply-adds if that is more.
SHARE_OF_TRAINING, FREE_WORK = 0.04, 2e9
LEAST_ROWS, MOST_ROWS, LEAST_COLUMNS = 100, 500, 10
# Up to either, to score the rows again for each column is quicker than to swap its term.
FEW_COLUMNS, FEW_FEATURES = 4, 16


class _Decided(LinearMachine):
    """Its rows are decisions already, so a model with it only turns those into scores."""

    def decide(self, X: Matrix, threads: int = 1, signs_only: bool = False) -> Array:
        return np.asarray(X)


def row_work(model: Model, X: Matrix) -> float:
    """About the multiply-adds of scoring one row like these."""
    machine, values = model.machine, size_in_bytes(X) / 8 / max(X.shape[0], 1)
    vectors = machine.vectors.shape[0] if isinstance(machine, KernelMachine) else len(machine.intercepts)
    return float((vectors + 100) * (values + 12) + 200 * len(machine.intercepts))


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
    paired = PairedRows(model.preprocessor, sample.columns)
    for at in tried:
        span = model.preprocessor.spans[at]
        dealt = with_features(X, span, X[:, span][donors])
        paired.exchange(dealt, rows, inputs[at].name, rows[donors])
        after = model.score(dealt, threads)
        found[at] = float(np.abs(first.score - model.rescored(after, first)).mean())
    order = sorted(range(len(inputs)), key=lambda at: -found.get(at, -1))
    return [{"column": inputs[at].name, "importance": found.get(at)} for at in order]


def reasons(model: Model, columns: Mapping[str, Column], X: Matrix, scores: Any, count: int, threads: int) -> Any:
    """For each row, the columns with the largest effect: its score, less that with the column at its training mean.

    A text is compared with an empty one. Where a model has text, each reason also has its `words`.
    """
    inputs = model.preprocessor.inputs
    effects = scores.score[:, None] - _scores_at_typical(model, columns, X, scores, threads)
    top = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :count]
    fields = {
        "column": pa.array([spec.name for spec in inputs]).take(top.ravel()),
        "effect": np.take_along_axis(effects, top, 1).ravel(),
    }
    words = {
        at: telling_words(model, at, columns[spec.name], X, effects[:, at], threads)
        for at, spec in enumerate(inputs)
        if isinstance(spec, Text)
    }
    if words:
        listed = [words[at][row] if at in words else [] for row, own in enumerate(top.tolist()) for at in own]
        fields["words"] = pa.array(listed, pa.list_(pa.string()))
    entries = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return pa.ListArray.from_arrays(np.arange(len(top) + 1) * top.shape[1], entries)


def farthest_columns(model: Model, X: Matrix, count: int) -> list[list[str]]:
    """For a few rows, the columns that lie farthest from the training mean, as the kernel sees them."""
    inputs, typical = model.preprocessor.inputs, _typical_row(model)[np.zeros(X.shape[0], int)]
    distances = np.column_stack([squared_norms(X[:, span] - typical[:, span]) for span in model.preprocessor.spans])
    return [[inputs[at].name for at in row] for row in np.argsort(-distances, axis=1, kind="stable")[:, :count]]


def _scores_at_typical(model: Model, columns: Mapping[str, Column], X: Matrix, scores: Any, threads: int) -> Array:
    """(rows, columns): each row's score with that one column at its training mean."""
    steps, typical = model.preprocessor, _typical_row(model)
    out, paired = np.empty((len(steps.spans), X.shape[0])), PairedRows(steps, columns)
    few = len(steps.spans) <= FEW_COLUMNS or X.shape[1] <= FEW_FEATURES
    if not few:
        rule = model.with_machine(_Decided(np.zeros((0, 0)), model.machine.intercepts))
        for rows, places, decisions in swapped_decisions(model.machine, X, typical, steps.spans, threads):
            first = scores_at(scores, np.arange(*rows.indices(X.shape[0])))
            out[places, rows] = [model.rescored(rule.score(each), first) for each in decisions]
    for at, (spec, span) in enumerate(zip(steps.inputs, steps.spans, strict=True)):
        if few or spec.name in paired.readings:
            changed = with_features(X, span, typical[:, span][np.zeros(X.shape[0], int)])
            if spec.name in paired.readings:
                paired.average(changed, spec.name, *_typical_readings(spec, _profile_of(model, spec)))
            out[at] = model.rescored(model.score(changed, threads), scores)
    return out.T


def _profile_of(model: Model, spec: Input) -> dict[str, Any] | None:
    return model.profile["columns"][spec.name] if model.profile else None


def _spread_over(scores: Array, count: int) -> Array:
    """Rows from the whole range of scores, or a rare class would hardly be among them."""
    order = np.argsort(scores, kind="stable")
    by_rank = order[np.linspace(0, len(order) - 1, count // 2).astype(int)]
    by_value = np.searchsorted(scores[order], np.linspace(scores.min(), scores.max(), count // 2))
    return np.union1d(by_rank, order[np.minimum(by_value, len(order) - 1)]) if len(order) > count else order


def _most_associated(model: Model, X: Matrix, scores: Array) -> list[int]:
    steps, covariance = model.preprocessor, np.abs(X.T @ (scores - scores.mean()))
    largest = {spec.name: covariance[span].max() for spec, span in zip(steps.inputs, steps.spans, strict=True)}
    for each in paired_features(steps):
        largest[each.partner] = max(largest[each.partner], covariance[each.place])
    return list(np.argsort([-each for each in largest.values()], kind="stable"))


def _typical_row(model: Model) -> Matrix:
    """The training rows' mean, prepared; a sparse vector's is empty. Without a profile, a category's is no value.

    A paired feature depends on the row's other column too, so here it is only its table's mean.
    """
    steps = model.preprocessor
    row = np.array(
        steps.fill if steps.fill is not None else steps.scaling.shift if steps.scaling else np.zeros(steps.width)
    )
    for spec, span in zip(steps.inputs, steps.spans, strict=True):
        known = _profile_of(model, spec)
        if rulers := steps.rulers.get(spec.name):
            readings, weights = _typical_readings(spec, known)
            row[span] = [ruler.marks.mean() if ruler.pair else weights @ ruler(readings) for ruler in rulers]
        elif known and isinstance(spec, Category):
            shares = list(np.divide(known["counts"], known["rows"]))
            shares += [1 - sum(shares)] if spec.other else []
            row[span] = [share * (1 - known["nulls"]) for share in shares] + ([known["nulls"]] if spec.null else [])
        elif known and isinstance(spec, Number):
            row[span] = known["mean"]
        elif steps.sparse and spec.width > 1:
            row[span] = 0
    X = to_sparse(row[None]) if steps.sparse else row[None]
    return steps.scaling.apply(X) if steps.scaling else X


def _typical_readings(spec: Input, known: dict[str, Any] | None) -> tuple[Array, Array]:
    """Some readings of a column with rulers, and the share of each. A null stands for the middle of its rows."""
    if known and isinstance(spec, Number):
        return np.array([[known["mean"]]]), np.ones(1)
    if known and isinstance(spec, Category):
        shares = np.append(known["counts"], known["rows"] - sum(known["counts"])) / known["rows"]
        places = np.append(np.arange(len(shares)), np.nan)
        return places[:, None], np.append(shares * (1 - known["nulls"]), known["nulls"])
    return np.full((1, spec.width), np.nan), np.ones(1)
