"""The features that read two columns. They lie among the features of one, and change with either."""

from collections.abc import Mapping

import numpy as np

from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.preprocessor import Preprocessor


class PairedFeatures:
    """Of some rows. `readings` has those of each column that is one of a pair."""

    def __init__(self, steps: Preprocessor, columns: Mapping[str, Column]) -> None:
        self._features = [
            (span.start + at, ruler, (spec.name, ruler.pair.partner))
            for spec, span in zip(steps.inputs, steps.spans, strict=True)
            for at, ruler in enumerate(steps.rulers.get(spec.name, ()))
            if ruler.pair
        ]
        self.readings = {name: steps.readings(name, columns) for *_, names in self._features for name in names}

    def exchange(self, X: Matrix, rows: Array, name: str, donors: Array) -> None:
        """`X` is of `rows`. Set its paired features as if the column had the values of the rows `donors`."""
        if name in self.readings:
            self._set(X, rows, name, [self.readings[name][donors]], np.ones(1))

    def average(self, X: Matrix, name: str, readings: Array, shares: Array) -> None:
        """`X` is of all the rows. Set its paired features to their mean over these readings of the column."""
        self._set(X, np.arange(len(X)), name, [np.tile(each, (len(X), 1)) for each in readings], shares)

    def _set(self, X: Matrix, rows: Array, name: str, options: list[Array], shares: Array) -> None:
        for feature, ruler, names in self._features:
            if name in names:
                others = {each: self.readings[each][rows] for each in names}
                X[:, feature] = shares @ [ruler(*(others | {name: option}).values()) for option in options]
