"""From named columns to the model's features. Training, batch scoring and serving all come through here."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from .columns import Column
from .inputs import Input
from .matrices import Array, Matrix, to_dense, to_sparse
from .scaling import Scaling


@dataclass(frozen=True)
class Preprocessor:
    inputs: tuple[Input, ...]
    fill: Array | None  # for each feature, what stands in for a null; None refuses nulls
    scaling: Scaling | None
    sparse: bool

    @property
    def width(self) -> int:
        return int(self.spans[-1].stop)

    @cached_property
    def spans(self) -> list[slice]:
        """Where each input's features are."""
        edges = [0, *accumulate(each.width for each in self.inputs)]
        return list(map(slice, edges[:-1], edges[1:]))

    def transform(self, columns: Mapping[str, Column]) -> Matrix:
        X = self.encode(columns)
        return self.scaling.apply(X) if self.scaling else X

    def encode(self, columns: Mapping[str, Column]) -> Matrix:
        """Unscaled features: float32 where that holds every value exactly, else float64."""
        blocks = [
            each.encode(columns[each.name], None if self.fill is None else self.fill[span])
            for each, span in zip(self.inputs, self.spans, strict=True)
        ]
        if self.sparse:
            from scipy.sparse import hstack

            return hstack([to_sparse(block) for block in blocks], format="csr", dtype=np.float64)
        out = np.empty((blocks[0].shape[0], self.width), np.result_type(*{block.dtype for block in blocks}))
        for top in range(0, len(out), height := max(256, (1 << 16) // self.width)):  # transposing in cache-sized pieces
            np.concatenate(
                [to_dense(block[top : top + height]) for block in blocks], axis=1, out=out[top : top + height]
            )
        return out
