"""The one pass over the training rows that fits the preprocessing."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pipeline.config.schema import Preprocess
from pipeline.data.chunks import Batch, Chunk
from pipeline.data.columns import columns_of
from pipeline.errors import DataError
from pipeline.prepare.holdout import Holdout
from pipeline.prepare.labels import NULL, read_labels, read_weights
from pipeline.prepare.roles import Roles
from pipeline.prepare.statistics import Counts, Moments
from svm_core.kernels.space import SPARSE_BELOW
from svm_core.stored.matrices import Array, is_sparse
from svm_core.stored.preprocessor import Categories, Column, ColumnError, Input, Preprocessor
from svm_core.stored.scaling import Scaling

MOST_DENSE_FEATURES = 100_000
MOST_SPARSE_FEATURES = 50_000_000
FREE_TEXT_LETTERS = 50


@dataclass
class Survey:
    rows: int = 0  # for training
    held_out: int = 0
    null_labels: int = 0
    class_rows: Counter[Any] = field(default_factory=Counter)
    class_weights: Counter[Any] = field(default_factory=Counter)
    columns: dict[str, Any] = field(default_factory=dict)  # Moments or Counts

    def add(self, other: "Survey") -> None:
        self.rows += other.rows
        self.held_out += other.held_out
        self.null_labels += other.null_labels
        self.class_rows.update(other.class_rows)
        self.class_weights.update(other.class_weights)
        for name, summary in other.columns.items():
            self.columns[name] = self.columns[name] + summary if name in self.columns else summary


def survey_chunk(chunk: Chunk, roles: Roles, holdout: Holdout, refuse_nulls: bool) -> Survey:
    def survey_batch(batch: Batch) -> Survey:
        assert roles.label is not None
        codes, labels = read_labels(batch.table, roles.label)
        columns = columns_of(batch.table, roles.inputs)
        labelled, held = codes != NULL, holdout.mask(batch, columns)
        for name, column in columns.items():
            _check(name, column, labelled, refuse_nulls)
        rows = np.flatnonzero(labelled & ~held)
        weights = read_weights(batch.table, roles.weight, rows) if roles.weight else None
        counts, totals = (np.bincount(codes[rows], each, len(labels)).tolist() for each in (None, weights))
        class_rows, class_weights = (
            Counter({label: each[at] for at, label in enumerate(labels) if counts[at]}) for each in (counts, totals)
        )
        return Survey(
            len(rows),
            int(np.sum(labelled & held)),
            int(np.sum(~labelled)),
            class_rows,
            class_weights,
            summarise(select(columns, rows)),
        )

    survey = Survey()
    for batch in chunk.batches(roles.schema):
        survey.add(batch.apply(survey_batch))
    return survey


def select(columns: Mapping[str, Column], rows: Array) -> dict[str, Column]:
    """`rows` is sorted and unique, so if there are as many as in a column they are all of them."""

    def pick(values: Any) -> Any:
        return (
            values if values.shape[0] == len(rows) else values[rows] if is_sparse(values) else values.take(rows, axis=0)
        )

    return {
        name: Categories(pick(each.codes), each.names) if isinstance(each, Categories) else pick(each)
        for name, each in columns.items()
    }


def summarise(columns: Mapping[str, Column]) -> dict[str, Any]:
    return {
        name: Counts.of(each) if isinstance(each, Categories) else Moments.of(each) for name, each in columns.items()
    }


def _check(name: str, column: Column, labelled: Array, refuse_nulls: bool) -> None:
    if isinstance(column, Categories):
        missing = refuse_nulls and (column.codes[labelled] < 0).any()
    elif np.isfinite(column.data if is_sparse(column) else column).all():
        return
    else:
        values = column[labelled].data if is_sparse(column) else column[labelled]
        if np.isinf(values).any():
            raise ColumnError(name, "has an infinite value")
        missing = refuse_nulls and np.isnan(values).any()
    if missing:
        raise ColumnError(name, "has a missing value, and preprocess.missing is 'error'")


def fit_preprocessor(
    inputs: tuple[Input, ...],
    columns: Mapping[str, Any],
    rows: int,
    settings: Preprocess,
    leave_out: Callable[[str, str], None],
) -> Preprocessor:
    kept = []
    for spec in inputs:
        if reason := _unusable(columns[spec.name], settings):
            leave_out(spec.name, reason)
        else:
            kept.append(_with_categories(spec, columns[spec.name], rows, settings) if spec.kind == "category" else spec)
    if not kept:
        raise DataError("no column is left that can be a feature")
    summaries, width = [columns[spec.name] for spec in kept], sum(spec.width for spec in kept)
    sparse = (
        any(getattr(each, "sparse", False) for each in summaries)
        and entries_per_row(summaries, rows) < SPARSE_BELOW * width
    )
    require_width(kept, sparse)
    fill, shift, factor = map(
        np.concatenate,
        zip(*(_fit(spec, each, rows, settings.scale) for spec, each in zip(kept, summaries, strict=True)), strict=True),
    )
    scaling = None if settings.scale == "none" else Scaling(np.zeros(width) if sparse else shift, factor)
    return Preprocessor(tuple(kept), fill if settings.missing == "impute" else None, scaling, sparse)


def entries_per_row(summaries: list[Any], rows: int) -> float:
    return float(sum(getattr(each, "entries", rows) for each in summaries) / rows)


def require_width(inputs: list[Input] | tuple[Input, ...], sparse: bool) -> None:
    width, limit = sum(spec.width for spec in inputs), MOST_SPARSE_FEATURES if sparse else MOST_DENSE_FEATURES
    if width > limit:
        widest = max(inputs, key=lambda spec: spec.width)
        raise DataError(
            f"there are {width:,} features after encoding, over the limit of {limit:,} "
            f"for {'sparse' if sparse else 'dense'} data; the widest column is {widest.name!r}, with {widest.width:,}"
        )


def _unusable(summary: Moments | Counts, settings: Preprocess) -> str | None:
    if not (summary.rows if isinstance(summary, Counts) else summary.count.any()):
        return "it has no values in the training rows"
    if isinstance(summary, Moments):
        return None
    distinct = summary.rows - summary.repeats
    numeric = distinct > settings.max_categories and all(map(_is_number, list(summary.values)[:200]))
    hint = "; if these are numbers stored as text, store them as numbers" if numeric else ""
    if distinct > max(20, summary.rows / 2) or distinct == summary.rows > 4:
        return f"most rows have a string of their own, as in an id or free text{hint}"
    if distinct > settings.max_categories and summary.letters > FREE_TEXT_LETTERS * summary.rows:
        return "it looks like free text"
    return None


def _is_number(text: str) -> bool:
    return text.lstrip("+-").replace(".", "", 1).isdigit()


def _with_categories(spec: Input, counts: Counts, rows: int, settings: Preprocess) -> Input:
    ranked = sorted(counts.values, key=lambda name: (-counts.values[name], name))
    kept = ranked[: settings.max_categories]
    return replace(spec, categories=tuple(sorted(kept)), other=len(kept) < len(ranked), null=counts.rows < rows)


def _fit(spec: Input, moments: Any, rows: int, scale: str) -> tuple[Array, Array, Array]:
    """Fill, shift and factor. Indicators stay 0 and 1: scaling would blow rare values up."""
    if spec.kind == "category":
        return np.zeros(spec.width), np.zeros(spec.width), np.ones(spec.width)
    varies = moments.most > moments.least
    least, most = (np.where(moments.count > 0, limit, 0.0) for limit in (moments.least, moments.most))
    fill = np.where(varies, moments.mean, least)
    shift, spread = (
        (least / 2 + most / 2, most / 2 - least / 2) if scale == "minmax" else (fill, np.sqrt(moments.squares / rows))
    )
    with np.errstate(divide="ignore", over="ignore"):
        factor = np.where(varies, 1 / spread, 0.0)  # a constant says nothing, so a new value there changes nothing
    if scale != "none" and not (np.isfinite(factor) & np.isfinite(shift) & np.isfinite(spread)).all():
        raise DataError(f"column {spec.name!r} has values too large or too small to be scaled in float64")
    return fill, shift, factor
