"""Sparse columns in groups, for data whose rows share most of their non-zeros, as images do.

Alone, each non-zero of a column needs its own load from the panel. A group visits the features that any of its
columns has, and uses each load for all of them. So the more alike its columns are, the less it visits.
"""

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels.rows import Rows
from svm_core.kernels.simd import count_bits, item
from svm_core.kernels.tiles import GROUP
from svm_core.stored.matrices import Array, Matrix, to_dense

# A group's feature costs as much as this many single non-zeros.
GROUP_COST = 2.4
MOST_FEATURES = 1 << 13
# A column is chosen among so few that the choosing compares one word for this many terms of the product.
TERMS_A_WORD, MOST_CHOICES = 550, 512


def worth_grouping(pattern: Matrix) -> bool:
    """`pattern` is a sample of rows, with their zeros in place."""
    rows = pattern.shape[0] // GROUP * GROUP
    if not rows or pattern.shape[1] > MOST_FEATURES:
        return False
    present = (to_dense(pattern[:rows]) != 0).reshape(-1, GROUP, pattern.shape[1])
    return bool(GROUP_COST * present.any(axis=1).sum() < present.sum())


def alike_together(columns: Rows, index: Array, rows: int) -> Array:
    """An order of `index` in which each group has few features. `rows` is the height of the product."""
    patterns, order = np.zeros((len(index), -(-columns.width // 64)), np.uint64), np.arange(len(index))
    _mark_features(columns, index, patterns)
    sizes = columns.starts[index + 1] - columns.starts[index]
    choices = min(int(rows * sizes.sum() / max(patterns.size, 1) / TERMS_A_WORD), MOST_CHOICES)
    _pick_alike(patterns, sizes, choices, np.empty(patterns.shape[1], np.uint64), order)
    return order


@compiled
def _mark_features(columns: Rows, index: Array, patterns: Array) -> None:
    for at, column in enumerate(index):
        for entry in range(columns.starts[column], columns.starts[column + 1]):
            feature = np.uint64(item(columns.features, entry))
            patterns[at, feature >> np.uint64(6)] |= np.uint64(1) << (feature & np.uint64(63))


@compiled
def _pick_alike(patterns: Array, sizes: Array, choices: int, union: Array, order: Array) -> None:
    """Each place takes, of the next `choices` columns, the one that adds least to its group for its size."""
    words = len(union)
    for place in range(len(order)):
        best, least = place, 3 * MOST_FEATURES
        if place % GROUP == 0:
            for word in range(words):
                union[word] = 0
        else:
            for at in range(place, min(place + choices, len(order))):
                column, added = item(order, at), 0
                for word in range(words):
                    added += count_bits(item(patterns, column * words + word) & ~item(union, word))
                cost = 3 * added - item(sizes, column)
                if cost < least:
                    best, least = at, cost
        order[place], order[best] = order[best], order[place]
        for word in range(words):
            union[word] |= patterns[order[place], word]


def regroup(columns: Rows, index: Array) -> Rows:
    """CSR with one row for each group, and GROUP values for each of its features."""
    groups = -(-len(index) // GROUP)
    room = groups * columns.width + 1
    values, features = np.empty(room * GROUP, columns.values.dtype), np.empty(room, np.int32)
    starts, offsets = np.zeros(groups + 1, np.int64), np.zeros(groups * GROUP, columns.values.dtype)
    offsets[: len(index)] = columns.offsets[index]
    grouped = Rows(values, features, starts, offsets, columns.width)
    _regroup(columns, index, grouped, np.zeros((columns.width, GROUP), values.dtype), np.zeros(columns.width, bool))
    return grouped


@compiled
def _regroup(columns: Rows, index: Array, out: Rows, spread: Array, used: Array) -> None:
    entry = np.uint64(0)
    for group in range(len(out.starts) - 1):
        for member, column in enumerate(index[group * GROUP : (group + 1) * GROUP]):
            for at in range(columns.starts[column], columns.starts[column + 1]):
                feature = np.uint64(item(columns.features, at))
                spread[feature, member], used[feature] = item(columns.values, at), True
        first = entry
        for k in range(columns.width):  # branch-free: an unused feature is written, then overwritten
            out.features[entry] = k
            entry += np.uint64(used[k])
            used[k] = False
        for at in range(first, entry):
            feature = np.uint64(out.features[at])
            for member in range(GROUP):
                out.values[np.uint64(at * GROUP + member)], spread[feature, member] = spread[feature, member], 0
        out.starts[group + 1] = entry
