"""Frequency encoding: how many training rows have a category's value. Rare values often behave alike."""

from collections.abc import Iterator

import numpy as np

from pipeline.columns.statistics import Counts
from pipeline.features.quantiles import knots_of
from pipeline.features.transforms import Feature
from svm_core.stored.inputs import Category
from svm_core.stored.matrices import Array
from svm_core.stored.transforms import PiecewiseLinear

LEAST_CATEGORIES = 25  # fewer all have a one-hot column, which says as much


def frequency_features(spec: Category, counts: Counts, places: Array, null_place: int) -> Iterator[Feature]:
    """Yields the quantile transform of the count. A new value counts as the rarest. `places` are of a sample."""
    if len(spec.categories) < LEAST_CATEGORIES:
        return
    rows = np.array([*(counts.values[name] for name in spec.categories), 0], float)
    source = PiecewiseLinear(0, np.arange(len(rows), dtype=float), rows, float(rows[null_place]))
    if len(knots := knots_of(source(places))) > 1:
        yield Feature.evenly_weighted(spec.name, source, knots)
