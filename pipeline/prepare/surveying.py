"""The two short passes that look for duplicates: the survey, and the linking of near-duplicates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.columns.hashing import id_hashes
from pipeline.columns.kinds import columns_of
from pipeline.columns.roles import Roles
from pipeline.data.chunks import WINDOW, Batch, Chunk
from pipeline.duplicates.near_duplicates import BANDS, MOST_LINKED_ROWS, Links
from pipeline.duplicates.rule import BAND_NAMES, VALUES, DuplicateRule
from pipeline.duplicates.survey import Survey
from pipeline.splitting.split import Split
from svm_core.stored.matrices import Array

LEAST_ROWS, MOST_ROWS, MOST_BYTES = 2048, 65_536, 16 << 20
PLACES = 8  # from which the rows of a large table are taken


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


def with_links(
    engine: Engine, chunks: Sequence[Chunk], roles: Roles, split: Split, rule: DuplicateRule
) -> DuplicateRule:
    """Reads the table's first rows, up to `MOST_LINKED_ROWS`, to join their near-duplicates into clusters."""
    if rule.near is None:
        return rule
    parts, rows = [], 0
    for bands in engine.stream(_bands, chunks, roles, split, rule):
        parts.append(bands[: MOST_LINKED_ROWS - rows])
        if (rows := rows + len(parts[-1])) == MOST_LINKED_ROWS:
            break
    return replace(rule, links=Links.of(np.concatenate(parts)))


def _bands(chunk: Chunk, roles: Roles, split: Split, rule: DuplicateRule) -> Array:
    def of_batch(batch: Batch) -> Array:
        row_hashes = rule.row_hashes(batch, {})
        return np.column_stack([row_hashes[name] for name in BAND_NAMES])[~rule.is_common(row_hashes[VALUES])]

    parts = [np.zeros((0, BANDS), np.uint64)]
    for batch in split.batches(chunk, roles.schema):
        parts.append(batch.apply(of_batch))
        if sum(map(len, parts)) >= MOST_LINKED_ROWS:
            break
    return np.concatenate(parts)
