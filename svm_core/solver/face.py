"""Newton steps on a tile's free variables, for when pair steps zigzag.

With a large C or a kernel of low rank, the objective has long flat valleys, which a step on two variables can only
cross. A step on all the free variables runs along one until a variable meets its bound. That variable leaves the
Cholesky factor, and the rest go on, until they reach the best point of their face of the box.
"""

import numpy as np

from svm_core.jit import compiled, compiled_sums
from svm_core.stored.matrices import Array

MOST_FREE = 1024
_SCRATCH_ROWS = _MEMBERS, _SLOPE, _DIRECTION, _IMAGE, _FIRST_SUM, _SECOND_SUM = range(6)


def face_scratch(variables: int) -> Array:
    """Its pages are not touched, and so cost nothing, until a face is solved."""
    return np.empty((len(_SCRATCH_ROWS) + min(variables, MOST_FREE), min(variables, MOST_FREE)))


@compiled
def face_cost(free: int) -> float:
    """In nanoseconds, roughly."""
    return 2000 + 20 * free**2 + free**3 / 8


@compiled_sums
def _dot(a: Array, b: Array, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += a[k] * b[k]
    return total


@compiled
def _factorise(tile: Array, members: Array, count: int, ridge: float, factor: Array) -> None:
    """L L' = K + ridge. A pivot that rounding or an indefinite kernel spoils becomes the ridge."""
    for i in range(count):
        line = tile[int(members[i])]
        for j in range(i):
            factor[i, j] = (line[int(members[j])] - _dot(factor[i], factor[j], j)) / factor[j, j]
        factor[i, i] = np.sqrt(max(line[int(members[i])] - _dot(factor[i], factor[i], i), 0.0) + ridge)


@compiled
def _solve(factor: Array, count: int, x: Array) -> None:
    for i in range(count):
        x[i] = (x[i] - _dot(factor[i], x, i)) / factor[i, i]
    for i in range(count - 1, -1, -1):
        x[i] = value = x[i] / factor[i, i]
        line = factor[i]
        for k in range(i):
            x[k] -= value * line[k]


@compiled
def _drop(factor: Array, count: int, at: int, cosines: Array, sines: Array) -> None:
    """Take out one row and column, and restore the triangle by Givens rotations."""
    for i in range(at, count - 1):
        line, carried = factor[i + 1], factor[i + 1, at]
        for k in range(at):
            factor[i, k] = line[k]
        for k in range(at, i):
            factor[i, k] = cosines[k] * carried + sines[k] * line[k + 1]
            carried = cosines[k] * line[k + 1] - sines[k] * carried
        factor[i, i] = length = np.hypot(carried, line[i + 1])
        cosines[i], sines[i] = carried / length, line[i + 1] / length


@compiled
def _newton_direction(groups: Array, count: int, factor: Array, scratch: Array) -> None:
    """The step to the face's optimum that leaves each group's sum as it is."""
    members, direction = scratch[_MEMBERS], scratch[_DIRECTION]
    first, second = scratch[_FIRST_SUM], scratch[_SECOND_SUM]
    _centre(groups, members, count, scratch[_SLOPE])
    seconds = 0
    for i in range(count):
        group = groups[int(members[i])]
        direction[i], first[i], second[i], seconds = scratch[_SLOPE, i], 1 - group, group, seconds + group
    _solve(factor, count, direction)
    if seconds < count:
        _solve(factor, count, first)
    if seconds:
        _solve(factor, count, second)
    a, b, d, u, v = 1e-300, 0.0, 1e-300, 0.0, 0.0  # [[a, b], [b, d]] times the multipliers is [u, v]
    for i in range(count):
        if groups[int(members[i])]:
            d, v = d + second[i], v + direction[i]
        else:
            a, b, u = a + first[i], b + second[i], u + direction[i]
    second_multiplier = (v - b * u / a) / max(d - b * b / a, 1e-300)
    first_multiplier = (u - b * second_multiplier) / a
    for i in range(count):
        direction[i] -= first_multiplier * first[i] + second_multiplier * second[i]
    _centre(groups, members, count, direction)  # the sums must hold, however badly the solves have rounded


@compiled
def _centre(groups: Array, members: Array, count: int, values: Array) -> None:
    for group in range(2):
        total, size = 0.0, 0
        for i in range(count):
            own = groups[int(members[i])] == group
            total, size = total + values[i] * own, size + own
        for i in range(count):
            values[i] -= total / max(size, 1) * (groups[int(members[i])] == group)


@compiled
def solve_face(
    tile: Array, groups: Array, gradient: Array, beta: Array, lower: Array, upper: Array, scratch: Array
) -> None:
    """Improve the free variables in place, and the gradient with them. No step lowers the objective."""
    members, slope, direction, image = scratch[_MEMBERS], scratch[_SLOPE], scratch[_DIRECTION], scratch[_IMAGE]
    factor, count, trace = scratch[_SECOND_SUM + 1 :], 0, 0.0
    for t in range(len(beta)):
        if lower[t] < beta[t] < upper[t] and count < len(members):
            members[count], count, trace = t, count + 1, trace + abs(tile[t, t])
    _factorise(tile, members, count, trace * (3e-8 if tile.itemsize == 4 else 1e-15) + 1e-300, factor)
    while count > 1:
        for i in range(count):
            slope[i] = gradient[int(members[i])]
        _newton_direction(groups, count, factor, scratch)
        room, blocker = np.inf, -1
        for i in range(count):
            t, line, total = int(members[i]), tile[int(members[i])], 0.0
            for j in range(count):
                total += line[np.uint64(members[j])] * direction[j]
            image[i], own = total, ((upper[t] if direction[i] > 0 else lower[t]) - beta[t]) / direction[i]
            if direction[i] != 0 and own < room:
                room, blocker = own, i
        gain, curvature = _dot(slope, direction, count), _dot(image, direction, count)
        step = min(gain / curvature if curvature > 0 else np.inf, room)
        if not (gain > 0 and step < np.inf):
            return
        for i in range(count):
            t = int(members[i])
            moved = min(max(beta[t] + step * direction[i], lower[t]), upper[t])
            moved = (upper[t] if direction[i] > 0 else lower[t]) if i == blocker and step == room else moved
            change, beta[t], line = moved - beta[t], moved, tile[t]
            for other in range(len(beta)):
                gradient[other] -= change * line[other]
        if step < room:
            return
        _drop(factor, count, blocker, direction, image)
        count -= 1
        for i in range(blocker, count):
            members[i] = members[i + 1]
