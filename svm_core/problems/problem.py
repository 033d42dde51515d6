"""What a formulation states, and how that becomes the solver's variables."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from svm_core.partitions.partition import Partition, Weighting, keys_of, positions_of
from svm_core.problems.certificate import Certificate, Placement, Sums
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array
from svm_core.weights import require_weight

REST = -1  # as the first of a problem's two classes: all but the second


class Terms(NamedTuple):
    """One entry for each variable of a partition, in the order of the rows."""

    positions: Array  # of its row
    sides: Array  # int8. 0: the box is [0, C * weight]; 1: it is [-C * weight, 0]
    linear: Array
    weights: Array

    def bounds(self, C: float) -> Array:
        """The end of each box that is not zero."""
        return np.asarray((C * self.weights) * (1 - 2 * self.sides))


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """The user's parameters, and once it is `posed`, which rows it is about."""

    per_row: ClassVar[int] = 1  # variables; with two, one on each side
    # It has `terms_of_pairs`, one sum that is fixed at zero, and the default offsets, placement and primal.
    in_batches: ClassVar[bool] = False
    has_ridge: ClassVar[bool] = False  # its slacks are squared, so its variables have a ridge and no bound
    C: float = 1.0
    weighting: Weighting = field(default_factory=lambda: Weighting(np.ones(1)))
    classes: tuple[int, ...] = (0,)  # whose rows take part
    output: int = 0  # of the model

    def require_feasible(self, totals: Array) -> None:
        """`totals` is each class's weight over all rows."""
        require_weight(totals)

    def fold_tol(self, totals: Array) -> float:
        """A gap that is small enough for a fold, whose model only places a threshold or a sigmoid."""
        return 0.0

    def posed(self, weighting: Weighting, totals: Array, classes: tuple[int, ...], output: int) -> "Problem":
        return replace(self, weighting=weighting, classes=classes, output=output)

    @abstractmethod
    def terms(self, partition: Partition) -> Terms: ...

    def terms_of_pairs(self, classes: Array, starts: Array, weights: Array) -> tuple[Array, Terms]:
        """The terms of many pairs of classes, one after the other, and where each pair's begin.

        The rows are in class order, and `starts` says where each class begins.
        """
        raise NotImplementedError

    @property
    def bound(self) -> float:
        """Of the size of a variable whose row has the weight 1."""
        return self.C

    @property
    def fills(self) -> tuple[float, ...]:
        """The fixed sums, each as a share of its group's bounds. With two, a variable's group is its side."""
        return (0.0,)

    def offsets(self, extremes: Extremes) -> Array:
        """The multipliers of the fixed sums. Within the KKT gap, they are a choice."""
        return extremes.offsets

    def place(self, offsets: Array) -> Placement:
        return Placement(offsets[0])

    def primal(self, sums: Sums) -> Any:
        """The Lagrangian's maximum over the boxes. For any offsets, that is a feasible point's primal value."""
        return sums.squared_norm / 2 + sums.fixed + sums.penalty

    def figures(self, certificate: Certificate) -> dict[str, float]:
        """Metrics that only this kind of SVM has."""
        return {}

    def doubt(self, certificate: Certificate) -> str | None:
        """Why a fit that has converged may still mean nothing."""
        return None

    # These three matter only where the dual may be unbounded.
    def before_step(self, radius: float) -> Callable[[Variables], None] | None:
        """For a descent that holds every support vector."""
        return None

    def require_bounded(self, linear: float, squared_norm: float, radius: float) -> None:  # noqa: B027
        """Raise if these sums, at a feasible point, show that there is no optimum."""

    def explain_stop(self, gap: float, sums: Sums) -> None:  # noqa: B027
        """Raise if the solver gave up because there is no optimum."""

    def members(self, partition: Partition) -> tuple[Array, Array]:
        """The positions of the rows that take part, and their weights."""
        weights, codes = self.weighting.of(partition), partition.codes
        own = (codes == self.classes[0]) | (codes == self.classes[-1]) | (self.classes[0] == REST)
        positions = np.flatnonzero(own & (weights > 0))
        return positions, weights[positions]

    def variables(self, partition: Partition) -> Variables:
        """At zero. Their kernel rows are positions in the partition, and their keys rise."""
        positions, sides, linear, _ = terms = self.terms(partition)
        keys = keys_of(partition.index, positions if self.per_row == 1 else 2 * positions + sides)
        groups = sides if len(self.fills) == 2 else np.zeros_like(sides)
        bounds = terms.bounds(self.C)
        lower, upper, beta = np.minimum(bounds, 0), np.maximum(bounds, 0), np.zeros(len(keys))
        return Variables(keys, positions, groups, linear, lower, upper, beta, linear.copy(), len(self.fills))

    def row_keys(self, keys: Array) -> Array:
        """The rows of variables."""
        return keys if self.per_row == 1 else keys - (positions_of(keys) + 1) // 2

    def start(self, variables: Variables) -> None:
        """Fill the first variables of each group to their bounds, until they hold their share of its sum.

        So any cover of the rows by such blocks is a feasible point. The gradient is left to the caller.
        """
        for group, fill in enumerate(self.fills):
            if not fill:
                continue
            own = np.flatnonzero(variables.groups == group)
            if len(own):
                bounds = variables.upper[own] + variables.lower[own]
                widths = np.abs(bounds)
                running = np.cumsum(widths)
                shares = np.clip((fill * running[-1] - running) / widths + 1, 0, 1)
                variables.beta[own] = bounds * np.where(np.abs(shares - 0.5) > 0.5 - 1e-11, shares.round(), shares)
