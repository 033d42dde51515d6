"""A calibration curve: from each class's lead to its log-odds."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from .matrices import Array


@dataclass(frozen=True)
class CalibrationCurve:
    """A rising, piecewise-linear function, whose first and last segments go on without end."""

    knots: Array  # rising, where each segment begins
    heights: Array  # at each knot
    slopes: Array  # from each knot on, all above zero
    offsets: Array  # added for each class; with two classes there is one, for the second

    def __call__(self, leads: Array) -> Array:
        """`leads` is (rows, classes), or with two classes the second one's alone."""
        at = self.knots[1:].searchsorted(leads, side="right")
        return np.asarray(self.heights[at] + self.slopes[at] * (leads - self.knots[at]) + self.offsets)

    def lead_at(self, log_odds: float) -> float:
        """The inverse, for two classes."""
        height = log_odds - self.offsets[0]
        at = self.heights[1:].searchsorted(height, side="right")
        return float(self.knots[at] + (height - self.heights[at]) / self.slopes[at])

    def stored(self) -> dict[str, Array]:
        return {f"curve_{name}": array for name, array in vars(self).items()}

    @classmethod
    def restored(cls, arrays: Mapping[str, Array]) -> "CalibrationCurve | None":
        return cls(*(arrays[f"curve_{each.name}"] for each in fields(cls))) if "curve_knots" in arrays else None
