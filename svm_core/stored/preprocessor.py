"""From named columns to the model's features. Training, batch scoring and serving all come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from .columns import Column, ColumnError, count_rows
from .inputs import NULL_REFUSED, Input, Number
from .matrices import Array, Matrix, is_sparse, to_dense, to_sparse
from .scaling import Scaling
from .text import Text
from .transforms import PiecewiseLinear, Transforms

FEW_VALUES = 1 << 16  # up to here, the calls for each column cost more than the arithmetic


@dataclass(frozen=True)
class Preprocessor:
    inputs: tuple[Input, ...]
    fill: Array | None  # for each feature, what stands in for a null; None refuses nulls
    scaling: Scaling | None
    sparse: bool
    transforms: Transforms = field(default_factory=dict)  # an input that has some is a feature for each, and no others
    dropped: tuple[Input, ...] = ()  # columns that were found useless; prediction reads none of them

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of release 0.3.0 call the transforms "rulers", and earlier ones have none."""
        vars(self).update({"transforms": state.pop("rulers", {})} | state)

    @property
    def width(self) -> int:
        return int(self.spans[-1].stop)

    @property
    def texts(self) -> list[str]:
        """The names of the inputs that are free text."""
        return [each.name for each in self.inputs if isinstance(each, Text)]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each input's features are."""
        widths = (len(self.transforms.get(each.name, ())) or each.width for each in self.inputs)
        edges = [0, *accumulate(widths)]
        return list(map(slice, edges[:-1], edges[1:]))

    def transform(self, columns: Mapping[str, Column]) -> Matrix:
        X = self.encode(columns)
        return self.scaling.apply(X) if self.scaling else X

    def encode(self, columns: Mapping[str, Column]) -> Matrix:
        """Unscaled features: float32 where that holds every value exactly, else float64."""
        few = count_rows(columns[self.inputs[0].name]) * len(self.inputs) <= FEW_VALUES
        blocks = [block for run in self._runs for block in self._encode_run(run, columns, few)]
        if self.sparse:
            from scipy.sparse import hstack

            return hstack([to_sparse(block) for block in blocks], format="csr", dtype=np.float64)
        out = np.empty((blocks[0].shape[0], self.width), np.result_type(*{block.dtype for block in blocks}))
        height = max(256, (1 << 16) // self.width)  # transposing in cache-sized pieces
        for top in range(0, len(out), height):
            np.concatenate(
                [to_dense(block[top : top + height]) for block in blocks], axis=1, out=out[top : top + height]
            )
        return out

    @cached_property
    def _runs(self) -> list[list[int]]:
        """The places of the inputs, with neighbours together that are encoded alike."""
        kinds = [(each.kind, each.name in self.transforms) for each in self.inputs]
        return [list(run) for _, run in groupby(range(len(kinds)), kinds.__getitem__)]

    def readings(self, name: str, columns: Mapping[str, Column]) -> Array:
        return self._by_name[name].readings(columns[name])

    def measure(self, transform: PiecewiseLinear, readings: Array, columns: Mapping[str, Column]) -> Array:
        """One feature, from its own input's readings. A cross's partner is among `columns`."""
        return transform(readings, self.readings(transform.cross.partner, columns) if transform.cross else None)

    @cached_property
    def _by_name(self) -> dict[str, Input]:
        return {each.name: each for each in self.inputs}

    def _measured(self, name: str, columns: Mapping[str, Column]) -> Array:
        readings = self.readings(name, columns)
        if self.fill is None and np.isnan(readings).any():
            raise ColumnError(name, NULL_REFUSED)
        return np.column_stack([self.measure(transform, readings, columns) for transform in self.transforms[name]])

    def _encode_run(self, run: list[int], columns: Mapping[str, Column], few: bool) -> list[Matrix]:
        inputs, spans, fill = self.inputs[run[0] : run[-1] + 1], self.spans[run[0] : run[-1] + 1], self.fill
        if inputs[0].name in self.transforms:
            return [self._measured(each.name, columns) for each in inputs]
        if few and isinstance(inputs[0], Number):
            values = np.concatenate([columns[each.name] for each in inputs], axis=1)
            if np.isfinite(values).all():
                return [values]
            if fill is not None and not np.isinf(values).any():  # else each column is asked, and one names itself
                return [np.where(np.isnan(values), fill[spans[0].start : spans[-1].stop], values)]
        blocks = [
            each.encode(columns[each.name], None if fill is None else fill[span])
            for each, span in zip(inputs, spans, strict=True)
        ]
        joined = few and len(blocks) > 1 and blocks[0].shape[0] * self.width <= FEW_VALUES
        return [np.concatenate(blocks, axis=1)] if joined and not any(map(is_sparse, blocks)) else blocks
