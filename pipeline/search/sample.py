"""A seeded, stratified sample of the training rows, with its columns still raw."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from pipeline.cluster.partitioning import Block, join, mix, take
from pipeline.columns.kinds import columns_of, summarise
from pipeline.columns.labels import read_weights
from pipeline.columns.targets import Target
from pipeline.config.schema import Preprocess, Recipe
from pipeline.data.chunks import Batch, Chunk
from pipeline.features.preprocessor import fit_preprocessor
from pipeline.features.rows import LabelledRows
from pipeline.features.transforms import FeatureSet, training_features
from pipeline.learners import learner_of
from pipeline.learners.learner import ResourceLimits
from pipeline.learners.training_set import TrainingSet
from pipeline.prepare.examples import Examples
from pipeline.splitting.periods import Occurrences
from svm_core.partitions.interface import InMemory, Partitions
from svm_core.partitions.partition import Partition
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
    groups: Array | None = None  # equal for rows that stay together: those of one id, or duplicates
    times: Array | None = None  # when each row was first sent
    row_ids: Array | None = None  # each row's place in the table
    max_seconds: float | None = None  # that a candidate's fit on it may take
    features: FeatureSet | None = None  # for `preprocess.scale=learned`
    device: str = "cpu"  # that a fit on it may use
    # Candidates mostly differ in C and gamma alone, so the latest preprocessor and encoded rows are kept for the next.
    _latest: dict[str, tuple[Any, Any]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def codes(self) -> Array:
        """Each row's stratum: its class, if there are classes."""
        return self.target.strata(self.truth)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def labelled(self) -> LabelledRows:
        assert self.groups is not None
        return LabelledRows(self.columns, self.target.signals(self.truth), self.weights, self.groups, self.times)

    @property
    def class_totals(self) -> Array:
        return np.bincount(self.target.block(self.truth)["codes"], self.weights, len(self.target.classes))

    def preprocessor(self, settings: Preprocess) -> Preprocessor:
        """Fits the preprocessing on these rows alone, unless it is the learned one."""
        known, preprocessor = self._latest.get("preprocessor", (None, None))
        if known != settings:
            if settings.scale == "learned" and self.features:
                preprocessor = self.features.preprocessor(settings)
            else:
                summaries, clips = summarise(self.columns, self.inputs), self.target.clips
                preprocessor = fit_preprocessor(self.inputs, summaries, len(self), settings, self.columns, clips)
            self._latest["preprocessor"] = settings, preprocessor
        return cast(Preprocessor, preprocessor)

    def encoded(self, preprocessor: Preprocessor) -> Matrix:
        known, X = self._latest.get("encoded", (None, None))
        if known is not preprocessor:
            X = training_features(preprocessor, self.columns, self.groups)
            X = preprocessor.scaling.apply(X) if preprocessor.scaling else X
            self._latest["encoded"] = preprocessor, X
        return X

    @contextmanager
    def partitions(self, recipe: Recipe, preprocessor: Preprocessor) -> Iterator[tuple[Partitions, ResourceLimits]]:
        block, X = self.target.prepared_by(recipe.preprocess).block(self.truth), self.encoded(preprocessor)
        block |= {"X": X, "row_ids": np.arange(len(self))}
        block |= {name: each for name in ("weights", "groups") if (each := getattr(self, name)) is not None}
        device = learner_of(recipe.model).device(recipe.model, preprocessor.sparse, self.device)
        yield InMemory([Partition(0, block)]), ResourceLimits(None, self.max_seconds, device)

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Any) -> "Sample":
        rows = rows[0] if isinstance(rows, tuple) else rows
        columns = at_rows(self.columns, rows)
        optional = {name: getattr(self, name) for name in ("weights", "groups", "times", "row_ids")}
        optional = {name: each[rows] for name, each in optional.items() if each is not None}
        return replace(self, columns=columns, truth=self.truth[rows], **optional)

    def head(self, rows: int) -> "Sample":
        """Returns about so many rows, stratified. Their order is seeded, so each head lies within every larger one."""
        return self[self.first(rows)]

    def first(self, rows: int) -> Array:
        """Returns the positions of the rows of `head`."""
        quotas = _quotas(np.bincount(self.codes), rows)
        return np.sort(
            np.concatenate([np.flatnonzero(self.codes == code)[:quota] for code, quota in enumerate(quotas)])
        )


def _quotas(counts: Array, rows: int, least: int = 0) -> Array:
    wanted = np.maximum(np.round(counts * rows / counts.sum()), max(least, LEAST_CLASS_ROWS))
    return np.asarray(np.minimum(counts, wanted).astype(int))


def draw_sample(data: TrainingSet, rows: int, seed: int, least: int = 0) -> Sample:
    """Draws the training rows whose hashes are lowest in their class. Each class gives `least`, if it has so many."""
    engine, training, examples = data.engine, data.rows, data.rows.examples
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
        occurrences = Occurrences.of(drawn["originals"], drawn["times"], drawn["times"])
        times = occurrences.first.take(occurrences.hashes.searchsorted(drawn["originals"]), mode="clip")
    columns, truth, groups = columns_of(table, inputs), drawn["truth"], drawn["groups"]
    sample = Sample(inputs, examples.target, columns, truth, weights, groups, times, drawn["row_ids"])
    return replace(sample, features=data.features, device=engine.device)


def _draw(chunk: Chunk, examples: Examples, shares: Array, seed: int) -> list[Block]:
    def draw(batch: Batch) -> Block:
        rows, truth, columns = examples.choose(batch)
        lots = mix(batch.row_ids[rows], seed) / 2.0**64
        chosen = lots <= shares[examples.target.strata(truth)]
        whole = {"table": batch.table, "row_ids": batch.row_ids, "groups": examples.groups(batch, columns)}
        if examples.split.window:
            whole["originals"], whole["times"] = examples.occurrences(batch, columns)
        return take(whole, rows[chosen]) | {"truth": truth[chosen], "lots": lots[chosen]}

    return [batch.apply(draw) for batch in examples.batches(chunk)]
