"""A column of free text that a kernel model reads as a few numbers: the scores of a linear model of the text."""

from dataclasses import dataclass, field

import numpy as np

from .columns import Categories
from .matrices import Array
from .text import Text


@dataclass(frozen=True)
class TextScore(Text):
    """Its readings are linear in the features of `Text`. A model has learned transforms of them, and no TF-IDF."""

    # (width + 1, scores). The last row has the intercepts
    coefficients: Array = field(default_factory=lambda: np.zeros((2, 1)), compare=False, repr=False)

    kind = "text_score"
    arrays = (*Text.arrays, "coefficients")  # type: ignore[assignment]

    def readings(self, column: Categories) -> Array:
        return self.scores(column, self.coefficients)

    def scores(self, column: Categories, coefficients: Array) -> Array:
        """Returns (rows, scores), with NaN for null."""
        scores = self.encode(column, np.zeros(0)) @ coefficients[:-1] + coefficients[-1]
        return np.where(column.codes[:, None] < 0, np.nan, scores)
