"""A column with one number in each row."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from pipeline.columns.kinds.base import ColumnKind, Sweep
from pipeline.columns.profiles import (
    MIDDLES,
    POINTS,
    Judge,
    Shift,
    comparable,
    number_moves,
    number_profile,
    stratified,
)
from pipeline.columns.statistics import Moments
from pipeline.data.columns import numbers
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Input, Number
from svm_core.stored.matrices import Array

MOST_SWEPT = 11  # values in a panel of partial dependence


class NumberKind(ColumnKind):
    input: ClassVar[type[Input]] = Number
    is_scalar = True
    learned_features: ClassVar[tuple[str, ...]] = ("quantiles", "number_target_encoding")
    near_duplicates = "jitter"
    export_formats: ClassVar[tuple[str, ...]] = ("onnx", "libsvm")

    def read(self, array: Any, spec: Any) -> Column:
        return numbers(array)[:, None]

    def levels(self, spec: Input, column: Column) -> Array:
        readings = spec.readings(column)[:, 0]
        return np.unique(readings[~np.isnan(readings)]).astype(np.float64)

    def profile(self, spec: Input, column: Column, summary: Moments) -> dict[str, Any]:
        values = np.sort(column[~np.isnan(column)]).astype(np.float64)
        values = values[(MIDDLES * len(values)).astype(int)] if len(values) else values
        percentiles, counts = np.unique(values, return_counts=True)
        return number_profile(comparable(column[:, 0])) | {
            "mean": float(summary.mean[0]),
            "percentiles": percentiles.tolist(),
            "percents": counts.tolist(),
        }

    def drift(self, spec: Input, column: Column, profile: dict[str, Any], judge: Judge) -> Iterable[Shift]:
        return number_moves(judge, spec.name, "values", profile, comparable(column[:, 0]))

    def drifting_values(self, column: Column) -> Column:
        return column[:, 0]

    def background(self, spec: Input, profile: Mapping[str, Any]) -> tuple[Column, Array] | None:
        if "cuts" not in profile:
            return None
        stored = "percentiles" in profile
        values, counts = (profile["percentiles"], profile["percents"]) if stored else _from_deciles(profile)
        return np.append(values, np.nan)[:, None], counts

    def sweeps(self, column: Column) -> list[Sweep]:
        null = [None] if np.isnan(column[:, 0]).any() else []
        return [Sweep(_quantiles(column[:, 0]) + null)]


def _from_deciles(known: Mapping[str, Any]) -> tuple[Array, Array]:
    """Percentiles and their counts, from a profile that has only the deciles and the ends of the nonzero values."""
    nonzero, zeros = known["nonzero"], known["rows"] - known["nonzero"]
    if not nonzero:
        return np.zeros(1), np.ones(1)
    (low, high), (under, over) = known["ends"], known["beyond"]
    ranks = np.sort([under, *known["ranks"], nonzero - over])
    knots = np.sort([low, *known["cuts"], *known["cuts"], high])
    unit = np.abs(knots).min()  # interpolating on a logarithmic scale keeps a long tail thin
    values = unit * np.sinh(np.interp(MIDDLES * nonzero, ranks, np.arcsinh(knots / unit)))
    values = np.clip(values if (knots % 1).any() else np.round(values), low, high)
    values, rows = np.append(values, 0), np.append(np.full(POINTS, nonzero / POINTS), zeros)
    order = np.argsort(values)
    return np.unique(values[order[stratified(rows[order], POINTS)]], return_counts=True)


def _quantiles(values: Array) -> list[Any]:
    """Returns quantiles that occur. Where a few values fill most rows, as zero often does, the others get a share."""
    values = values[~np.isnan(values)]
    found = np.unique(values)
    if len(found) > MOST_SWEPT:
        found = _spread(values, MOST_SWEPT)
        if 2 * len(found) < MOST_SWEPT:
            found = np.union1d(found, _spread(values[~np.isin(values, found)], MOST_SWEPT - len(found)))
    return list(found.astype(float).tolist())


def _spread(values: Array, count: int) -> Array:
    return np.unique(np.quantile(values, np.linspace(0.02, 0.98, count), method="nearest"))
