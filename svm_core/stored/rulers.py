"""Rulers: piecewise-linear maps from a column's values to features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .matrices import Array


@dataclass(frozen=True)
class Ruler:
    """One feature. It runs straight from one knot's mark to the next, and is level beyond the ends."""

    part: int  # which of its column's readings it measures
    knots: Array  # rising
    marks: Array
    null: float  # the feature of a null

    def __call__(self, readings: Array) -> Array:
        """`readings` is (rows, parts), with NaN for null."""
        values = readings[:, self.part]
        return np.where(np.isnan(values), self.null, np.interp(values, self.knots, self.marks))


Rulers = Mapping[str, tuple[Ruler, ...]]  # by column


def packed(rulers: Rulers, names: Sequence[str]) -> dict[str, Array]:
    """As they are stored. `names` are the model's inputs."""
    listed = [(at, ruler) for at, name in enumerate(names) for ruler in rulers.get(name, ())]
    if not listed:
        return {}
    return {
        "ruler_inputs": np.array([at for at, _ in listed]),
        "ruler_parts": np.array([ruler.part for _, ruler in listed]),
        "ruler_nulls": np.array([ruler.null for _, ruler in listed], np.float64),
        "ruler_starts": np.cumsum([0, *(len(ruler.knots) for _, ruler in listed)]),
        "ruler_knots": np.concatenate([ruler.knots for _, ruler in listed], dtype=np.float64),
        "ruler_marks": np.concatenate([ruler.marks for _, ruler in listed], dtype=np.float64),
    }


def unpacked(arrays: Mapping[str, Array], names: Sequence[str]) -> Rulers:
    rulers: dict[str, tuple[Ruler, ...]] = {}
    for at, place in enumerate(arrays.get("ruler_inputs", ())):
        span = slice(*arrays["ruler_starts"][at : at + 2])
        part, null = int(arrays["ruler_parts"][at]), float(arrays["ruler_nulls"][at])
        ruler = Ruler(part, arrays["ruler_knots"][span], arrays["ruler_marks"][span], null)
        rulers[names[place]] = (*rulers.get(names[place], ()), ruler)
    return rulers
