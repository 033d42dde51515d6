"""Locality-sensitive hashing: how rows that are nearly equal are known as duplicates.

A row gets a hash in each of a few *bands*. Near-duplicates share the hash of some band, and other rows hardly ever do.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pipeline.columns.hashing import equal_pairs
from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array

BANDS = 8  # a pair that shares each band's hash only half of the time is missed once in 256
MOST_LINKED_ROWS = 1 << 20  # whose hashes take 64 MiB


@dataclass(frozen=True)
class NearHash(ABC):
    """One way in which duplicates differ. Its fields are arrays, and are stored with a model."""

    columns: Array  # the names of those in which duplicates may differ. They are equal in all others

    kind: ClassVar[str]  # as stored
    difference: ClassVar[str]  # for the log

    @abstractmethod
    def bands(self, columns: Mapping[str, Column]) -> Array:
        """Returns (rows, BANDS) of hashes."""


@dataclass(frozen=True)
class Links:
    """Gives all the rows of a cluster of near-duplicates one hash.

    That is the first band's hash, which most of them share. Only the exceptions are listed here.
    """

    exceptions: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # sorted hashes of the first band
    clusters: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # the hash that stands for each

    @classmethod
    def of(cls, bands: Array) -> "Links":
        """Links the rows that share one of their `bands`. A cluster's lowest hash stands for it."""
        hashes, nodes = np.unique(bands[:, 0], return_inverse=True)
        linked = (nodes[equal_pairs(band)] for band in bands.T[1:])
        edges = np.concatenate([pairs[pairs[:, 0] != pairs[:, 1]] for pairs in linked])
        if not len(edges):
            return cls()
        graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(len(hashes), len(hashes)))
        components = connected_components(graph, directed=False)[1]
        lowest = hashes[np.unique(components, return_index=True)[1]][components]
        return cls(hashes[lowest != hashes], lowest[lowest != hashes])

    def cluster_of(self, first_band: Array) -> Array:
        """Returns the hash of each row's cluster."""
        if not len(self.exceptions):
            return first_band
        at = np.minimum(self.exceptions.searchsorted(first_band), len(self.exceptions) - 1)
        return np.where(self.exceptions[at] == first_band, self.clusters[at], first_band)
