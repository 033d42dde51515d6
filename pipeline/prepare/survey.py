"""A first look at some of a table's rows, which tells what its equal rows mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.cluster.engine import Engine
from pipeline.cluster.partitioning import mix
from pipeline.config.schema import Preprocess
from pipeline.data.chunks import WINDOW, Batch, Chunk
from pipeline.data.columns import distinct
from pipeline.prepare.encoders import ENCODERS, columns_of
from pipeline.prepare.hashing import column_hashes, id_hashes
from pipeline.prepare.likeness import HALVES, Likeness
from pipeline.prepare.roles import Roles
from pipeline.prepare.sampling import join_columns
from pipeline.prepare.split import Split
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Calendar, Category, Input, Vector
from svm_core.stored.matrices import Array

LEAST_ROWS, MOST_ROWS, MOST_BYTES = 2048, 65_536, 16 << 20
PLACES = 8  # from which the rows of a large table are taken
COMMON_SHARE, LEAST_COMMON_ROWS = 0.02, 10
MOST_LEVELS = 100  # a number with more values is a measurement, and two rows do not share one by chance
MOST_COPIES_UNDER_NEW_IDS = 0.1  # of the rows. So few are only left out of the test


@dataclass(frozen=True)
class Survey:
    inputs: tuple[Input, ...]
    columns: dict[str, Column]
    labels: Any  # a table with the label's column, if there is one
    ids: Array  # hashed

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def join(cls, parts: Sequence["Survey"]) -> "Survey":
        columns = {name: join_columns([part.columns[name] for part in parts]) for name in parts[0].columns}
        labels = pa.concat_tables(part.labels for part in parts)
        return cls(parts[0].inputs, columns, labels, np.concatenate([part.ids for part in parts]))

    def hashes(self, inputs: Sequence[Input]) -> Array:
        total = np.zeros(len(self), np.uint64)
        for spec in inputs:
            total += column_hashes(self.columns[spec.name], spec.name)
        return total

    def compared_inputs(self, settings: Preprocess) -> tuple[Input, ...]:
        """The columns in which copies agree. A row that is sent again may get a new time, or a new text for a name."""

        def agrees(spec: Input) -> bool:
            if isinstance(spec, Calendar | Vector):
                return isinstance(spec, Vector)
            encoder = ENCODERS[spec.kind]
            return not encoder.unusable(encoder.summarise(self.columns[spec.name]), settings)

        return tuple(filter(agrees, self.inputs)) or self.inputs

    def likeness(self, inputs: tuple[Input, ...], ids: tuple[str, ...]) -> Likeness:
        values = self.hashes(inputs)
        patterns, firsts, counts = np.unique(values, return_index=True, return_counts=True)
        common = patterns[counts >= max(LEAST_COMMON_ROWS, COMMON_SHARE * len(self))]
        mostly_common = len(patterns) <= MOST_LEVELS and np.isin(values, common).mean() > 0.5
        likeness = Likeness(inputs, ids, bool(mostly_common) or self._repeats_by_chance(inputs, values, firsts), common)
        if not likeness.all_common and len(inputs) > 1:
            sizes = {name: _count(self.hashes(inputs[start::2])) for start, name in enumerate(HALVES)}
            likeness = replace(
                likeness, telling_halves=tuple(each for each in HALVES if sizes[each] >= 0.9 * len(patterns))
            )
        if not ids:
            return likeness

        rows_with_ids, rare = mix(self.ids) + values, ~likeness.is_common(values)
        ids_name_rows = _count(rows_with_ids) == _count(self.ids) > len(self) / 5
        copies = _count(rows_with_ids[rare]) - _count(values[rare])
        renamed = ids_name_rows and copies > MOST_COPIES_UNDER_NEW_IDS * len(self)
        return replace(likeness, ids_name_rows=ids_name_rows, copies_have_new_ids=renamed)

    def _repeats_by_chance(self, inputs: Sequence[Input], values: Array, firsts: Array) -> bool:
        """Whether the table has few distinct rows because its columns allow no more, and not because of copies."""
        patterns = len(firsts)
        if not patterns or len(self) < (2 if patterns <= 32 else 4) * patterns:
            return False
        if len(self) >= 10 * patterns and self.labels.num_columns:  # copies would agree in their label too
            codes = distinct(self.labels[0])[0]
            if _count(values + mix(codes)) >= 1.3 * patterns:
                return True
        chance = 1.0  # that two rows agree in every column, were the columns independent
        for spec in inputs:
            counts = np.unique(self.hashes([spec])[firsts], return_counts=True)[1]
            if not isinstance(spec, Category) and len(counts) > MOST_LEVELS:
                return False
            chance *= np.sum((counts / patterns) ** 2)
        return bool(chance * patterns >= 0.9)


def survey_of(engine: Engine, chunks: Sequence[Chunk], roles: Roles, split: Split) -> Survey | None:
    """All the rows of a small table, or runs of rows from across a large one. None if the filters leave none."""
    size = int(np.clip(MOST_BYTES // roles.row_bytes, LEAST_ROWS, MOST_ROWS))
    small = sum(chunk.rows for chunk in chunks) <= size
    quota, stride = (size, 1) if small else (size // min(PLACES, len(chunks)), -(-len(chunks) // PLACES))
    parts: list[Survey] = []
    for start in range(stride):
        for found in engine.stream(_look, chunks[start::stride], roles, split, quota):
            parts += found
        if sum(map(len, parts)) >= LEAST_ROWS:
            break
    return Survey.join(parts) if parts else None


def _look(chunk: Chunk, roles: Roles, split: Split, quota: int) -> list[Survey]:
    def of_batch(batch: Batch) -> Survey:
        labels = batch.table.select([roles.label] if roles.label else [])
        ids = id_hashes(batch.table, roles.ids, refuse_nulls=False)
        return Survey(roles.inputs, columns_of(batch.table, roles.inputs), labels, ids)

    parts: list[Survey] = []
    short = replace(chunk, batch_rows=min(chunk.batch_rows, -(-quota // WINDOW) * WINDOW))
    for batch in split.batches(short, roles.schema):
        if len(batch):
            parts.append(batch.apply(of_batch))
        if sum(map(len, parts)) >= quota:
            break
    return parts


def _count(hashes: Array) -> int:
    """How many are distinct."""
    return int(np.count_nonzero(np.diff(np.sort(hashes)))) + 1 if len(hashes) else 0
