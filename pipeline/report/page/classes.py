"""The few lines of a confusion matrix that are worth reading, however many classes it has."""

from collections.abc import Mapping
from typing import Any

import numpy as np

LISTED = 8


def weakest_classes(matrix: Mapping[str, Any]) -> list[dict[str, Any]]:
    counts = np.array(matrix["true_by_predicted"])
    rows, right = counts.sum(axis=1), counts.diagonal()
    present = np.flatnonzero(rows)
    order = present[np.argsort(right[present] / rows[present], kind="stable")][:LISTED]
    return [{"name": matrix["classes"][at], "rows": int(rows[at]), "recall": right[at] / rows[at]} for at in order]


def confusions(matrix: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The commonest mistakes."""
    counts, names = np.array(matrix["true_by_predicted"]), matrix["classes"]
    np.fill_diagonal(counts, 0)
    places = zip(*np.unravel_index(np.argsort(-counts, axis=None, kind="stable")[:LISTED], counts.shape), strict=True)
    return [{"label": names[a], "taken_for": names[b], "rows": int(counts[a, b])} for a, b in places if counts[a, b]]
