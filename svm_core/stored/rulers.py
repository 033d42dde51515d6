"""Rulers: piecewise-linear maps from a column's values to features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .matrices import Array


def nearest(values: Array, readings: Array) -> Array:
    """The place of each reading's nearest among rising `values`. A null has the place after the last."""
    return np.where(np.isnan(readings), len(values), np.searchsorted(values[:-1] / 2 + values[1:] / 2, readings))


@dataclass(frozen=True)
class Pair:
    """Reads a column together with another, as the number of a cell in a table of their values."""

    partner: str
    own: Array  # rising readings, one for each line of the table. A last line is for null
    theirs: Array  # the same for its columns

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.own) + 1, len(self.theirs) + 1

    def cells(self, own: Array, theirs: Array) -> Array:
        return nearest(self.own, own) * self.shape[1] + nearest(self.theirs, theirs)


@dataclass(frozen=True)
class Ruler:
    """One feature. It runs straight from one knot's mark to the next, and is level beyond the ends."""

    part: int  # which of its column's readings it measures
    knots: Array  # rising
    marks: Array
    null: float  # the feature of a null
    pair: Pair | None = None  # with one, it measures the cell

    def __call__(self, readings: Array, partners: Array | None = None) -> Array:
        """`readings` is (rows, parts), with NaN for null. `partners` are those of the pair's other column."""
        values = readings[:, self.part]
        if self.pair:
            assert partners is not None
            values = self.pair.cells(values, partners[:, 0])
        return np.where(np.isnan(values), self.null, np.interp(values, self.knots, self.marks))


Rulers = Mapping[str, tuple[Ruler, ...]]  # by column


def packed(rulers: Rulers, names: Sequence[str]) -> dict[str, Array]:
    """As they are stored. `names` are the model's inputs."""
    listed = [(at, ruler) for at, name in enumerate(names) for ruler in rulers.get(name, ())]
    if not listed:
        return {}
    arrays = {
        "ruler_inputs": np.array([at for at, _ in listed]),
        "ruler_parts": np.array([ruler.part for _, ruler in listed]),
        "ruler_nulls": np.array([ruler.null for _, ruler in listed], np.float64),
        "ruler_starts": np.cumsum([0, *(len(ruler.knots) for _, ruler in listed)]),
        "ruler_knots": np.concatenate([ruler.knots for _, ruler in listed], dtype=np.float64),
        "ruler_marks": np.concatenate([ruler.marks for _, ruler in listed], dtype=np.float64),
    }
    for number, (_, ruler) in enumerate(listed):
        if ruler.pair:
            arrays[f"pair_{number}_partner"] = np.array(names.index(ruler.pair.partner))
            arrays[f"pair_{number}_own"], arrays[f"pair_{number}_theirs"] = ruler.pair.own, ruler.pair.theirs
    return arrays


def unpacked(arrays: Mapping[str, Array], names: Sequence[str]) -> Rulers:
    rulers: dict[str, tuple[Ruler, ...]] = {}
    for at, place in enumerate(arrays.get("ruler_inputs", ())):
        span = slice(*arrays["ruler_starts"][at : at + 2])
        part, null = int(arrays["ruler_parts"][at]), float(arrays["ruler_nulls"][at])
        ruler = Ruler(part, arrays["ruler_knots"][span], arrays["ruler_marks"][span], null, _pair(arrays, names, at))
        rulers[names[place]] = (*rulers.get(names[place], ()), ruler)
    return rulers


def _pair(arrays: Mapping[str, Array], names: Sequence[str], number: int) -> Pair | None:
    if f"pair_{number}_partner" not in arrays:
        return None
    partner, own, theirs = (arrays[f"pair_{number}_{part}"] for part in ("partner", "own", "theirs"))
    return Pair(names[int(partner)], own, theirs)
