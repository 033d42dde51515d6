"""The one pass over the training rows that fits the preprocessing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.config.schema import Preprocess
from pipeline.data.chunks import Batch, Chunk
from pipeline.errors import DataError
from pipeline.features.transforms import split_dropped
from pipeline.prepare.days import DailyLabels
from pipeline.prepare.duplicate_sample import Sampler
from pipeline.prepare.encoders import ENCODERS, NO_VALUES, columns_of, summarise
from pipeline.prepare.labels import NULL, read_weights
from pipeline.prepare.likeness import already_read
from pipeline.prepare.roles import Roles
from pipeline.prepare.sampling import RowSample, select
from pipeline.prepare.seen import SeenRows
from pipeline.prepare.split import Split
from pipeline.prepare.statistics import Moments
from pipeline.prepare.suiting import suited
from pipeline.prepare.targets import LabelCounts, Target
from pipeline.prepare.windows import read_times
from svm_core.kernels.form import SPARSE_BELOW
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Category, Input
from svm_core.stored.matrices import Array
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.scaling import Scaling
from svm_core.stored.text import Text
from svm_core.stored.transforms import Transforms

MOST_DENSE_FEATURES = 100_000
MOST_SPARSE_FEATURES = 50_000_000


@dataclass
class RowStatistics:
    rows: int = 0  # for training
    labels: LabelCounts = field(default_factory=LabelCounts)
    columns: dict[str, Any] = field(default_factory=dict)  # Moments or Counts
    sample: RowSample | None = None
    seen: SeenRows | None = None
    tested: SeenRows | None = None  # the rows on the test side
    days: DailyLabels = field(default_factory=DailyLabels)  # of both sides
    duplicate_sample: RowSample | None = None  # of both sides

    def add(self, other: "RowStatistics") -> None:
        self.rows += other.rows
        self.labels.add(other.labels)
        self.days.add(other.days)
        self.sample = _sum(self.sample, other.sample)
        self.duplicate_sample = _sum(self.duplicate_sample, other.duplicate_sample)
        self.seen = _sum(self.seen, other.seen)
        self.tested = _sum(self.tested, other.tested)
        for name, summary in other.columns.items():
            self.columns[name] = _sum(self.columns.get(name), summary)

    def row_bytes(self, steps: Preprocessor) -> float:
        """Of a row's features, as float64."""
        summaries = [self.columns[spec.name] for spec in steps.inputs]
        return 12 * entries_per_row(summaries, self.rows) + 8 if steps.sparse else 8.0 * steps.width


def _sum(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    return first + second


def statistics_of(
    chunk: Chunk, roles: Roles, target: Target, split: Split, refuse_nulls: bool, sampler: Sampler | None
) -> RowStatistics:
    def of_batch(batch: Batch) -> RowStatistics:
        assert split.likeness is not None
        codes, labels = target.labels(batch.table)
        columns, values = columns_of(batch.table, roles.inputs), target.values(batch.table)
        read = already_read(roles.inputs, columns)
        labelled, held = codes != NULL, split.tests(batch, read)
        for spec in roles.inputs:
            ENCODERS[spec.kind].check(spec, columns[spec.name], labelled, refuse_nulls)
        rows = np.flatnonzero(labelled & ~held)
        weights = read_weights(batch.table, roles.weight, rows) if roles.weight else None

        def counted(chosen: Array, amounts: Array | None = None) -> Counter[Any]:
            return +Counter(dict(zip(labels, np.bincount(codes[chosen], amounts, len(labels)).tolist(), strict=True)))

        moments = None if values is None else Moments.of(values[rows, None])
        counts = LabelCounts(
            counted(rows), counted(rows, weights), counted(labelled & held), int(np.sum(~labelled)), moments
        )
        drawn = sampler.draw(batch, columns, target, roles.ids, labelled) if sampler else None
        marks, columns = split.likeness.marks(batch, read), select(columns, rows)
        found = RowStatistics(len(rows), counts, summarise(columns, roles.inputs), duplicate_sample=drawn)
        found.sample = RowSample.of(batch, rows, columns, roles.row_bytes)
        found.seen = SeenRows.of(split.likeness, marks, rows if weights is None else rows[weights > 0])
        found.tested = SeenRows.of(split.likeness, marks, labelled & held)
        if split.window:
            times = read_times(batch.table, split.window.column)[labelled]
            found.days = DailyLabels.of(times, split.window.zone, codes[labelled], labels, values)
        return found

    statistics = RowStatistics()
    for batch in split.batches(chunk, roles.schema):
        statistics.add(batch.apply(of_batch))
    return statistics


def unusable_columns(inputs: Sequence[Input], columns: Mapping[str, Any], settings: Preprocess) -> dict[str, str]:
    """Those that cannot be features, each with the reason. `columns` are their summaries."""
    reasons = {spec.name: ENCODERS[spec.kind].unusable(columns[spec.name], settings) for spec in inputs}
    return {name: reason for name, reason in reasons.items() if reason}


def fit_preprocessor(
    inputs: Sequence[Input],
    columns: Mapping[str, Any],
    rows: int,
    settings: Preprocess,
    sample: Mapping[str, Column],
    clips: bool,
) -> Preprocessor:
    """On the columns that can be features. Without `clips`, wild values stay, but no longer set a column's scale."""
    unusable = unusable_columns(inputs, columns, settings)
    fitted_before = {spec.name for spec in inputs if isinstance(spec, Category) and spec.categories}
    unusable = {  # in a sample, a category of many values looks like an id
        name: reason for name, reason in unusable.items() if reason == NO_VALUES or name not in fitted_before
    }
    usable = (spec for spec in inputs if spec.name not in unusable)
    fitted = {spec.name: ENCODERS[spec.kind].fit(spec, columns[spec.name], rows, settings) for spec in usable}
    kept, dropped = split_dropped([each.spec for each in fitted.values()], settings)
    if not kept:
        raise DataError("no column is left that can be a feature; to learn from free text, name it in data.text")
    transforms: Transforms = {}
    summaries = [columns[spec.name] for spec in kept]
    sparse = any(isinstance(spec, Text) for spec in kept) or (
        any(getattr(each, "sparse", False) for each in summaries)
        and entries_per_row(summaries, rows) < SPARSE_BELOW * sum(spec.width for spec in kept)
    )
    if settings.scale == "auto":
        fitted, transforms = suited([fitted[spec.name] for spec in kept], columns, sample, sparse, clips)
    require_width(kept, sparse)
    fill, shift, factor = map(np.concatenate, zip(*(fitted[spec.name][1:] for spec in kept), strict=True))
    scaling = None if settings.scale == "none" else Scaling(np.zeros(len(shift)) if sparse else shift, factor)
    return Preprocessor(kept, fill if settings.missing == "impute" else None, scaling, sparse, transforms, dropped)


def entries_per_row(summaries: list[Any], rows: int) -> float:
    return float(sum(getattr(each, "entries", rows) for each in summaries) / rows)


def require_width(inputs: Sequence[Input], sparse: bool) -> None:
    width, limit = sum(spec.width for spec in inputs), MOST_SPARSE_FEATURES if sparse else MOST_DENSE_FEATURES
    if width > limit:
        widest = max(inputs, key=lambda spec: spec.width)
        raise DataError(
            f"there are {width:,} features after encoding, over the limit of {limit:,} "
            f"for {'sparse' if sparse else 'dense'} data; the widest column is {widest.name!r}, with {widest.width:,}"
        )
