"""A seeded, stratified sample of the training rows, with its columns still raw."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.cluster.engine import Engine
from pipeline.cluster.partitioning import mix
from pipeline.data.chunks import Batch, Chunk
from pipeline.prepare.encoders import columns_of
from pipeline.prepare.examples import Examples, Prepared
from pipeline.prepare.labels import read_weights
from pipeline.prepare.targets import Target
from svm_core.stored.columns import Categories, Column
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

LEAST_CLASS_ROWS = 20  # so that a rare class is in every fold


@dataclass(frozen=True)
class Sample:
    """Indexed by rows like an array, so that dask-ml can cut it into folds."""

    inputs: tuple[Input, ...]
    target: Target
    columns: dict[str, Column]
    truth: Array
    weights: Array | None
    groups: Array | None = None  # equal for the rows of one id

    @property
    def codes(self) -> Array:
        """The strata."""
        return self.target.strata(self.truth)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def ids_repeat(self) -> bool:
        return self.groups is not None and len(np.unique(self.groups)) < len(self)

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Any) -> "Sample":
        rows = rows[0] if isinstance(rows, tuple) else rows
        columns = {
            name: Categories(each.codes[rows], each.names) if isinstance(each, Categories) else each[rows]
            for name, each in self.columns.items()
        }
        weights, groups = (None if each is None else each[rows] for each in (self.weights, self.groups))
        return replace(self, columns=columns, truth=self.truth[rows], weights=weights, groups=groups)

    def head(self, rows: int) -> "Sample":
        """About so many rows. They are in seeded order, so each such sample lies within every larger one."""
        quotas = _quotas(np.bincount(self.codes), rows)
        return self[
            np.sort(np.concatenate([np.flatnonzero(self.codes == code)[:quota] for code, quota in enumerate(quotas)]))
        ]


def _quotas(counts: Array, rows: int) -> Array:
    return np.asarray(
        np.minimum(counts, np.maximum(np.round(counts * rows / counts.sum()), LEAST_CLASS_ROWS)).astype(int)
    )


def draw_sample(engine: Engine, prepared: Prepared, rows: int, seed: int) -> Sample:
    """Rows whose hash is low for their class. The held-out rows are never among them."""
    examples = prepared.training
    counts = examples.target.stratum_rows(prepared.statistics.labels)
    quotas = _quotas(counts, rows)
    shares = (quotas + 5 * np.sqrt(quotas)) / np.maximum(counts, 1)  # more than enough, to be cut to size here
    parts = [part for found in engine.stream(_draw, prepared.chunks, examples, shares, seed + 1) for part in found]
    tables, truths, hashes = zip(*parts, strict=True)
    order = np.argsort(np.concatenate(hashes))
    strata = examples.target.strata(truth := np.concatenate(truths)[order])
    kept = np.sort(np.concatenate([np.flatnonzero(strata == code)[:quota] for code, quota in enumerate(quotas)]))
    table, inputs = pa.concat_tables(tables).take(order[kept]), examples.preprocessor.inputs
    weights = read_weights(table, examples.roles.weight, np.arange(len(kept))) if examples.roles.weight else None
    groups = examples.groups(table) if examples.roles.ids else None
    return Sample(inputs, examples.target, columns_of(table, inputs), truth[kept], weights, groups)


def _draw(chunk: Chunk, examples: Examples, shares: Array, seed: int) -> list[tuple[Any, Array, Array]]:
    def draw(batch: Batch) -> tuple[Any, Array, Array]:
        rows, truth, _ = examples.choose(batch)
        hashes = mix(batch.row_ids[rows], seed) / 2.0**64
        chosen = hashes <= shares[examples.target.strata(truth)]
        return batch.table.take(rows[chosen]), truth[chosen], hashes[chosen]

    return [batch.apply(draw) for batch in examples.batches(chunk)]
