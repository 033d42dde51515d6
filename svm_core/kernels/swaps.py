"""A machine's decisions with one column at a time set to a given row's value, in time linear in the columns.

A distance or a dot product is a sum of one term for each column, so a swap changes one term. The others are summed
from both ends. Taking the term back from the total would lose them beside a huge one, which is what marks an odd row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from svm_core.jit import compiled
from svm_core.kernels import tiles
from svm_core.kernels.cpu import scratch_for, terms_per_row
from svm_core.kernels.gram import padded
from svm_core.kernels.predict import Predictor
from svm_core.kernels.rows import Rows
from svm_core.kernels.simd import aligned_zeros, fma, item, lanes, load, splat, store
from svm_core.kernels.tiles import Formula, Scratch, add_term
from svm_core.stored.machines import KernelMachine, LinearMachine
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_dense
from svm_core.threads import run_each

BLOCK_VALUES = 1 << 20  # of the decisions, and of the rows, held at a time
_MOST_WORK_A_BLOCK = 2e9  # multiply-adds: a compiled call cannot be interrupted
_SWAP_COST = 20


class Swapped(NamedTuple):
    rows: slice
    columns: slice
    decisions: Array  # (columns, rows, outputs)


class _Layout(NamedTuple):
    edges: Array  # of the columns, among the features
    owners: Array  # the column of each feature of the tiles' rows, which may have a second for negative values
    first: int  # the columns to swap
    breadth: int


class _Memory(NamedTuple):
    """One vector for each column."""

    own: Array  # with sparse rows, its term against a vector of zeros
    terms: Array
    values: Array  # the kernel's argument with it swapped, and then the kernel


def swapped_decisions(
    machine: KernelMachine | LinearMachine, X: Matrix, given: Matrix, spans: Sequence[slice], threads: int = 1
) -> Iterator[Swapped]:
    """In blocks that cover all rows and columns. `spans` are the columns' features, and `given` is one row."""
    if isinstance(machine, LinearMachine):
        return _linear_swaps(machine, X, given, spans)
    if machine.kernel.name != "linear" and len(machine.beta):
        return _kernel_swaps(machine, X, given, spans, threads)
    shape = (machine.vectors.shape[0], len(machine.intercepts))
    weights = csc_array((machine.beta, machine.index, machine.starts), shape=shape).T @ machine.vectors
    return _linear_swaps(LinearMachine(weights, machine.intercepts), X, given, spans)


def _linear_swaps(machine: LinearMachine, X: Matrix, given: Matrix, spans: Sequence[slice]) -> Iterator[Swapped]:
    weights, given = _by_column(machine.weights), to_dense(given)
    height = max(1, BLOCK_VALUES // len(machine.intercepts))
    for top in range(0, X.shape[0], height):
        rows = slice(top, top + height)
        before, part = machine.decide(X[rows]), _by_column(X[rows])
        for at, span in enumerate(spans):
            w = weights[:, span].T
            after = before - to_dense(part[:, span] @ w) + given[:, span] @ w
            yield Swapped(rows, slice(at, at + 1), after[None])


def _by_column(X: Matrix) -> Matrix:
    return X.tocsc() if is_sparse(X) else X


def _kernel_swaps(
    machine: KernelMachine, X: Matrix, given: Matrix, spans: Sequence[slice], threads: int
) -> Iterator[Swapped]:
    predictor, outputs = Predictor(machine), len(machine.intercepts)
    form, sparse_weights = replace(predictor.exact, direct=machine.kernel.radial), predictor.weights
    vectors, given_row, step = form.rows(machine.vectors), form.rows(given), padded(1, np.float64)
    weights = (sparse_weights.data.astype(float), sparse_weights.indices.astype(int), sparse_weights.indptr.astype(int))
    edges = np.array([0, *(span.stop for span in spans)])
    owners = np.resize(np.repeat(np.arange(len(spans), dtype=np.int32), np.diff(edges)), vectors.width)

    breadth = int(np.clip(BLOCK_VALUES // (outputs * step * threads), 1, len(spans)))
    row_values = X.size / max(X.shape[0], 1) if form.sparse and form.centre is None else X.shape[1]
    row_work = len(vectors.offsets) * (terms_per_row(vectors) + _SWAP_COST * breadth) + len(machine.beta) * breadth
    height = min(BLOCK_VALUES / threads / max(breadth * outputs, row_values), _MOST_WORK_A_BLOCK / row_work)
    height = (step - 1) * int(np.ceil(min(height, X.shape[0] / threads + 1) / (step - 1)))

    def block(corner: tuple[int, int]) -> Swapped:
        top, first = corner
        part, layout = X[top : top + height], _Layout(edges, owners, first, min(breadth, len(spans) - first))
        rows, count = Rows.join([form.rows(part), given_row]), part.shape[0]
        index = np.insert(np.arange(count), np.arange(0, count, step - 1), count)  # the given row leads each panel
        scratch = scratch_for(rows, index, layout.breadth * outputs)
        memory = _Memory._make(aligned_zeros(len(spans) * step, np.float64) for _ in _Memory._fields)
        out = np.empty((layout.breadth, count, outputs))
        _swap(form.formula, rows, index, vectors, weights, layout, out, memory, scratch)
        return Swapped(slice(top, top + count), slice(first, first + layout.breadth), out + machine.intercepts)

    corners = [(top, first) for top in range(0, X.shape[0], height) for first in range(0, len(spans), breadth)]
    for at in range(0, len(corners), threads):
        yield from run_each(block, corners[at : at + threads], threads)


@compiled
def _own_terms(measure: int, rows: Rows, index: Array, top: int, height: int, owners: Array, own: Array) -> None:
    for at in range(len(own)):
        own[at] = 0.0
    for lane in range(height):
        row = index[top + lane]
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            x, at = item(rows.values, entry), item(owners, item(rows.features, entry)) * lanes(own) + lane
            own[at] += x * x if measure == tiles.SQUARED_DISTANCE else abs(x)


@compiled
def _swap(
    formula: Formula,
    rows: Rows,
    index: Array,
    vectors: Rows,
    weights: tuple[Array, Array, Array],
    layout: _Layout,
    out: Array,
    memory: _Memory,
    scratch: Scratch,
) -> None:
    """out[c, i, t] = sum_j K(row i with column c from the first lane, j) * W[j, t], for W in CSR form."""
    (betas, targets, starts), (edges, owners, first, count), (own, terms, values) = weights, layout, memory
    panel, sums, step, measure = scratch.panel, scratch.sums, lanes(scratch.panel), formula.measure
    columns, sparse, zero = len(edges) - 1, len(rows.starts) > 0, splat(scratch.panel, 0.0)
    for top in range(0, len(index), step):
        height = min(step, len(index) - top)
        used = tiles.pack(rows, index, top, height, scratch)
        if sparse and measure != tiles.DOT:
            _own_terms(measure, rows, index, top, height, owners, own)
        for at in range(out.shape[2] * count):
            store(sums, at * step, zero)

        for j in range(len(vectors.offsets)):
            if sparse:
                for c in range(columns):
                    store(terms, c * step, load(own, c * step))
                for entry in range(item(vectors.starts, j), item(vectors.starts, j + 1)):
                    k = item(vectors.features, entry)
                    x, at = load(panel, item(scratch.slots, k)), item(owners, k) * step
                    change = add_term(measure, x, item(vectors.values, entry), zero) - add_term(measure, x, 0.0, zero)
                    store(terms, at, load(terms, at) + change)
            else:
                for c in range(columns):
                    total = zero
                    for k in range(item(edges, c), item(edges, c + 1)):
                        z = item(vectors.values, j * vectors.width + k)
                        total = add_term(measure, load(panel, (k + 2) * step), z, total)
                    store(terms, c * step, total)

            left, right = zero + (2 * item(vectors.offsets, j) if measure == tiles.DOT else 0.0), zero
            for c in range(first):
                left = left + load(terms, c * step)
            for c in range(first + count, columns):
                right = right + load(terms, c * step)
            for c in range(count):
                store(values, c * step, left + item(terms, (first + c) * step))
                left = left + load(terms, (first + c) * step)
            for c in range(count - 1, -1, -1):
                store(values, c * step, load(values, c * step) + right)
                right = right + load(terms, (first + c) * step)

            tiles.apply_function(formula, values, count)
            for entry in range(item(starts, j), item(starts, j + 1)):
                beta, base = item(betas, entry), item(targets, entry) * count * step
                for at in range(0, count * step, step):
                    store(sums, base + at, fma(load(values, at), beta, load(sums, base + at)))

        for c in range(count):
            for lane in range(1, height):
                for target in range(out.shape[2]):
                    out[c, top - top // step + lane - 1, target] = item(sums, (target * count + c) * step + lane)
        tiles.unpack(rows, index, top, height, used, scratch)
