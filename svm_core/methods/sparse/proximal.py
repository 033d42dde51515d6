"""A proximal step on the dual, taken in the primal by Newton's method with conjugate gradients.

This is the augmented Lagrangian method of Yan and Li (2020). A primal point implies the coefficients
clip(beta + stiffness * weight * (p - g(x))), and the step ends where w is their sum(beta x) and their sum is zero.
Only sums over rows enter it, so the passes that it takes do not depend on how the rows are partitioned.

With a ridge, p - g(x) becomes the whole gradient, which has the term -ridge * beta.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from svm_core.methods.sparse import passes
from svm_core.methods.sparse.passes import Point
from svm_core.methods.sparse.state import SharedCoefficients
from svm_core.stored.matrices import Array

MOST_NEWTON_STEPS, MOST_CONJUGATE_STEPS = 30, 200
EXACTNESS = 0.3  # the gradient at which a step may end, as a share of the step's own length
RESIDUAL_SHARE = 0.1  # of the gradient, that a Newton direction may leave
COMMON_ROWS = 4.0  # a feature is common if it holds as much of the free rows' squared norms as this many whole rows
STEPS = np.append(0.0, np.geomspace(1 / 64, 2, 15))  # along a direction


@dataclass
class ProximalStep:
    shared: SharedCoefficients
    point: Point
    may_go_on: Callable[[], bool]

    def take(self) -> Array:
        """Move the coefficients. Returns the primal point."""
        for _ in range(MOST_NEWTON_STEPS):
            (pull, diagonal), squared_step = self._slope()
            gradient = np.append(self.point.theta[:-1], 0.0) - pull
            enough = EXACTNESS * np.sqrt(squared_step)
            if np.linalg.norm(gradient) <= enough or not self.may_go_on():
                break
            direction = self._direction(gradient, diagonal, enough / 2)
            self.point = self.point._replace(theta=self.point.theta + self._line_search(direction) * direction)
        self.shared.set(np.concatenate(self.shared.map(passes.stepped, self.point)))
        return self.point.theta

    def _slope(self) -> tuple[Array, float]:
        shared, radius = self.shared, self.shared.radius + 1
        size = shared.task.problem.bound * shared.weight  # sum(|beta|) at most
        if size == np.inf:
            size = sum(shared.map(passes.stepped_size, self.point))
        bounds = (size * radius, self.point.stiffness * shared.weight * radius**2)
        return shared.total(passes.slope, self.point, bounds)

    def _direction(self, gradient: Array, diagonal: Array, enough: float) -> Array:
        """Newton's, by conjugate gradients.

        Only common features are scaled down. To scale the rare ones too would spread out the many eigenvalues that
        are exactly 1, which takes several times the steps.
        """
        ridge = np.ones(len(gradient))
        ridge[-1] = 0.0 if diagonal[-1] else self.point.stiffness  # with no free row, the line search sets its step
        common = 1 + COMMON_ROWS * self.point.stiffness * self.shared.mean_norm
        scales, most = 1 / (ridge + diagonal / common), diagonal[-1] * (self.shared.radius + 1) ** 2
        direction, residual = np.zeros(len(gradient)), -gradient
        search = scales * residual
        size, enough = residual @ search, max(enough, RESIDUAL_SHARE * float(np.linalg.norm(gradient)))
        times = partial(self.shared.total, passes.curvature, after_loss=self._slope)
        for _ in range(MOST_CONJUGATE_STEPS):
            product = times(search, most * np.linalg.norm(search))[0] + ridge * search
            length = size / (search @ product)
            direction += length * search
            residual -= length * product
            if np.linalg.norm(residual) <= enough or not self.may_go_on():
                break
            scaled = scales * residual
            previous, size = size, residual @ scaled
            search = scaled + size / previous * search
        return direction

    def _line_search(self, direction: Array) -> float:
        """About the zero of a rising, piecewise linear derivative."""
        w, change, steps = self.point.theta[:-1], direction[:-1], STEPS
        for _ in range(8):
            losses = np.sum(self.shared.map(passes.line, self.point, direction, steps), axis=0)
            derivatives = losses + w @ change + steps * (change @ change)
            if derivatives[-1] < 0:
                steps = steps * 64
            elif derivatives[0] < 0 < derivatives[1]:
                steps = steps / 64
            else:
                break
        return float(np.interp(0.0, derivatives, steps))
