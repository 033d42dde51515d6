"""What a model learns from, or is judged by: classes, values, or at most a mark on the outliers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from pipeline.columns.labels import (
    NULL,
    UNKNOWN,
    class_codes,
    class_named,
    default_positive,
    positive_code,
    read_labels,
)
from pipeline.columns.statistics import Moments
from pipeline.config.schema import Config, Preprocess
from pipeline.data.columns import numbers
from pipeline.data.types import kind_of
from pipeline.errors import DataError
from svm_core.partitions.partition import Partition
from svm_core.stored.columns import ColumnError
from svm_core.stored.matrices import Array
from svm_core.stored.regression_model import Logarithm

OUTLIER, INLIER = 0, 1
MOST_SIGNALS = 8  # more classes are dealt into two halves, in so many ways
SKEWED = 1.5  # the skewness from which a target's logarithm is worth a trial


@dataclass
class LabelCounts:
    """What the first pass learns of a label. Where it has no classes, there is the one label None."""

    training: Counter[Any] = field(default_factory=Counter)
    weights: Counter[Any] = field(default_factory=Counter)  # of the training rows
    test: Counter[Any] = field(default_factory=Counter)
    nulls: int = 0  # rows that are dropped
    values: Moments | None = None  # of a regression's training rows

    def add(self, other: "LabelCounts") -> None:
        self.training.update(other.training)
        self.weights.update(other.weights)
        self.test.update(other.test)
        self.nulls += other.nulls
        self.values = self.values + other.values if self.values and other.values else self.values or other.values


@dataclass(frozen=True)
class Target(ABC):
    column: str | None
    classes: tuple[Any, ...] = (None,)  # that the partitions' codes count

    trains_unlabelled: ClassVar[bool] = False
    clips: ClassVar[bool] = True  # a column's outliers are noise, and not what the model is to find

    @property
    def positive_label(self) -> Any:
        """The one of two labels that `score` speaks for, or None."""
        return None

    def prepared_by(self, settings: Preprocess) -> Self:
        """As a fit with this preprocessing sees it."""
        return self

    def labels(self, table: Any) -> tuple[Array, list[Any]]:
        """For the first pass: each row's place among some labels, or NULL; and those labels."""
        return np.zeros(len(table), int), [None]

    def test_labels(self, read: Callable[[], Counter[Any]]) -> Counter[Any]:
        """Those of separate test files, if `fitted` needs them."""
        return Counter()

    def values(self, table: Any) -> Array | None:
        """For the first pass: each row's number, if the label is one."""
        return None

    @abstractmethod
    def fitted(self, counts: LabelCounts, config: Config, where: str, aside: str) -> Self:
        """After the first pass, which found training rows. `where` and `aside` begin and end a message."""

    @abstractmethod
    def truth(self, table: Any) -> tuple[Array, Array]:
        """Each row's class code or value, and which rows have one."""

    def unknown(self, truth: Array) -> int:
        """How many are labels that the model lacks."""
        return 0

    def block(self, truth: Array) -> dict[str, Array]:
        """What a partition keeps of it."""
        return {"codes": np.zeros(len(truth), np.int16)}

    def truth_in(self, partition: Partition) -> Array:
        """The reverse of `block`."""
        return partition.codes

    def signals(self, truth: Array) -> Array:
        """A few numbers for each row, whose means tell how a column goes with the target."""
        codes = np.arange(len(self.classes))
        if len(codes) <= MOST_SIGNALS:
            return 1.0 * (truth[:, None] == (codes[1:] if len(codes) == 2 else codes))
        return np.asarray(np.random.default_rng(0).integers(2, size=(len(codes), MOST_SIGNALS))[truth], float)

    def strata(self, truth: Array) -> Array:
        """The groups that samples and folds keep in proportion."""
        return np.zeros(len(truth), int)

    def stratum_rows(self, counts: LabelCounts) -> Array:
        return np.array([counts.training.total()])

    def totals(self, counts: LabelCounts) -> Array:
        """The weight of each of `classes`."""
        return np.array([counts.weights.total()], float)


@dataclass(frozen=True)
class Classes(Target):
    column: str
    positive: int = 1
    label_type: str = "string"  # of the predictions

    @property
    def positive_label(self) -> Any:
        return self.classes[self.positive] if len(self.classes) == 2 else None

    def labels(self, table: Any) -> tuple[Array, list[Any]]:
        return read_labels(table, self.column)

    def fitted(self, counts: LabelCounts, config: Config, where: str, aside: str) -> Self:
        classes, rows = tuple(sorted(counts.training)), counts.training.total()
        if len(classes) == 1:
            raise DataError(f"{where} has only one class, {classes[0]!r}, in the training rows; two are needed{aside}")
        if len(classes) > max(20, rows / 2):
            raise DataError(
                f"{where} has {len(classes)} classes in {rows} rows: is it an id, or a continuous value for "
                "model.type=svr?"
            )
        if config.data.positive is None:
            return replace(self, classes=classes, positive=default_positive(classes, counts.training))
        return replace(self, classes=classes, positive=positive_code(config.data.positive, classes))

    def truth(self, table: Any) -> tuple[Array, Array]:
        return (codes := class_codes(table, self.column, self.classes)), codes != NULL

    def unknown(self, truth: Array) -> int:
        return int(np.sum(truth <= UNKNOWN))

    def block(self, truth: Array) -> dict[str, Array]:
        return {"codes": truth}

    def strata(self, truth: Array) -> Array:
        return truth

    def stratum_rows(self, counts: LabelCounts) -> Array:
        return np.array([counts.training[label] for label in self.classes])

    def totals(self, counts: LabelCounts) -> Array:
        return np.array([counts.weights[label] for label in self.classes], float)


@dataclass(frozen=True)
class Values(Target):
    """The fit sees (value - shift) / scale, or that of the value's `logarithm`."""

    column: str
    shift: float = 0.0
    scale: float = 1.0
    logarithm: Logarithm | None = None
    logged: "Values | None" = None  # itself under `preprocess.target=log`
    skewed: bool = False

    def labels(self, table: Any) -> tuple[Array, list[Any]]:
        self.truth(table)
        return super().labels(table)

    def values(self, table: Any) -> Array:
        return self.truth(table)[0]

    def fitted(self, counts: LabelCounts, config: Config, where: str, aside: str) -> Self:
        assert counts.values is not None
        mean, spread = counts.values.mean[0], np.sqrt(counts.values.squares[0] / counts.values.count[0])
        if not counts.values.varies[0]:
            raise DataError(f"{where} is constant, {mean:g}, in the training rows: there is nothing to learn{aside}")
        if not 1e-150 < spread < 1e150:
            raise DataError(f"{where} has values too large or too small to square in float64: rescale it")
        return replace(self, shift=float(mean), scale=float(spread))

    def prepared_by(self, settings: Preprocess) -> Self:
        target = replace(self, **vars(self.logged)) if self.logged and settings.target == "log" else self
        return replace(target, shift=0.0, scale=1.0) if settings.scale == "none" else target

    def with_logarithm(self, sample: Array, counts: LabelCounts) -> Self:
        """Ready for `preprocess.target=log`. The unit is a small value of this sample."""
        assert counts.values is not None
        unit = float(np.quantile(np.abs(sample[sample != 0]), 0.1)) if sample.any() else self.scale
        largest = max(-counts.values.least[0], counts.values.most[0])
        floor = float(np.arcsinh(counts.values.least[0] / 2 / unit)) if counts.values.least[0] >= 0 else None
        logarithm = Logarithm(unit, float(np.arcsinh(2 * largest / unit)), floor)
        values = logarithm.of(sample)
        logged = replace(self, shift=float(values.mean()), scale=float(values.std()) or 1.0, logarithm=logarithm)
        skewness = np.mean(((sample - sample.mean()) / (sample.std() or 1.0)) ** 3)
        return replace(self, logged=logged, skewed=bool(abs(skewness) > SKEWED))

    def signals(self, truth: Array) -> Array:
        return (self.logged if self.logged and self.skewed else self).block(truth)["targets"][:, None]

    def truth(self, table: Any) -> tuple[Array, Array]:
        column = table[self.column]
        if kind_of(column.type) == "category":
            raise ColumnError(self.column, "is text, and the target of model.type=svr must be a number")
        values = numbers(column).astype(np.float64)
        if not (known := np.isfinite(values)).all():
            found = "an infinite value" if np.isinf(values).any() else "a null"
            mend = f"data.filters=[[{self.column}, '!=', null]] drops those rows" if found == "a null" else "mend it"
            raise ColumnError(self.column, f"has {found}, which a regression's target cannot: {mend}")
        return values, known

    def block(self, truth: Array) -> dict[str, Array]:
        values = self.logarithm.of(truth) if self.logarithm else truth
        return super().block(truth) | {"targets": (values - self.shift) / self.scale}

    def truth_in(self, partition: Partition) -> Array:
        assert partition.targets is not None
        values = np.asarray(partition.targets * self.scale + self.shift)
        return self.logarithm.undone(values) if self.logarithm else values


@dataclass(frozen=True)
class Outliers(Target):
    """The fit never sees the label. Without one, every row counts as an inlier."""

    outlier_label: Any = None
    known_labels: tuple[Any, ...] = ()  # both, if the job chose `outlier_label` from two

    trains_unlabelled: ClassVar[bool] = True
    clips: ClassVar[bool] = False

    @property
    def positive_label(self) -> Any:
        return self.outlier_label

    def labels(self, table: Any) -> tuple[Array, list[Any]]:
        if self.column is None:
            return super().labels(table)
        codes, labels = read_labels(table, self.column)
        return np.where(codes == NULL, len(labels), codes), [*labels, None]

    def test_labels(self, read: Callable[[], Counter[Any]]) -> Counter[Any]:
        return read()

    def fitted(self, counts: LabelCounts, config: Config, where: str, aside: str) -> Self:
        labels = sorted({*counts.training, *counts.test} - {None}, key=lambda label: (isinstance(label, str), label))
        if (named := config.data.positive) is not None:
            return replace(self, outlier_label=class_named(named, labels, "data.positive") if labels[1:] else named)
        if len(labels) > 2:
            raise DataError(f"{where} has {len(labels)} classes: set data.positive to the one that marks an outlier")
        if len(labels) < 2:
            return self
        marker = labels[default_positive(labels, counts.training + counts.test)]
        return replace(self, outlier_label=marker, known_labels=tuple(labels))

    def truth(self, table: Any) -> tuple[Array, Array]:
        if self.column is None or self.outlier_label is None:
            return np.full(len(table), INLIER), np.ones(len(table), bool)
        codes = class_codes(table, self.column, [self.outlier_label])
        return np.where(codes == 0, OUTLIER, INLIER), codes != NULL

    def truth_in(self, partition: Partition) -> Array:
        return np.full(len(partition), INLIER)

    def strata(self, truth: Array) -> Array:
        return truth

    def stratum_rows(self, counts: LabelCounts) -> Array:
        outliers = counts.training[self.outlier_label] if self.outlier_label is not None else 0
        return np.array([outliers, counts.training.total() - outliers])
