"""Whether a table's equal rows are equal by chance, or are duplicates. A *pattern* is one of its distinct rows."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pipeline.columns.hashing import column_hashes, count_distinct
from svm_core.stored.columns import Categories, Column
from svm_core.stored.matrices import Array, is_sparse, squared_norms

FEW_PATTERNS = 20  # too few to hold any out
COMMON_SHARE, DOMINANT_SHARE, LEAST_COMMON_ROWS = 0.02, 0.2, 10
MOSTLY_BLANK = 0.75  # of a row's columns
MOST_SPELLINGS = 4  # how many times over the columns may tell the patterns apart, as a product's code and its price do


class _Levels(NamedTuple):
    """One column of the patterns."""

    hashes: Array
    shares: Array  # for each pattern, the share of patterns that have its value
    blank: Array  # which patterns have zero or null in it
    is_code: bool  # and no measurement, which two rows do not share by chance

    @property
    def chance(self) -> float:
        """The probability that two patterns agree in this column."""
        return float(self.shares.mean())


def all_are_common(patterns: Mapping[str, Column], count: int, rows: int) -> bool:
    """Tells whether there are so few patterns because the columns allow no more."""
    if rows < (2 if count <= 32 else 4) * count:
        return False
    if count <= FEW_PATTERNS and rows >= 4 * count:
        return True
    columns = sorted(_levels(patterns, count), key=lambda each: each.chance)
    if sum(-np.log(each.chance) for each in columns) > MOST_SPELLINGS * np.log(count):
        return False
    # The codes that tell the patterns apart span a grid, which must be full. One that follows from others adds nothing.
    combined, told_apart, chance = np.zeros(count, np.uint64), 1, 1.0
    for each in (each for each in columns if each.is_code or len(columns) == 1):
        if (finer := count_distinct(combined + each.hashes)) > told_apart:
            combined, told_apart, chance = combined + each.hashes, finer, chance * each.chance
    return bool(told_apart == count and chance * count >= 0.9)


def never_agree_by_chance(patterns: Mapping[str, Column], count: int) -> bool:
    """Tells whether the columns hold a measurement, or so many codes that hardly two patterns would be equal."""
    columns = list(_levels(patterns, count))
    if count <= FEW_PATTERNS:
        return False
    return any(not each.is_code for each in columns) or sum(-np.log(each.chance) for each in columns) > 2 * np.log(
        count
    )


def common_patterns(patterns: Mapping[str, Column], sizes: Array) -> Array:
    """Marks the patterns that new rows will have too: frequent ones of ordinary values, such as all zeros."""
    frequent = sizes >= max(LEAST_COMMON_ROWS, COMMON_SHARE * sizes.sum())
    if not frequent.any():
        return frequent
    columns = list(_levels(patterns, len(sizes)))
    ordinary = sum(np.log(each.shares) for each in columns) >= np.log(0.01 / len(sizes))
    ordinary |= sum(each.blank for each in columns) >= MOSTLY_BLANK * len(columns)
    return np.asarray(frequent & (ordinary | (sizes >= DOMINANT_SHARE * sizes.sum())))


def _levels(patterns: Mapping[str, Column], count: int) -> Iterator[_Levels]:
    """Yields the levels of each column that varies."""
    for name, column in patterns.items():
        hashes = column_hashes(column, name)
        places, sizes = np.unique(hashes, return_inverse=True, return_counts=True)[1:]
        if len(sizes) > 1:
            yield _Levels(hashes, sizes[places] / count, _blank(column), len(sizes) <= count / 2 or is_code(column))


def _blank(column: Column) -> Array:
    """Marks the rows that hold zero or null."""
    return np.asarray(column.codes < 0 if isinstance(column, Categories) else ~(squared_norms(column) > 0))


def is_code(column: Column) -> bool:
    """Tells whether the column is a category, or holds whole numbers that nearly fill their range."""
    if isinstance(column, Categories):
        return True
    if is_sparse(column) or column.shape[1] > 1:
        return False
    values = np.unique(column[np.isfinite(column)])
    return bool(len(values) and (values % 1 == 0).all() and np.ptp(values) < 2 * len(values))
