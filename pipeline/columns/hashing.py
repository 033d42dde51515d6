"""Hashes of what a row holds, which depend on neither its place in the data nor its columns' storage types.

Models store these hashes of their training rows, so a change here needs a new name for that record.
"""

import hashlib
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from pipeline.cluster.partitioning import mix
from pipeline.data.columns import distinct
from pipeline.data.types import is_text
from svm_core.stored.columns import Categories, Column, ColumnError, category_name
from svm_core.stored.matrices import Array, is_sparse

_BLOCK_VALUES = 1 << 16


def text_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest(), "little")


def column_hashes(column: Column, name: str, rounded: bool = True) -> Array:
    """Each row's hash in one column: a sum over its non-zero values, so that a sparse form does not change it.

    If `rounded`, neither does storing them as float32, where that keeps two decimals or more.
    """
    salt = text_hash(name)
    if isinstance(column, Categories):
        return np.asarray(mix(np.array([*map(text_hash, column.names), 0], np.uint64), salt)[column.codes])

    def terms(values: Array, positions: Array) -> Array:
        values = values.astype(np.float64)
        if rounded:
            size = np.abs(values)
            with np.errstate(over="ignore"):
                np.copyto(values, values.astype(np.float32), where=(size < 2**17) & (size > 1e-30))
        bits = np.nan_to_num(values, copy=False, nan=np.inf).view(np.uint64)
        return np.asarray(mix(bits ^ mix(positions, salt)) * (values != 0))

    if is_sparse(column):
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms(column.data, column.indices))])
        return np.asarray(np.diff(running[column.indptr]))
    height, positions = max(1, _BLOCK_VALUES // column.shape[1]), np.arange(column.shape[1])
    tops = range(0, max(len(column), 1), height)
    return np.concatenate([terms(column[top : top + height], positions).sum(axis=1) for top in tops])


def count_distinct(hashes: Array) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes)))) + 1 if len(hashes) else 0


def equal_pairs(hashes: Array) -> Array:
    """(pairs, 2): the position of each hash that occurs again, and that of its next occurrence."""
    order = np.argsort(hashes, kind="stable")
    again = np.flatnonzero(hashes[order][1:] == hashes[order][:-1])
    return np.column_stack([order[again], order[again + 1]])


def id_hashes(table: Any, names: Sequence[str], refuse_nulls: bool = True) -> Array:
    """Each row's hash in the columns of `data.id`."""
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
        if types.is_decimal(column.type):
            spelled = map(_without_zero_fraction, values)
        total = mix(total + np.array([*map(_id_hash, spelled), 0], np.uint64)[codes])
    return total


def _without_zero_fraction(digits: str) -> str:
    """The decimal 7.00 is the integer 7. Others keep their digits, whose hashes models have stored."""
    number = Decimal(digits)
    return str(int(number)) if number == int(number) else digits


def _id_hash(text: str) -> int:
    """7, 7.0 and "7" are one id."""
    digits = text.removeprefix("-")
    whole = digits.isascii() and digits.isdigit() and len(digits) < 20 and str(int(text)) == text
    return int(text) % 2**64 if whole else text_hash(text)
