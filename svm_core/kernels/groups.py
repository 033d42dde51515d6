"""Sparse columns in groups, for data whose rows share most of their non-zeros, as images do.

Alone, each non-zero of a column needs its own load from the panel. A group visits the features that any of its
columns has, and uses each load for all of them.
"""

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels.rows import Rows
from svm_core.kernels.simd import item
from svm_core.kernels.tiles import GROUP
from svm_core.stored.matrices import Array, Matrix, to_dense

# A group's feature costs as much as this many single non-zeros.
GROUP_COST = 2.4
MOST_FEATURES = 1 << 13


def worth_grouping(pattern: Matrix) -> bool:
    """`pattern` is a sample of rows, with their zeros in place."""
    rows = pattern.shape[0] // GROUP * GROUP
    if not rows or pattern.shape[1] > MOST_FEATURES:
        return False
    present = (to_dense(pattern[:rows]) != 0).reshape(-1, GROUP, pattern.shape[1])
    return bool(GROUP_COST * present.any(axis=1).sum() < present.sum())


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
        for k in range(columns.width):  # branch-free: an unused feature is written, then overwritten
            out.features[entry] = k
            for member in range(GROUP):
                out.values[entry * np.uint64(GROUP) + np.uint64(member)], spread[k, member] = spread[k, member], 0
            entry += np.uint64(used[k])
            used[k] = False
        out.starts[group + 1] = entry
