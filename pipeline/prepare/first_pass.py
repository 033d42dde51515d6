"""The one pass over the training rows that fits the preprocessing."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.config.schema import Preprocess
from pipeline.data.chunks import Batch, Chunk
from pipeline.errors import DataError
from pipeline.prepare.encoders import ENCODERS, columns_of, summarise
from pipeline.prepare.labels import NULL, read_weights
from pipeline.prepare.roles import Roles
from pipeline.prepare.sampling import RowSample, select
from pipeline.prepare.split import Split
from pipeline.prepare.targets import LabelCounts, Target
from svm_core.kernels.form import SPARSE_BELOW
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.scaling import Scaling

MOST_DENSE_FEATURES = 100_000
MOST_SPARSE_FEATURES = 50_000_000


@dataclass
class RowStatistics:
    rows: int = 0  # for training
    labels: LabelCounts = field(default_factory=LabelCounts)
    columns: dict[str, Any] = field(default_factory=dict)  # Moments or Counts
    sample: RowSample | None = None

    def add(self, other: "RowStatistics") -> None:
        self.rows += other.rows
        self.labels.add(other.labels)
        self.sample = self.sample + other.sample if self.sample and other.sample else self.sample or other.sample
        for name, summary in other.columns.items():
            self.columns[name] = self.columns[name] + summary if name in self.columns else summary


def statistics_of(chunk: Chunk, roles: Roles, target: Target, split: Split, refuse_nulls: bool) -> RowStatistics:
    def of_batch(batch: Batch) -> RowStatistics:
        codes, labels = target.labels(batch.table)
        columns = columns_of(batch.table, roles.inputs)
        labelled, held = codes != NULL, split.tests(batch, roles.inputs, columns)
        for spec in roles.inputs:
            ENCODERS[spec.kind].check(spec, columns[spec.name], labelled, refuse_nulls)
        rows = np.flatnonzero(labelled & ~held)
        weights = read_weights(batch.table, roles.weight, rows) if roles.weight else None

        def counted(chosen: Array, amounts: Array | None = None) -> Counter[Any]:
            return +Counter(dict(zip(labels, np.bincount(codes[chosen], amounts, len(labels)).tolist(), strict=True)))

        sizes = (counted(rows), counted(rows, weights), counted(labelled & held), int(np.sum(~labelled)))
        counts, columns = LabelCounts(*sizes, target.moments(batch.table, rows)), select(columns, rows)
        sample = RowSample.of(batch, rows, columns, roles.row_bytes)
        return RowStatistics(len(rows), counts, summarise(columns, roles.inputs), sample)

    statistics = RowStatistics()
    for batch in split.batches(chunk, roles.schema):
        statistics.add(batch.apply(of_batch))
    return statistics


def fit_preprocessor(
    inputs: tuple[Input, ...],
    columns: Mapping[str, Any],
    rows: int,
    settings: Preprocess,
    leave_out: Callable[[str, str], None],
) -> Preprocessor:
    encodings = []
    for spec in inputs:
        if reason := ENCODERS[spec.kind].unusable(columns[spec.name], settings):
            leave_out(spec.name, reason)
        else:
            encodings.append(ENCODERS[spec.kind].fit(spec, columns[spec.name], rows, settings))
    if not encodings:
        raise DataError("no column is left that can be a feature")
    kept, *arrays = zip(*encodings, strict=True)
    summaries, width = [columns[spec.name] for spec in kept], sum(spec.width for spec in kept)
    sparse = (
        any(getattr(each, "sparse", False) for each in summaries)
        and entries_per_row(summaries, rows) < SPARSE_BELOW * width
    )
    require_width(kept, sparse)
    fill, shift, factor = map(np.concatenate, arrays)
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
