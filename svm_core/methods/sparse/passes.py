"""What one partition contributes to each pass. A vector has an entry for each feature, then one for the intercept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from svm_core.kernels.rows import Rows
from svm_core.methods.conclusion import Share
from svm_core.methods.sparse import loops
from svm_core.methods.sparse.descent import prices_of, rows_of, weights_of
from svm_core.partitions.partition import Partition
from svm_core.problems.problem import Problem
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array

_ROW_ARRAYS = ("sparse.values", "sparse.features", "sparse.starts", "sparse.norms")
# Distances from the margin, by which candidates are counted. The first is that of a variable that can move now.
REACHES = np.append(0.0, np.geomspace(1e-4, 1e4, 161))


@dataclass(frozen=True)
class SparseTask:
    problem: Problem
    token: str
    partitions: int


class Point(NamedTuple):
    """A primal point, and the length of the proximal step that it is a part of."""

    theta: Array
    stiffness: float


class Extent(NamedTuple):
    variables: int
    weight: float
    norms: float  # the weighted sum of the rows' squared norms
    largest_norm: float
    width: int


def extent(partition: Partition, task: SparseTask) -> Extent:
    terms, rows = task.problem.terms(partition), _rows(partition, task)
    norms, weights = rows.offsets[terms.positions], terms.weights
    return Extent(len(norms), weights.sum(), (weights * norms).sum(), norms.max(initial=0), rows.width)


def load(partition: Partition, task: SparseTask, version: int, beta: Array) -> None:
    """Take a copy of the driver's coefficients."""
    partition.cache["sparse.beta"], partition.cache["sparse.version"] = beta, (task.token, version)


def if_loaded(partition: Partition, task: SparseTask, version: int, function: Callable[..., Any], *shared: Any) -> Any:
    """None where the copy was lost with its worker."""
    if partition.cache.get("sparse.version") != (task.token, version):
        return None
    return function(partition, task, *shared)


def summand(
    partition: Partition, task: SparseTask, version: int, function: Callable[..., Any], *shared: Any
) -> tuple[int, Any, Any]:
    """The same for a sum: whether the copy was lost, a vector, and a number in this partition's own slot."""
    found = if_loaded(partition, task, version, function, *shared)
    if found is None:
        return 1, 0.0, 0.0
    slots = np.zeros(task.partitions)
    slots[partition.index] = found[1]
    return 0, found[0], slots


def weights(partition: Partition, task: SparseTask, bound: float) -> tuple[Array, float]:
    """sum(beta x), and the dual objective without its term in w."""
    variables = _variables(partition, task)
    ridge = 0.0 if variables.ridge is None else float(np.sum(variables.ridge * variables.beta**2))
    return _on_grid(weights_of(_rows(partition, task), variables), task, bound), variables.linear_sum - ridge / 2


def extremes(partition: Partition, task: SparseTask, w: Array) -> Extremes:
    return _under(partition, task, w).extremes()


def share(partition: Partition, task: SparseTask, w: Array, offsets: Array, tol: float) -> Share:
    return Share.of(task.problem, _under(partition, task, w), offsets, tol)


def rooms(partition: Partition, task: SparseTask) -> Array:
    """How far each variable is from its nearer bound."""
    variables = _variables(partition, task)
    return np.asarray(np.minimum(variables.beta - variables.lower, variables.upper - variables.beta))


def count_by_reach(partition: Partition, task: SparseTask, theta: Array) -> Array:
    return np.bincount(_reaches(partition, task, theta), minlength=len(REACHES) + 1)


def candidates(partition: Partition, task: SparseTask, theta: Array, reach: int, part: float) -> Array:
    """The places of the variables nearer than this reach, and of a part of those at it."""
    reaches = _reaches(partition, task, theta)
    edge = np.flatnonzero(reaches == reach)
    drawn = np.random.default_rng(partition.index).permutation(edge)[: int(part * len(edge))]
    return np.sort(np.append(np.flatnonzero(reaches < reach), drawn))


def selected(task: SparseTask, partition: Partition, choice: tuple[Array, Array]) -> tuple[Rows, Variables]:
    """Some variables with their rows, given their places and coefficients."""
    places, beta = choice
    variables = task.problem.variables(partition).take(places)
    variables.beta[:] = beta
    return _rows(partition, task).take(variables.kernel_rows), variables


def stepped(partition: Partition, task: SparseTask, point: Point) -> Array:
    """The coefficients that this point implies."""
    variables, _, aim = _aims(partition, task, point)
    return np.asarray(np.clip(aim, variables.lower, variables.upper))


def stepped_size(partition: Partition, task: SparseTask, point: Point) -> float:
    """sum(|beta|) of the coefficients that this point implies."""
    return float(np.abs(stepped(partition, task, point)).sum())


def slope(partition: Partition, task: SparseTask, point: Point, bounds: tuple[float, float]) -> tuple[Array, float]:
    """For the implied coefficients: sum(beta x) above the curvature's diagonal, and their squared step.

    The partition keeps which of them are free, for `curvature`.
    """
    (variables, lengths, aim), rows = _aims(partition, task, point), _rows(partition, task)
    centre, variables.beta = variables.beta, np.clip(aim, variables.lower, variables.upper)
    free, out = variables.free(), np.zeros((2, rows.width + 1))
    partition.cache["sparse.free"], partition.cache["sparse.lengths"] = variables.kernel_rows[free], lengths[free]
    out[0, :-1], out[0, -1] = weights_of(rows, variables), variables.beta.sum()
    loops.add_squares(rows, variables.kernel_rows[free], lengths[free], out[1])
    for vector, bound in zip(out, bounds, strict=True):
        _on_grid(vector, task, bound)
    return out, float(np.sum((variables.beta - centre) ** 2 / lengths))


def curvature(partition: Partition, task: SparseTask, direction: Array, bound: float) -> tuple[Array, float]:
    """The loss's second derivative at the last `slope`, times `direction`."""
    out, free, lengths = np.zeros(len(direction)), partition.cache["sparse.free"], partition.cache["sparse.lengths"]
    loops.add_curvature(_rows(partition, task), np.array(free), np.array(lengths), _own(direction), out)
    return _on_grid(out, task, bound), 0.0


def line(partition: Partition, task: SparseTask, point: Point, direction: Array, steps: Array) -> Array:
    """The loss's derivative along `direction`, at each of these steps."""
    variables, lengths, aim = _aims(partition, task, point)
    rates = _rows(partition, task).times(_own(direction), variables.kernel_rows) + direction[-1]
    moved = (np.clip(aim - step * lengths * rates, variables.lower, variables.upper) for step in steps)
    return np.array([-np.einsum("i,i", beta, rates) for beta in moved])


def _on_grid(vector: Array, task: SparseTask, bound: float) -> Array:
    """Round in place, so that any sum up to `bound` is exact: then it cannot matter which worker adds what."""
    if task.partitions > 1 and bound > 0:
        shift = 3 * 2.0 ** np.ceil(np.log2(bound))
        vector += shift
        vector -= shift
    return vector


def _own(array: Array) -> Array:
    """Compiled code is built for writable arrays, which those from the network may not be."""
    return np.require(array, requirements=["C", "A", "W"])


def _rows(partition: Partition, task: SparseTask) -> Rows:
    """Kept as plain arrays, which a partition on disk maps without reading them all."""
    cache = partition.cache
    if cache.get("sparse.rows", (None,))[0] != task.token:
        rows = rows_of(partition.features())
        cache.update(zip(_ROW_ARRAYS, rows.arrays, strict=True))
        cache["sparse.rows"] = (task.token, rows.width)
    return Rows._make([*(cache[name] for name in _ROW_ARRAYS), cache["sparse.rows"][1]])


def _variables(partition: Partition, task: SparseTask) -> Variables:
    variables = task.problem.variables(partition)
    variables.beta[:] = partition.cache["sparse.beta"]
    return variables


def _under(partition: Partition, task: SparseTask, w: Array) -> Variables:
    """With their gradient under `w`."""
    variables = _variables(partition, task)
    product = _rows(partition, task).times(_own(w), variables.kernel_rows)
    variables.gradient = variables.gradient_from(product, slice(None))
    return variables


def _aims(partition: Partition, task: SparseTask, point: Point) -> tuple[Variables, Array, Array]:
    """The variables, the length of each one's step, and where that step would end without its box."""
    token = (task.token, partition.cache["sparse.version"], hash(point.theta.tobytes()))
    variables = partition.remember("sparse.under", token, lambda: _under(partition, task, point.theta)).copy()
    lengths = point.stiffness / task.problem.C * prices_of(variables)
    return variables, lengths, variables.beta + lengths * (variables.gradient - point.theta[-1])


def _reaches(partition: Partition, task: SparseTask, theta: Array) -> Array:
    """For each variable, the first of REACHES that covers how far the margin must move before it can."""
    variables = _under(partition, task, theta)
    pull = variables.gradient - theta[-1]
    distances = np.where(variables.beta >= variables.upper, pull, -pull) * ~variables.free()
    return np.searchsorted(REACHES, distances)
