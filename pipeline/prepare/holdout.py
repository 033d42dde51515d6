"""Which rows are held out for testing: a seeded hash of what a row *is*, never of where it stands in the data."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from pipeline.cluster.partitioning import mix
from pipeline.data.chunks import Batch
from pipeline.data.columns import distinct
from pipeline.data.types import is_text
from pipeline.prepare.encoders import column_of
from svm_core.stored.columns import Categories, Column, ColumnError, category_name
from svm_core.stored.inputs import Category, Input
from svm_core.stored.matrices import Array, is_sparse

_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True)
class Holdout:
    share: float
    seed: int
    inputs: tuple[Input, ...]  # what is hashed without ids
    ids: tuple[str, ...]

    @property
    def columns(self) -> Sequence[str]:
        return self.ids or [spec.name for spec in self.inputs]

    def mask(self, batch: Batch, inputs: Sequence[Input], columns: Mapping[str, Column]) -> Array:
        """`columns` are the `inputs` as read from the batch. They are hashed as they are, where that is the same."""
        if not len(batch):
            return np.zeros(0, bool)
        hashes = id_hashes(batch.table, self.ids) if self.ids else self._content_hashes(batch, inputs, columns)
        return np.asarray(mix(hashes, self.seed) < np.uint64(self.share * 2.0**64))

    def _content_hashes(self, batch: Batch, inputs: Sequence[Input], columns: Mapping[str, Column]) -> Array:
        total, read = np.zeros(len(batch), np.uint64), {spec.name: (spec, columns[spec.name]) for spec in inputs}
        for spec in self.inputs:
            known = spec.name in read and _same_reading(read[spec.name][0], spec, batch)
            column = read[spec.name][1] if known else column_of(batch.table[spec.name], spec)
            total += _column_hashes(column, _text_hash(spec.name))
        # Equal rows near each other are numbered, or a table of few distinct rows would lose whole patterns.
        codes = pd.factorize(total + mix(batch.windows))[0]
        if codes.max() + 1 == len(codes):
            return total
        return np.asarray(total + pd.Series(codes).groupby(codes).cumcount().to_numpy().astype(np.uint64))


def _same_reading(theirs: Input, ours: Input, batch: Batch) -> bool:
    """A model may read a column as another kind than the holdout does, or spell its numbers otherwise."""
    both_text = isinstance(theirs, Category) and isinstance(ours, Category) and is_text(batch.table[ours.name].type)
    return both_text or theirs == ours


def _text_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest(), "little")


def _column_hashes(column: Column, salt: int) -> Array:
    """A sum over the non-zero values, so that neither the type nor a sparse form changes it."""
    if isinstance(column, Categories):
        return np.asarray(mix(np.array([*map(_text_hash, column.names), 0], np.uint64), salt)[column.codes])

    def terms(values: Array, positions: Array) -> Array:
        bits = np.nan_to_num(values.astype(np.float64), copy=False, nan=np.inf).view(np.uint64)
        return np.asarray(mix(bits ^ mix(positions, salt)) * (values != 0))

    if is_sparse(column):
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms(column.data, column.indices))])
        return np.asarray(np.diff(running[column.indptr]))
    height, positions = max(1, _BLOCK_VALUES // column.shape[1]), np.arange(column.shape[1])
    return np.concatenate(
        [terms(column[top : top + height], positions).sum(axis=1) for top in range(0, len(column), height)]
    )


def id_hashes(table: Any, names: Sequence[str], refuse_nulls: bool = True) -> Array:
    total = np.zeros(len(table), np.uint64)
    for name in names:
        column = table[name]
        if types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
        if types.is_integer(column.type) and not column.null_count:
            total = mix(total + column.to_numpy().astype(np.uint64))
            continue
        codes, values = distinct(column) if not types.is_decimal(column.type) else distinct(column.cast(pa.string()))
        if refuse_nulls and (codes < 0).any():
            raise ColumnError(name, "has a null, so it cannot be data.id")
        spelled = values if is_text(column.type) else map(category_name, values)
        total = mix(total + np.array([*map(_id_hash, spelled), 0], np.uint64)[codes])
    return total


def _id_hash(text: str) -> int:
    """7, 7.0 and "7" are one id."""
    digits = text.removeprefix("-")
    whole = digits.isascii() and digits.isdigit() and len(digits) < 20 and str(int(text)) == text
    return int(text) % 2**64 if whole else _text_hash(text)
