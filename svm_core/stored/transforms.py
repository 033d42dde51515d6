"""Piecewise-linear maps from a column's values to features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .matrices import Array


def nearest(values: Array, readings: Array) -> Array:
    """The place of each reading's nearest among rising `values`. A null has the place after the last."""
    return np.where(np.isnan(readings), len(values), np.searchsorted(values[:-1] / 2 + values[1:] / 2, readings))


@dataclass(frozen=True)
class Cross:
    """A feature cross. It reads a column together with another, as the number of a cell in a table of their values."""

    partner: str
    own: Array  # rising readings, one for each line of the table. A last line is for null
    theirs: Array  # the same for its columns

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.own) + 1, len(self.theirs) + 1

    def cells(self, own: Array, theirs: Array) -> Array:
        return nearest(self.own, own) * self.shape[1] + nearest(self.theirs, theirs)


@dataclass(frozen=True)
class PiecewiseLinear:
    """One feature. It interpolates between its `outputs` at the `knots`, and is constant beyond them."""

    part: int  # which of its column's readings it maps
    knots: Array  # rising
    outputs: Array
    null: float  # the feature of a null
    cross: Cross | None = None  # with one, it maps the number of the cell

    def __call__(self, readings: Array, partners: Array | None = None) -> Array:
        """`readings` is (rows, parts), with NaN for null. `partners` are those of the cross's other column."""
        values = readings[:, self.part]
        if self.cross:
            assert partners is not None
            values = self.cross.cells(values, partners[:, 0])
        return np.where(np.isnan(values), self.null, np.interp(values, self.knots, self.outputs))


Transforms = Mapping[str, tuple[PiecewiseLinear, ...]]  # by column


def packed(transforms: Transforms, names: Sequence[str]) -> dict[str, Array]:
    """Returns their arrays, under the names that the format gives them. `names` are the model's inputs."""
    listed = [(at, transform) for at, name in enumerate(names) for transform in transforms.get(name, ())]
    if not listed:
        return {}
    arrays = {
        "ruler_inputs": np.array([at for at, _ in listed]),
        "ruler_parts": np.array([transform.part for _, transform in listed]),
        "ruler_nulls": np.array([transform.null for _, transform in listed], np.float64),
        "ruler_starts": np.cumsum([0, *(len(transform.knots) for _, transform in listed)]),
        "ruler_knots": np.concatenate([transform.knots for _, transform in listed], dtype=np.float64),
        "ruler_marks": np.concatenate([transform.outputs for _, transform in listed], dtype=np.float64),
    }
    for number, (_, transform) in enumerate(listed):
        if transform.cross:
            arrays[f"pair_{number}_partner"] = np.array(names.index(transform.cross.partner))
            arrays[f"pair_{number}_own"], arrays[f"pair_{number}_theirs"] = transform.cross.own, transform.cross.theirs
    return arrays


def unpacked(arrays: Mapping[str, Array], names: Sequence[str]) -> Transforms:
    transforms: dict[str, tuple[PiecewiseLinear, ...]] = {}
    for at, place in enumerate(arrays.get("ruler_inputs", ())):
        span = slice(*arrays["ruler_starts"][at : at + 2])
        part, null = int(arrays["ruler_parts"][at]), float(arrays["ruler_nulls"][at])
        transform = PiecewiseLinear(
            part, arrays["ruler_knots"][span], arrays["ruler_marks"][span], null, _cross(arrays, names, at)
        )
        transforms[names[place]] = (*transforms.get(names[place], ()), transform)
    return transforms


def _cross(arrays: Mapping[str, Array], names: Sequence[str], number: int) -> Cross | None:
    if f"pair_{number}_partner" not in arrays:
        return None
    partner, own, theirs = (arrays[f"pair_{number}_{part}"] for part in ("partner", "own", "theirs"))
    return Cross(names[int(partner)], own, theirs)
