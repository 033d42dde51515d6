"""Shapley values where there is no closed form: the mean over fixed orders of the columns, each also reversed."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain

import numpy as np
from scipy import sparse

from pipeline.evaluate.attributions.background import Marginal
from pipeline.evaluate.attributions.expansions import Expansion, Margins
from pipeline.evaluate.crosses import cross_features
from svm_core.stored.matrices import Array, Matrix, to_dense, to_sparse
from svm_core.stored.preprocessor import Preprocessor

# Background rows, each with an order of the columns. `make bench SUITE=reasons` measures the error that this leaves.
DRAWS = 128


class Permutations:
    """The same background rows and orders serve every row, so that a row's values do not depend on its batch."""

    def __init__(self, preprocessor: Preprocessor, expansion: Expansion, marginals: Sequence[Marginal]) -> None:
        self._expansion, columns = expansion, len(marginals)
        points = _evenly_spread(DRAWS, 2 * columns)
        # A Latin hypercube: each column has its whole distribution among the rows, and the points only pair the values.
        strata = points[:, :columns].argsort(axis=0).argsort(axis=0)
        places = [each.draws(DRAWS)[strata[:, at]] for at, each in enumerate(marginals)]
        parts = [each.features[at] for each, at in zip(marginals, places, strict=True)]
        self._rows = (
            sparse.hstack(list(map(to_sparse, parts)), "csr")
            if preprocessor.sparse
            else np.hstack(list(map(to_dense, parts)))
        )
        self._orders = np.ascontiguousarray(points[:, columns:].argsort(axis=1))
        self._crosses, self._places = (
            cross_features(preprocessor),
            {spec.name: at for at, spec in enumerate(preprocessor.inputs)},
        )
        self._readings = {
            spec.name: each.readings[at]
            for spec, each, at in zip(preprocessor.inputs, marginals, places, strict=True)
            if each.readings is not None
        }

    def shapley(
        self,
        X: Matrix,
        readings: Mapping[str, Array],
        margins: Margins,
        score: Callable[[Array], Array],
        most_rows: int,
    ) -> tuple[Array, Array]:
        """Each row's baseline, and (rows, columns) the Shapley values of the `score` of its margins.

        `readings` are the rows' values of the crossed columns. The terms of `most_rows` fit in memory at a time.
        """
        expansion, draws, offsets = self._expansion, len(self._orders), margins.offsets
        terms, baseline, values = expansion.terms(X), np.zeros(X.shape[0]), np.zeros((X.shape[0], len(offsets)))
        blocks = (expansion.terms(self._rows[top : top + most_rows]) for top in range(0, draws, most_rows))
        for draw, (order, background) in enumerate(zip(self._orders, chain.from_iterable(blocks), strict=True)):
            crosses = self._crossed(readings, len(terms), draw)
            walked = expansion.walk(terms, background[None], order, crosses, margins.weights) + margins.intercepts
            if offsets.any():
                walked[:, 0, :-1] += np.cumsum(offsets[order[::-1]], axis=0)[::-1]
                walked[:, 1, 1:] += np.cumsum(offsets[order], axis=0)
            scores = score(walked)
            changes = np.diff(scores, axis=2)
            baseline += scores[:, 0, 0]
            values[:, order] += changes[:, 0] - changes[:, 1]
        return baseline / draws, values / (2 * draws)

    def _crossed(self, readings: Mapping[str, Array], rows: int, draw: int) -> Array:
        """(rows, 2, columns + 1, crosses): each feature cross at each step of the two walks."""
        ranks = self._orders[draw].argsort()
        out = np.empty((rows, 2, len(ranks) + 1, len(self._crosses)))
        for at, cross in enumerate(self._crosses):
            sides, is_own = [], []
            for name in (cross.column, cross.partner):
                sides.append([np.repeat(self._readings[name][draw : draw + 1], rows, axis=0), readings[name]])
                passed = np.arange(len(ranks) + 1) > ranks[self._places[name]]
                is_own.append(np.stack([passed, ~passed]))
            cells = np.column_stack([cross.transform(first, second) for first in sides[0] for second in sides[1]])
            out[..., at] = cells[:, 2 * is_own[0] + is_own[1]]
        return out


def _evenly_spread(count: int, dimensions: int) -> Array:
    """Sobol points, which leave less error than random ones. Random ones past the sequence's limit of dimensions."""
    from scipy.stats.qmc import Sobol  # slow to import, and most commands never need it

    random = np.random.default_rng(0)
    if dimensions > Sobol.MAXDIM:
        return random.random((count, dimensions))
    return np.asarray(Sobol(dimensions, seed=random).random(count))
