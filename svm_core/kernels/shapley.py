"""The inner loops of Shapley values for a kernel machine, in time linear in the columns.

A distance or a dot product is a sum of one term for each column. The terms of a row against all support vectors are
computed once, and then combined in many ways. The lanes of a SIMD vector are support vectors and never rows, so a
row's result does not depend on its batch.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels import tiles
from svm_core.kernels.gram import padded
from svm_core.kernels.simd import aligned_empty, aligned_zeros, exp2, fma, item, lanes, load, splat, store, summed
from svm_core.kernels.tiles import Formula, add_term
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_dense

LANES = padded(1, np.float64)
# Gauss-Legendre quadrature on this many nodes is exact for twice as many columns. Beyond, the nodes stay at this
# number so that the time stays linear, and test_attributions.py bounds the error.
MOST_NODES = 16
_MEASURES = {"rbf": tiles.SQUARED_DISTANCE, "laplacian": tiles.ABSOLUTE_DISTANCE}
_FUNCTIONS = {"poly": tiles.POWER, "sigmoid": tiles.TANH}


def tiled(values: Array) -> Array:
    """From (support vectors, k) to (tiles, k, LANES). The last tile is filled up with zeros."""
    count, width = values.shape
    whole = np.zeros((padded(count, np.float64), width))
    whole[:count] = values
    out = _empty(len(whole) // LANES, width, LANES)
    out[:] = whole.reshape(len(out), LANES, width).transpose(0, 2, 1)
    return out


@cache
def _quadrature(count: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def _empty(*shape: int) -> Array:
    return aligned_empty(int(np.prod(shape)), np.float64).reshape(shape)


class KernelTerms:
    """A kernel that is not linear, on some support vectors, taken apart by column.

    `spans` are the columns' features. The columns at `wide` stay sparse if the vectors are. The features at `shared`
    belong to no one column: they are left out of the terms, and `walk` is given their values.
    """

    def __init__(
        self, kernel: Kernel, vectors: Matrix, spans: Sequence[slice], wide: Sequence[int], shared: Sequence[int]
    ) -> None:
        self.spans, self.count, self.tiles = spans, vectors.shape[0], -(-vectors.shape[0] // LANES)
        measure = _MEASURES.get(kernel.name, tiles.DOT)
        self.formula = Formula(measure, _FUNCTIONS.get(kernel.name, tiles.EXP2), kernel.degree)
        self.scale = float(kernel.gamma / np.log(2) if kernel.radial else kernel.gamma)
        self.offset = 0.0 if kernel.radial else float(kernel.coef0)
        wide = wide if is_sparse(vectors) else []
        self.sparse = {at: vectors[:, spans[at]].astype(np.float64).tocsc() for at in wide}
        self.at_zero = {at: self._sparse_at_zero(each) for at, each in self.sparse.items()}
        owners = np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans])
        self.features = np.setdiff1d(np.flatnonzero(~np.isin(owners, wide)), shared).astype(int)
        self.edges = np.searchsorted(owners[self.features], np.arange(len(spans) + 1))
        self.dense = tiled(to_dense(vectors[:, self.features]))
        self.shared = tiled(to_dense(vectors[:, np.array(shared, int)]))

    def of(self, X: Matrix) -> Array:
        """(rows, tiles, columns, LANES): each column's term in the kernel's argument, against each support vector."""
        out = _empty(X.shape[0], self.tiles, len(self.spans), LANES)
        rows = np.ascontiguousarray(to_dense(X[:, self.features]), np.float64)
        _terms(self.formula.measure, self.scale, rows, self.dense, self.edges, out)
        for at in self.sparse:
            part = X[:, self.spans[at]].tocsr()
            for row, entries in enumerate(map(slice, part.indptr[:-1], part.indptr[1:])):
                terms = self._sparse_terms(at, part.indices[entries], part.data[entries])
                out[row, :, at] = self.scale * terms.reshape(self.tiles, LANES)
        return out

    def product_shapley(self, terms: Array, means: Array, weights: Array) -> tuple[Array, Array]:
        """A radial kernel's weighted sum for each row, and (rows, columns) its Shapley values.

        The kernel is a product of one factor a_j for each column, whose mean in the background is m_j. Column j gets
        (a_j - m_j) times the integral over [0, 1] of the product of t a_k + (1 - t) m_k over the other columns (Owen,
        1972; Mohammadi, Chau and Muandet, 2025). `means` and `weights` are `tiled`.
        """
        columns = len(self.spans)
        nodes, shares = _quadrature(min((columns + 1) // 2, MOST_NODES))
        out, memory = np.empty((len(terms), columns + 1)), _empty(4, columns + 1, LANES)
        _product_shapley(terms, means, weights, nodes, shares, memory, out)
        return out[:, -1], out[:, :-1]

    def walk(self, terms: Array, background: Array, order: Array, shared: Array, weights: Array) -> Array:
        """(rows, 2, columns + 1, outputs): weighted sums of the kernel, as the columns are exchanged in this order.

        At [:, 0, k] the first k columns are the row's own, and the others are those of `background`, the terms of one
        row. At [:, 1, k] it is the reverse. `shared` is (rows, 2, columns + 1, shared features); `weights` is `tiled`.
        """
        steps, outputs = 2 * (len(order) + 1), weights.shape[1]
        out, values = np.empty((len(terms), 2, steps // 2, outputs)), _empty(steps * LANES)
        sums = aligned_zeros(steps * outputs * LANES, np.float64)
        crosses = (np.ascontiguousarray(shared), self.shared, self.scale)
        _walk(self.formula, self.offset, terms, background, order, crosses, weights, values, sums, out)
        return out

    def _term(self, x: Array, z: Array | float) -> Array:
        if self.formula.measure == tiles.DOT:
            return np.asarray(x * z)
        return np.asarray((x - z) ** 2 if self.formula.measure == tiles.SQUARED_DISTANCE else np.abs(x - z))

    def _sparse_at_zero(self, vectors: Matrix) -> Array:
        return np.bincount(vectors.indices, self._term(vectors.data, 0.0), self.tiles * LANES)

    def _sparse_terms(self, at: int, features: Array, values: Array) -> Array:
        """As if the row and the vectors shared no feature, and then corrected for those that they do."""
        met = self.sparse[at][:, features]
        x, z = np.repeat(values, np.diff(met.indptr)), met.data
        changes = self._term(x, z) - self._term(x, 0.0) - self._term(z, 0.0)
        apart = self.at_zero[at] + self._term(values, 0.0).sum()
        return np.asarray(apart + np.bincount(met.indices, changes, self.tiles * LANES))


@compiled
def _terms(measure: int, scale: float, rows: Array, vectors: Array, edges: Array, out: Array) -> None:
    step, (height, count, columns, _), width = lanes(out), out.shape, rows.shape[1]
    for row in range(height):
        for tile in range(count):
            for column in range(columns):
                total = splat(out, 0.0)
                for k in range(item(edges, column), item(edges, column + 1)):
                    z = load(vectors, (tile * width + k) * step)
                    total = add_term(measure, z, item(rows, row * width + k), total)
                store(out, ((row * count + tile) * columns + column) * step, total * scale)


@compiled
def _product_shapley(
    terms: Array, means: Array, weights: Array, nodes: Array, shares: Array, memory: Array, out: Array
) -> None:
    """The product of the other columns' factors is built from both ends: a factor may be too small to divide by."""
    step, (height, count, columns, _) = lanes(terms), terms.shape
    gaps, before, integrals, sums = memory[0], memory[1], memory[2], memory[3]
    zero, end = splat(terms, 0.0), columns * step
    for row in range(height):
        for at in range(0, end + step, step):
            store(sums, at, zero)
        for tile in range(count):
            own, first, weight = (row * count + tile) * end, tile * end, load(weights, tile * step)
            kernel = weight
            for at in range(0, end, step):
                factor = exp2(0.0 - load(terms, own + at))
                kernel = kernel * factor
                store(gaps, at, factor - load(means, first + at))
                store(integrals, at, zero)
            for node in range(len(nodes)):
                t, product = item(nodes, node), weight * item(shares, node)
                for at in range(0, end, step):
                    store(before, at, product)
                    product = product * fma(load(gaps, at), t, load(means, first + at))
                product = zero + 1.0
                for at in range(end - step, -step, -step):
                    store(integrals, at, fma(load(before, at), product, load(integrals, at)))
                    product = product * fma(load(gaps, at), t, load(means, first + at))
            for at in range(0, end, step):
                store(sums, at, fma(load(gaps, at), load(integrals, at), load(sums, at)))
            store(sums, end, load(sums, end) + kernel)
        for column in range(columns + 1):
            out[row, column] = summed(load(sums, column * step))


@compiled
def _walk(
    formula: Formula,
    offset: float,
    terms: Array,
    background: Array,
    order: Array,
    crosses: tuple[Array, Array, float],
    weights: Array,
    values: Array,
    sums: Array,
    out: Array,
) -> None:
    """Terms are summed from both ends. Taking one back from the total would lose the others beside a huge one."""
    step, (height, count, columns, _), (shared, shared_vectors, scale) = lanes(terms), terms.shape, crosses
    steps, outputs, width, zero = 2 * (columns + 1), out.shape[3], shared.shape[3], splat(terms, 0.0)
    second = (columns + 1) * step
    for row in range(height):
        for tile in range(count):
            own_at, other_at = (row * count + tile) * columns * step, tile * columns * step
            own = other = zero + offset
            for k in range(columns + 1):
                store(values, k * step, own)
                store(values, second + k * step, other)
                if k < columns:
                    own = own + load(terms, own_at + item(order, k) * step)
                    other = other + load(background, other_at + item(order, k) * step)
            own = other = zero
            for k in range(columns - 1, -1, -1):
                own = own + load(terms, own_at + item(order, k) * step)
                other = other + load(background, other_at + item(order, k) * step)
                store(values, k * step, load(values, k * step) + other)
                store(values, second + k * step, load(values, second + k * step) + own)
            for k in range(steps if width else 0):
                total = zero
                for c in range(width):
                    z = load(shared_vectors, (tile * width + c) * step)
                    total = add_term(formula.measure, z, item(shared, (row * steps + k) * width + c), total)
                store(values, k * step, fma(total, scale, load(values, k * step)))

            tiles.apply_function(formula, values, steps)
            for output in range(outputs):
                weight = load(weights, (tile * outputs + output) * step)
                if summed(weight * weight) > 0:
                    for k in range(steps):
                        at = (output * steps + k) * step
                        store(sums, at, fma(load(values, k * step), weight, load(sums, at)))
        for output in range(outputs):
            for k in range(steps):
                at = (output * steps + k) * step
                out[row, k // (columns + 1), k % (columns + 1), output] = summed(load(sums, at))
                store(sums, at, zero)
