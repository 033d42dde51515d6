"""A set of the programme's variables with their gradient: what can move, and what should move next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled
from svm_core.stored.matrices import Array


class Extremes(NamedTuple):
    top: float  # the largest G among variables that can rise
    bottom: float  # the smallest G among variables that can fall

    @property
    def gap(self) -> float:
        return max(self.top - self.bottom, 0.0)

    @classmethod
    def over(cls, parts: "Sequence[Extremes]") -> "Extremes":
        return cls(max(part.top for part in parts), min(part.bottom for part in parts))


@dataclass
class Variables:
    rows: Array  # int64: the kernel row of each variable
    beta: Array
    lower: Array
    upper: Array
    gradient: Array

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Array) -> "Variables":
        return Variables(*(values[positions] for values in vars(self).values()))

    def put(self, positions: Array, subset: "Variables") -> None:
        self.beta[positions], self.gradient[positions] = subset.beta, subset.gradient

    def free(self) -> Array:
        return np.asarray((self.beta > self.lower) & (self.beta < self.upper))

    def extremes(self) -> Extremes:
        return Extremes(*_extremes(self.beta, self.lower, self.upper, self.gradient))

    def movable(self, extremes: Extremes) -> Array:
        """Which variables are free, or would violate the KKT conditions for some intercept in this range."""
        mask = np.empty(len(self), bool)
        _movable(self.beta, self.lower, self.upper, self.gradient, extremes.top, extremes.bottom, mask)
        return mask

    def working_set(self, size: int, kept: Array) -> Array:
        """Positions: those in `kept`, then the worst violators from both ends, `size` in all at most."""
        chosen, taken = np.empty(size, np.int64), np.zeros(len(self), bool)
        count = len(kept)
        chosen[:count], taken[kept] = kept, True
        keys = np.empty(size)
        for sign, bound in ((1.0, self.upper), (-1.0, self.lower)):
            room = (size - count + 1) // 2 if sign > 0 else size - count
            count += _best(sign, self.beta, bound, self.gradient, taken, keys, chosen[count : count + room])
        return chosen[:count]

    def worth_keeping(self, chosen: Array, count: int) -> Array:
        """The part of a working set to carry into the next: free variables first, then the newest."""
        beta = self.beta[chosen]
        free = (beta > self.lower[chosen]) & (beta < self.upper[chosen])
        return np.concatenate([chosen[~free], chosen[free]])[-count:]


@compiled
def _extremes(beta: Array, lower: Array, upper: Array, gradient: Array) -> tuple[float, float]:
    top, bottom = -np.inf, np.inf
    for t in range(len(beta)):
        rising = gradient[t] + (0.0 if beta[t] < upper[t] else -np.inf)
        falling = gradient[t] + (0.0 if beta[t] > lower[t] else np.inf)
        if not rising <= top:  # written so that a NaN is caught, and counts as an infinite violation
            top = rising if rising == rising else np.inf
        if not falling >= bottom:
            bottom = falling if falling == falling else -np.inf
    return top, bottom


@compiled
def _movable(beta: Array, lower: Array, upper: Array, gradient: Array, top: float, bottom: float, out: Array) -> None:
    for t in range(len(beta)):
        rises, falls = beta[t] < upper[t], beta[t] > lower[t]
        out[t] = (rises & falls) | (rises & (gradient[t] >= bottom)) | (falls & (gradient[t] <= top))


@compiled
def _best(sign: float, beta: Array, bound: Array, gradient: Array, taken: Array, keys: Array, out: Array) -> int:
    """Fill `out` with the positions of largest sign * G that are off their bound and not yet taken."""
    size = len(out)
    if size == 0:
        return 0
    for slot in range(size):  # a min-heap of the best so far
        keys[slot], out[slot] = -1e307, -1
    for t in range(len(beta)):
        # A variable at its bound is hidden by arithmetic, because a branch on that would be a coin toss.
        key = sign * gradient[t] - np.float64(beta[t] == bound[t]) * 1e308
        if not key > keys[0] or taken[t]:
            continue
        slot = 0
        while 2 * slot + 1 < size:
            child = 2 * slot + 1
            if child + 1 < size:
                child += keys[child + 1] < keys[child]
            if keys[child] >= key:
                break
            keys[slot], out[slot], slot = keys[child], out[child], child
        keys[slot], out[slot] = key, t
    count = 0
    for slot in range(size):
        if out[slot] >= 0:
            out[count], taken[out[slot]] = out[slot], True
            count += 1
    return count
