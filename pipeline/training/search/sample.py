"""A seeded, stratified sample of the training rows, with its columns still raw."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.cluster.partitioning import Block, join, mix, take
from pipeline.config.schema import Preprocess, Recipe
from pipeline.data.chunks import Batch, Chunk
from pipeline.prepare.encoders import columns_of, summarise
from pipeline.prepare.examples import Examples, TrainingRows
from pipeline.prepare.first_pass import fit_preprocessor
from pipeline.prepare.gauges import Gauges, training_features
from pipeline.prepare.labels import read_weights
from pipeline.prepare.periods import Sendings
from pipeline.prepare.targets import Target
from pipeline.training.learners.learner import Allowance
from svm_core.partitions.interface import InMemory, Partitions
from svm_core.stored.columns import Column, at_rows
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.preprocessor import Preprocessor

LEAST_CLASS_ROWS = 20  # so that a rare class is in every fold


@dataclass(frozen=True)
class Sample:
    """Indexed by rows like an array, so that dask-ml can cut it into folds."""

    inputs: tuple[Input, ...]
    target: Target
    columns: dict[str, Column]
    truth: Array
    weights: Array | None
    groups: Array | None = None  # equal for rows that stay together: those of one id, or copies
    times: Array | None = None  # when each row was first sent
    seconds: float | None = None  # that a fit on it may take
    gauges: Gauges | None = None  # for `preprocess.scale=learned`

    @property
    def codes(self) -> Array:
        """The strata."""
        return self.target.strata(self.truth)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def relative_weights(self) -> Array:
        """With a mean of one."""
        return np.ones(len(self)) if self.weights is None else self.weights / (self.weights.mean() or 1.0)

    @property
    def class_totals(self) -> Array:
        return np.bincount(self.target.block(self.truth)["codes"], self.weights, len(self.target.classes))

    def preprocessor(self, settings: Preprocess) -> Preprocessor:
        if settings.scale == "learned" and self.gauges:
            return self.gauges.preprocessor(settings)
        summaries = summarise(self.columns, self.inputs)
        return fit_preprocessor(self.inputs, summaries, len(self), settings, self.columns, self.target.clips)

    def with_gauges(self, gauges: Gauges | None) -> "Sample":
        return replace(self, gauges=gauges)

    def features(self, steps: Preprocessor) -> Matrix:
        X = training_features(steps, self.columns, self.groups)
        return steps.scaling.apply(X) if steps.scaling else X

    @contextmanager
    def partitions(self, recipe: Recipe, steps: Preprocessor) -> Iterator[tuple[Partitions, Allowance]]:
        block, X = self.target.prepared_by(recipe.preprocess).block(self.truth), self.features(steps)
        yield (
            InMemory.of(X, block["codes"], self.weights, 1, len(self), block.get("targets")),
            Allowance(None, self.seconds),
        )

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Any) -> "Sample":
        rows = rows[0] if isinstance(rows, tuple) else rows
        columns = at_rows(self.columns, rows)
        weights, groups, times = (
            None if each is None else each[rows] for each in (self.weights, self.groups, self.times)
        )
        return replace(self, columns=columns, truth=self.truth[rows], weights=weights, groups=groups, times=times)

    def head(self, rows: int) -> "Sample":
        """About so many rows. They are in seeded order, so each head lies within every larger one."""
        return self[self.first(rows)]

    def first(self, rows: int) -> Array:
        """The positions of `head`."""
        quotas = _quotas(np.bincount(self.codes), rows)
        return np.sort(
            np.concatenate([np.flatnonzero(self.codes == code)[:quota] for code, quota in enumerate(quotas)])
        )


def _quotas(counts: Array, rows: int, least: int = 0) -> Array:
    wanted = np.maximum(np.round(counts * rows / counts.sum()), max(least, LEAST_CLASS_ROWS))
    return np.asarray(np.minimum(counts, wanted).astype(int))


def draw_sample(engine: Engine, training: TrainingRows, rows: int, seed: int, least: int = 0) -> Sample:
    """Rows whose hash is low for their class, and `least` of each that has them. None is held out."""
    examples = training.examples
    counts = examples.target.stratum_rows(training.statistics.labels)
    quotas = _quotas(counts, rows, least)
    shares = (quotas + 5 * np.sqrt(quotas)) / np.maximum(counts, 1)  # more than enough, to be cut to size here
    parts = [part for found in engine.stream(_draw, training.chunks, examples, shares, seed + 1) for part in found]
    drawn = join(parts)
    order = np.argsort(drawn["lots"])
    strata = examples.target.strata(drawn["truth"][order])
    kept = np.sort(np.concatenate([np.flatnonzero(strata == code)[:quota] for code, quota in enumerate(quotas)]))
    drawn, inputs = take(drawn, order[kept]), examples.preprocessor.inputs
    table, weight, times = drawn["table"], examples.roles.weight, None
    weights = read_weights(table, weight, np.arange(len(kept))) if weight else None
    if "times" in drawn:
        sendings = Sendings.of(drawn["originals"], drawn["times"], drawn["times"])
        times = sendings.first.take(sendings.hashes.searchsorted(drawn["originals"]), mode="clip")
    return Sample(inputs, examples.target, columns_of(table, inputs), drawn["truth"], weights, drawn["groups"], times)


def _draw(chunk: Chunk, examples: Examples, shares: Array, seed: int) -> list[Block]:
    def draw(batch: Batch) -> Block:
        rows, truth, columns = examples.choose(batch)
        lots = mix(batch.row_ids[rows], seed) / 2.0**64
        chosen = lots <= shares[examples.target.strata(truth)]
        whole = {"table": batch.table, "groups": examples.groups(batch, columns)}
        if examples.split.window:
            whole["originals"], whole["times"] = examples.sendings(batch, columns)
        return take(whole, rows[chosen]) | {"truth": truth[chosen], "lots": lots[chosen]}

    return [batch.apply(draw) for batch in examples.batches(chunk)]
