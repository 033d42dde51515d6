"""A set of the programme's variables with their gradient: what can move, and what should move next."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled, compiled_sums
from svm_core.kernels.gram import Gram
from svm_core.kernels.simd import larger
from svm_core.stored.matrices import Array

HUGE = 1e308  # beyond every gradient that counts as finite
SAMPLE_STRIDE = 16


class Extremes(NamedTuple):
    """What decides optimality. Each field has one entry for each group."""

    top: Array  # the largest G among variables that can rise
    bottom: Array  # the smallest G among variables that can fall
    free_gradient: Array  # the sum of G over variables that can do both
    free: Array  # their number

    @property
    def gap(self) -> float:
        return float(max(0.0, *map(operator.sub, self.top.tolist(), self.bottom.tolist())))

    @property
    def offsets(self) -> Array:
        """The multipliers of the fixed sums."""
        return np.array([offset_of(*group) for group in zip(*self, strict=True)])

    @classmethod
    def over(cls, parts: "Sequence[Extremes]") -> "Extremes":
        top, bottom, free_gradient, free = np.transpose(parts, (1, 0, 2))
        return cls(top.max(axis=0), bottom.min(axis=0), free_gradient.sum(axis=0), free.sum(axis=0))


@dataclass
class Variables:
    keys: Array  # int64: what names each variable among all of its problem's
    kernel_rows: Array  # int64: its row and column in the Gram matrix at hand. Two variables may share one
    groups: Array  # int8
    linear: Array  # p
    lower: Array
    upper: Array
    beta: Array
    gradient: Array
    n_groups: int
    ridge: Array | None = None  # what the programme adds to the diagonal of K. The gradient includes it

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def arrays(self) -> tuple[Array, ...]:
        own = self.keys, self.kernel_rows, self.groups, self.linear, self.lower, self.upper, self.beta, self.gradient
        return own if self.ridge is None else (*own, self.ridge)

    @staticmethod
    def _of(arrays: Sequence[Array], n_groups: int) -> "Variables":
        keys, kernel_rows, groups, linear, lower, upper, beta, gradient, *ridge = arrays
        return Variables(keys, kernel_rows, groups, linear, lower, upper, beta, gradient, n_groups, *ridge)

    @staticmethod
    def join(parts: "Sequence[Variables]") -> "Variables":
        columns = zip(*(part.arrays for part in parts), strict=True)
        return Variables._of(list(map(np.concatenate, columns)), parts[0].n_groups)

    def take(self, positions: Array) -> "Variables":
        return Variables._of([array.take(positions) for array in self.arrays], self.n_groups)

    def put(self, positions: Array, subset: "Variables") -> None:
        self.beta[positions], self.gradient[positions] = subset.beta, subset.gradient

    def assign(self, positions: Array, beta: Array) -> None:
        """Give some variables new values. The kernel's part of the change in the gradient is left to the caller."""
        if self.ridge is not None:
            self.gradient[positions] -= self.ridge[positions] * (beta - self.beta[positions])
        self.beta[positions] = beta

    def copy(self) -> "Variables":
        return replace(self, beta=self.beta.copy(), gradient=self.gradient.copy())

    def support(self) -> "Variables":
        return self.take(np.flatnonzero(self.beta))

    def refresh(self, gram: Gram) -> None:
        """Compute the gradient anew. Every variable that is not zero must be among these."""
        support = np.flatnonzero(self.beta)
        product = gram.product(self.kernel_rows, self.kernel_rows[support], self.beta[support])
        self.gradient = self.gradient_from(product, slice(None))

    def gradient_from(self, product: Array, positions: Array | slice) -> Array:
        """At some positions, from Kb there."""
        gradient: Array = self.linear[positions] - product
        return gradient if self.ridge is None else gradient - self.ridge[positions] * self.beta[positions]

    @property
    def residuals(self) -> Array:
        """p - Kb: the gradient, without the ridge."""
        return self.gradient if self.ridge is None else np.asarray(self.gradient + self.ridge * self.beta)

    @property
    def objective(self) -> float:
        """These variables' share of it."""
        return float(np.einsum("i,i", self.beta, self.linear + self.gradient) / 2)

    @property
    def linear_sum(self) -> float:
        """Their share of p'b."""
        return float(np.einsum("i,i", self.beta, self.linear))

    def free(self) -> Array:
        return np.asarray((self.beta > self.lower) & (self.beta < self.upper))

    def excess(self, offsets: Array) -> Array:
        """How hard each variable is pulled away from zero. Where that is positive, it is the slack of its row."""
        return np.asarray(np.where(self.upper > 0, 1.0, -1.0) * (self.residuals - offsets[self.groups]))

    def widths(self) -> Array:
        """The width of each box, or 0 for one without an end."""
        return np.asarray(np.nan_to_num(self.upper - self.lower, posinf=0))

    def penalties(self, offsets: Array) -> Array:
        """What each one's slack adds to the primal objective."""
        slack = np.maximum(self.excess(offsets), 0)
        return np.asarray(self.widths() * slack if self.ridge is None else slack**2 / (2 * self.ridge))

    def extremes(self) -> Extremes:
        shared = (self.groups, self.beta, self.lower, self.upper, self.gradient)
        return Extremes(*np.array([extremes_of(group, *shared) for group in range(self.n_groups)]).T.copy())

    def movable(self, extremes: Extremes) -> Array:
        """Which variables are free, or would violate the KKT conditions for some offset in this range."""
        mask, ends = np.empty(len(self), bool), (extremes.top.copy(), extremes.bottom.copy())
        _movable(self.groups, self.beta, self.lower, self.upper, self.gradient, *ends, mask)
        return mask

    def working_set(self, size: int, kept: Array) -> Array:
        """Positions: those in `kept`, then the worst violators from both ends of each group, `size` in all at most."""
        chosen, merits, ends = kept, np.empty(len(self)), 2 * self.n_groups
        for end in range(ends):
            sign, bound = (-1.0, self.lower) if end % 2 else (1.0, self.upper)
            _merits(sign, end // 2, self.groups, self.beta, bound, self.gradient, merits)
            merits[chosen] = -np.inf
            chosen = np.concatenate([chosen, _best(merits, -(-(size - len(chosen)) // (ends - end)))])
        return chosen

    def worth_keeping(self, chosen: Array, count: int) -> tuple[Array, int]:
        """The part of a working set to carry into the next (free variables, then the newest); and how many are free."""
        beta = self.beta[chosen]
        free = (beta > self.lower[chosen]) & (beta < self.upper[chosen])
        return np.concatenate([chosen[~free], chosen[free]])[-count:], int(np.count_nonzero(free))


@compiled_sums
def extremes_of(
    group: int, groups: Array, beta: Array, lower: Array, upper: Array, gradient: Array
) -> tuple[float, float, float, float]:
    """A gradient that is not finite counts as an infinite violation."""
    top, depth, free_gradient, free, finite = -np.inf, -np.inf, 0.0, 0, 0
    for t in range(len(beta)):  # by arithmetic, since a choice among the results would not vectorise
        own, value = groups[t] == group, gradient[t]
        rises, falls = own & (beta[t] < upper[t]), own & (beta[t] > lower[t])
        top = larger(top, np.float64(rises) * value - np.float64(not rises) * HUGE)
        depth = larger(depth, -np.float64(falls) * value - np.float64(not falls) * HUGE)
        free_gradient += np.float64(rises & falls) * value
        free, finite = free + (rises & falls), finite + (abs(value) < HUGE)
    if finite < len(beta):  # `top` and `depth` then mean nothing
        return np.inf, -np.inf, 0.0, 0.0
    return top if top > -HUGE else -np.inf, -depth if depth > -HUGE else np.inf, free_gradient, float(free)


@compiled
def offset_of(top: float, bottom: float, free_gradient: float, free: float) -> float:
    """As LIBSVM: the mean G of the free variables, else the middle of the optimal range, or its one finite end."""
    if free:
        return free_gradient / free
    if np.isfinite(top) and np.isfinite(bottom):
        return (top + bottom) / 2
    return top if np.isfinite(top) else bottom if np.isfinite(bottom) else 0.0


@compiled
def _movable(
    groups: Array, beta: Array, lower: Array, upper: Array, gradient: Array, top: Array, bottom: Array, out: Array
) -> None:
    first_top, last_top, first_bottom, last_bottom = top[0], top[-1], bottom[0], bottom[-1]  # of two groups at most
    for t in range(len(beta)):
        rises, falls = beta[t] < upper[t], beta[t] > lower[t]
        highest, lowest = last_top if groups[t] else first_top, last_bottom if groups[t] else first_bottom
        out[t] = (rises & falls) | (rises & (gradient[t] >= lowest)) | (falls & (gradient[t] <= highest))


@compiled
def _merits(sign: float, group: int, groups: Array, beta: Array, bound: Array, gradient: Array, out: Array) -> None:
    """sign * G for the group's variables that are off this bound, else -inf."""
    for t in range(len(beta)):
        merit = sign * gradient[t]
        out[t] = merit if (beta[t] != bound[t]) & (groups[t] == group) & (merit == merit) else -np.inf


def _best(merits: Array, count: int) -> Array:
    """The positions of the `count` largest merits over -inf. Of equal ones, the first are taken."""
    if count <= 0:
        return np.zeros(0, np.int64)
    # NumPy's partition is ten times slower where most values are equal. So a sample first gives a floor, which about
    # twice `count` are above.
    sample, rank = merits[::SAMPLE_STRIDE], 2 * count // SAMPLE_STRIDE + 4
    if len(sample) > 4 * rank:
        floor = np.sort(sample)[-rank]
        above = np.flatnonzero(merits > floor)
        if len(above) < len(merits) and (len(above) >= count or floor == -np.inf):
            return above[_best(merits[above], count)]
    least = np.partition(merits, -count)[-count] if count < len(merits) else -np.inf
    better = np.flatnonzero(merits > least)
    if least == -np.inf:
        return better
    return np.concatenate([np.flatnonzero(merits == least)[: count - len(better)], better])
