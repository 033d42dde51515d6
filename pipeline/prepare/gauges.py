"""Learned rulers in the making. A gauge reads a value off a column, and gives each step of its range a length."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.config.schema import Preprocess
from pipeline.prepare.sampling import select
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.rulers import Ruler, Rulers

MEAN_FOLDS = 5


@dataclass(frozen=True)
class Gauge:
    column: str
    reading: Ruler  # the number itself, an indicator, or the target's mean at the column's value, or a pair's
    knots: Array  # of that reading
    lengths: Array  # of the steps between them
    by_fold: tuple[Ruler, ...] = ()  # a mean, as it is without each fold's own rows

    @property
    def alone(self) -> bool:
        """Whether it reads one column, and not a pair."""
        return self.reading.pair is None

    @property
    def columns(self) -> set[str]:
        """All that it reads."""
        return {self.column, self.reading.pair.partner} if self.reading.pair else {self.column}

    @property
    def marks(self) -> Array:
        return np.append(0.0, np.cumsum(self.lengths))

    def ruler(self, fold: int | None = None) -> Ruler:
        reading = self.reading if fold is None or not self.by_fold else self.by_fold[fold]
        marks = np.interp(np.append(reading.marks, reading.null), self.knots, self.marks)
        return replace(reading, marks=marks[:-1], null=float(marks[-1]))


@dataclass(frozen=True)
class Gauges:
    inputs: tuple[Input, ...]
    all: tuple[Gauge, ...]  # in the order of their inputs, each of which has one that reads it alone

    @property
    def lengths(self) -> Array:
        return np.concatenate([gauge.lengths for gauge in self.all])

    def with_lengths(self, lengths: Array) -> "Gauges":
        parts = np.split(lengths, np.cumsum([len(gauge.lengths) for gauge in self.all])[:-1])
        return replace(self, all=tuple(replace(g, lengths=part) for g, part in zip(self.all, parts, strict=True)))

    def preprocessor(self, settings: Preprocess) -> Preprocessor:
        inputs, dropped = split_dropped(self.inputs, settings)
        kept = [gauge for gauge in self.all if gauge.columns.isdisjoint(settings.drop)]
        fill = np.zeros(len(kept)) if settings.missing == "impute" else None
        means = tuple((at, gauge) for at, gauge in enumerate(kept) if gauge.by_fold)
        return _WithMeans(inputs, fill, None, False, _rulers(kept), dropped, means)


@dataclass(frozen=True)
class _WithMeans(Preprocessor):
    """Only training needs more than the `Preprocessor`, which is what a model stores."""

    means: tuple[tuple[int, Gauge], ...] = ()  # by feature


def has_means(steps: Preprocessor) -> bool:
    return isinstance(steps, _WithMeans) and bool(steps.means)


def training_features(steps: Preprocessor, columns: Mapping[str, Column], groups: Array | None) -> Matrix:
    """`steps.encode`, but that no row sees its own target in a mean. The rows of a group share a fold."""
    X = steps.encode(columns)
    if not isinstance(steps, _WithMeans) or not steps.means:
        return X
    assert groups is not None
    needed = {name: columns[name] for _, gauge in steps.means for name in gauge.columns}
    for fold in range(MEAN_FOLDS):
        rows = np.flatnonzero(groups % MEAN_FOLDS == fold)
        own = select(needed, rows)
        readings = {name: steps.readings(name, own) for name in own}
        for feature, gauge in steps.means:
            X[rows, feature] = steps.measure(gauge.ruler(fold), readings[gauge.column], own)
    return X


def split_dropped(inputs: Sequence[Input], settings: Preprocess) -> tuple[tuple[Input, ...], tuple[Input, ...]]:
    """Those that the model keeps, and those of `preprocess.drop`."""
    kept = tuple(spec for spec in inputs if spec.name not in settings.drop)
    return kept, tuple(spec for spec in inputs if spec.name in settings.drop)


def _rulers(gauges: Sequence[Gauge]) -> Rulers:
    rulers: dict[str, tuple[Ruler, ...]] = {}
    for gauge in gauges:
        rulers[gauge.column] = (*rulers.get(gauge.column, ()), gauge.ruler())
    return rulers
