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
from pipeline.prepare.encoders import ENCODERS, columns_of
from pipeline.prepare.hashing import count_distinct, id_hashes, input_hashes
from pipeline.prepare.likeness import Likeness
from pipeline.prepare.patterns import all_are_common, common_patterns, never_agree_by_chance
from pipeline.prepare.roles import Roles
from pipeline.prepare.sampling import join_columns, select
from pipeline.prepare.split import Split
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Calendar, Input, Vector
from svm_core.stored.matrices import Array
from svm_core.stored.text import Text

LEAST_ROWS, MOST_ROWS, MOST_BYTES = 2048, 65_536, 16 << 20
PLACES = 8  # from which the rows of a large table are taken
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
            total += input_hashes(spec, self.columns[spec.name])
        return total

    def compared_inputs(self, settings: Preprocess, without: Sequence[Input] = ()) -> tuple[Input, ...]:
        """The columns in which copies agree. A row that is sent again may get a new time, or a new text for a name."""

        def agrees(spec: Input) -> bool:
            if isinstance(spec, Calendar | Vector | Text):
                return not isinstance(spec, Calendar)
            encoder = ENCODERS[spec.kind]
            return not encoder.unusable(encoder.summarise(self.columns[spec.name]), settings)

        agreeing = tuple(spec for spec in self.inputs if spec not in without and agrees(spec))
        others = tuple(spec for spec in agreeing if not isinstance(spec, Text))
        if others != agreeing and self._tell_rows_apart(others):  # then a copy with another note is still a copy
            return others
        return agreeing or self.inputs

    def _tell_rows_apart(self, inputs: Sequence[Input]) -> bool:
        firsts = np.sort(np.unique(self.hashes(inputs), return_index=True)[1])
        return never_agree_by_chance(
            select({spec.name: self.columns[spec.name] for spec in inputs}, firsts), len(firsts)
        )

    def likeness(self, inputs: tuple[Input, ...], ids: tuple[str, ...]) -> Likeness:
        values = self.hashes(inputs)
        hashes, firsts, sizes = np.unique(values, return_index=True, return_counts=True)
        likeness = Likeness(inputs, ids)
        if len(hashes) < len(self):
            patterns = select({spec.name: self.columns[spec.name] for spec in inputs}, np.sort(firsts))
            hashes, sizes = hashes[np.argsort(firsts)], sizes[np.argsort(firsts)]
            common = hashes[common_patterns(patterns, sizes)]
            likeness = Likeness(inputs, ids, all_are_common(patterns, len(hashes), len(self)), common)
        if not ids:
            return likeness

        rows_with_ids, rare = mix(self.ids) + values, ~likeness.is_common(values)
        ids_name_rows = count_distinct(rows_with_ids) == count_distinct(self.ids) > len(self) / 5
        copies = count_distinct(rows_with_ids[rare]) - count_distinct(values[rare])
        renamed = ids_name_rows and copies > MOST_COPIES_UNDER_NEW_IDS * len(self)
        return replace(likeness, ids_name_rows=ids_name_rows, copies_have_new_ids=renamed)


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
