"""The features that read two columns. They lie among the features of one, and change with either."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.transforms import PiecewiseLinear


class CrossFeature(NamedTuple):
    place: int
    transform: PiecewiseLinear
    column: str
    partner: str


def cross_features(preprocessor: Preprocessor) -> list[CrossFeature]:
    return [
        CrossFeature(span.start + at, transform, spec.name, transform.cross.partner)
        for spec, span in zip(preprocessor.inputs, preprocessor.spans, strict=True)
        for at, transform in enumerate(preprocessor.transforms.get(spec.name, ()))
        if transform.cross
    ]


class CrossedRows:
    """Some rows' `readings` of each column that is one of a pair."""

    def __init__(self, preprocessor: Preprocessor, columns: Mapping[str, Column]) -> None:
        self._features = cross_features(preprocessor)
        assert not (self._features and preprocessor.scaling)  # learned transforms are never scaled
        names = {name for each in self._features for name in (each.column, each.partner)}
        self.readings = {name: preprocessor.readings(name, columns) for name in names}

    def exchange(self, X: Matrix, rows: Array, name: str, donors: Array) -> None:
        """`X` is of `rows`. Set its paired features as if the column had the values of the rows `donors`."""
        for each in self._reading(name):
            own, theirs = (donors, rows) if name == each.column else (rows, donors)
            X[:, each.place] = each.transform(self.readings[each.column][own], self.readings[each.partner][theirs])

    def average(self, X: Matrix, name: str, readings: Array, shares: Array) -> None:
        """`X` is of all the rows. Set its paired features to their mean over these readings of the column."""
        for each in self._reading(name):
            others, places = np.unique(
                self.readings[each.partner if name == each.column else each.column], return_inverse=True
            )
            given, kept = (grid.reshape(-1, 1) for grid in np.meshgrid(readings, others))
            features = each.transform(given, kept) if name == each.column else each.transform(kept, given)
            X[:, each.place] = (features.reshape(len(others), len(shares)) @ shares)[places.ravel()]

    def _reading(self, name: str) -> list[CrossFeature]:
        return [each for each in self._features if name in (each.column, each.partner)]
