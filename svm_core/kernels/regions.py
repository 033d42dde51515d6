"""Regions of the feature space: a tree of boxes, grown on a sample, that puts rows in spatial order."""

from typing import NamedTuple

import numpy as np

from svm_core.kernels import space
from svm_core.kernels.rows import Rows
from svm_core.kernels.space import Splits
from svm_core.stored.matrices import Array

STRIDE, LEAST_SAMPLED, MOST_SAMPLED = 8, 1024, 32_768
LEAF_POINTS = 2


class Regions(NamedTuple):
    """A row's *place* is the number of its leaf. Every node holds one range of places."""

    splits: Splits

    @classmethod
    def of(cls, rows: Rows, stride: int = STRIDE) -> "Regions":
        """Grown on every `stride`-th row, or on as many as lie between the least and the most."""
        count = len(rows.offsets)
        stride = max(1, min(stride, count // LEAST_SAMPLED), -(-count // MOST_SAMPLED))
        points = rows.take(np.arange(0, count, stride))
        order, ends = np.arange(len(points.offsets)), np.empty((2, rows.width), rows.values.dtype)
        room = 2 * len(order) + 1
        splits = Splits(np.zeros(room, np.int64), np.zeros(room), np.zeros(room, np.int64))
        nodes = space.grow(points, LEAF_POINTS, order, np.empty((room, 3), np.int64), ends, splits)
        return cls(Splits._make(column[:nodes] for column in splits))

    @property
    def size(self) -> int:
        """Every place is under this."""
        return len(self.splits.features)

    def places(self, rows: Rows) -> Array:
        out, splits = np.empty(len(rows.offsets), np.int64), Splits._make(map(np.array, self.splits))
        space.locate(rows, splits, out)
        return out

    def cut(self, counts: Array, most: int) -> Array:
        """The edges of ranges of places with at most `most` rows each, given the rows in each place.

        They are whole nodes, as large as fit. A single place may hold more.
        """
        before = np.concatenate([[0], np.cumsum(counts)])
        edges, pending = [0], [(0, self.size)]
        while pending:
            node, stop = pending.pop()
            if before[stop] - before[node] > most and self.splits.features[node] >= 0:
                upper = int(self.splits.uppers[node])
                pending += [(upper, stop), (node + 1, upper)]
            elif len(edges) > 1 and before[stop] - before[edges[-2]] <= most:
                edges[-1] = stop
            else:
                edges.append(stop)
        return np.array(edges)


class Placed(NamedTuple):
    """Some rows' places in a tree."""

    regions: Regions
    places: Array

    @classmethod
    def of(cls, rows: Rows, stride: int = STRIDE) -> "Placed":
        """In a tree of their own."""
        regions = Regions.of(rows, stride)
        return cls(regions, regions.places(rows))
