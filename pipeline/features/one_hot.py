"""One-hot columns for a category's commonest values. Target encoding tells the others apart."""

from collections.abc import Iterator

import numpy as np

from pipeline.columns.statistics import Counts
from pipeline.features.quantiles import null_indicator
from pipeline.features.transforms import Feature
from svm_core.stored.inputs import Category
from svm_core.stored.transforms import PiecewiseLinear

MOST_COLUMNS, LEAST_ROWS = 24, 3  # set by hand on the quality suite


def one_hot_features(spec: Category, counts: Counts, null_place: int, most: int) -> Iterator[Feature]:
    """`null_place` is the place of the category that a null counts as, or -1."""
    ranked = sorted(spec.categories, key=lambda name: -counts.values[name])
    for name in ranked[: min(most, MOST_COLUMNS)]:
        if counts.values[name] >= LEAST_ROWS:
            place = spec.places[name]
            source = PiecewiseLinear(
                0, place + np.array([-1.0, 0, 1]), np.array([0.0, 1, 0]), float(place == null_place)
            )
            yield Feature.evenly_weighted(spec.name, source, np.arange(2.0))
    if spec.null:
        yield null_indicator(spec.name)
