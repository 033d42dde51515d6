"""The proof of optimality, from sums that each block of rows computes for itself."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from svm_core.jit import compiled
from svm_core.solver.many import OFFSET, Many
from svm_core.solver.outcome import Outcome
from svm_core.solver.rounding import STANDARD_ERRORS, Rounding
from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array

SUMMING_ERROR = 1e-11  # of the terms of an objective, in float64
LOOSE_DUALITY_GAP = 0.05


class Sums(NamedTuple):
    """Over variables. A field is a number, or has one for each of several problems."""

    variables: Any
    size: Any  # |beta|
    linear: Any  # p'beta
    squared_norm: Any  # of w
    fixed: Any  # each group's sum times its offset
    penalty: Any  # what the slacks add to the primal
    slack: Any
    largest_slack: Any
    free: Any
    bounded: Any
    inside: Any  # with a slack over tol
    misclassified: Any  # with a slack over 1, in the model's own scale
    ridge: Any  # ridge * beta^2

    @classmethod
    def of(cls, variables: Variables, offsets: Array, scale: float, tol: float) -> "Sums":
        out = np.zeros(len(cls._fields))
        state = (variables.linear, variables.lower, variables.upper, variables.beta, variables.residuals)
        add_up(variables.groups, *state, offsets.copy(), scale, tol, out)
        sums = cls(*out.tolist())
        if variables.ridge is None:
            return sums
        ridge = np.einsum("i,i,i", variables.ridge, variables.beta, variables.beta)
        return sums._replace(penalty=float(variables.penalties(offsets).sum()), ridge=float(ridge))

    @classmethod
    def of_many(cls, many: Many, tol: float) -> "Sums":
        out = np.zeros((len(many.starts) - 1, len(cls._fields)))
        _add_up_each(many, np.zeros(len(many.beta), np.int8), float(tol), out)
        return cls(*out.T)

    @classmethod
    def over(cls, parts: Sequence["Sums"]) -> "Sums":
        total = cls._make(map(sum, zip(*parts, strict=True)))
        return total._replace(largest_slack=max(part.largest_slack for part in parts))


@compiled
def add_up(
    groups: Array,
    linear: Array,
    lower: Array,
    upper: Array,
    beta: Array,
    gradient: Array,
    offsets: Array,
    scale: float,
    tol: float,
    out: Array,
) -> None:
    """Fill `out` with the fields of `Sums`, as they are without a ridge."""
    size = gain = squared_norm = fixed = penalty = total_slack = largest = 0.0
    count = free = bounded = inside = misclassified = 0
    for t in range(len(beta)):
        offset, width = offsets[np.uint64(groups[t])], upper[t] - lower[t]
        if width == 0:  # a row of no weight
            continue
        slack = max((gradient[t] - offset) * (1.0 if upper[t] > 0 else -1.0), 0.0)
        size, gain, fixed = size + abs(beta[t]), gain + beta[t] * linear[t], fixed + beta[t] * offset
        squared_norm += beta[t] * (linear[t] - gradient[t])
        penalty += width * slack if slack > 0 else 0.0
        total_slack, largest = total_slack + slack, max(largest, slack)
        count, free, bounded = count + 1, free + (0 < abs(beta[t]) < width), bounded + (abs(beta[t]) == width)
        inside, misclassified = inside + (slack > tol), misclassified + (slack * scale > 1)
    out[0], out[1], out[2], out[3], out[4], out[5] = count, size, gain, squared_norm, fixed, penalty
    out[6], out[7], out[8], out[9], out[10], out[11] = total_slack, largest, free, bounded, inside, misclassified


@compiled
def _add_up_each(many: Many, zeros: Array, tol: float, out: Array) -> None:
    for problem in range(len(out)):
        own, offsets = slice(many.starts[problem], many.starts[problem + 1]), many.ends[OFFSET][problem:]
        box = (many.lower[own], many.upper[own])
        add_up(zeros, many.linear[own], *box, many.beta[own], many.gradient[own], offsets, 1.0, tol, out[problem])


class Ending(NamedTuple):
    """How a method finished with a problem, or with each of several."""

    outcome: Any
    kkt_gap: Any
    noise: Any  # in the float64 gradient
    steps: Any
    rounds: Any = 0


class Placement(NamedTuple):
    """The model is g(x) = scale * sum(beta K(., x)) + intercept."""

    intercept: Any
    scale: Any = 1.0
    tube: Any = np.nan  # the half-width of a regression's


class Certifiable(Protocol):
    """What a certificate asks of a formulation. `Problem` explains each."""

    per_row: ClassVar[int]

    def primal(self, sums: Sums) -> Any: ...

    def figures(self, certificate: "Certificate") -> dict[str, float]: ...


class Certificate(NamedTuple):
    """Each field has one float for each output of the model. The optimum lies between `dual` and `primal`."""

    outcome: Array
    kkt_gap: Array
    noise: Array
    steps: Array
    rounds: Array
    intercept: Array
    scale: Array
    tube: Array
    dual: Array
    primal: Array
    squared_norm: Array  # this and the slacks are the model's, after `scale`
    slack: Array
    largest_slack: Array
    rows: Array
    free: Array
    bounded: Array
    inside: Array
    misclassified: Array

    @classmethod
    def of(
        cls, problem: Certifiable, ending: Ending, placement: Placement, sums: Sums, rounding: Rounding
    ) -> "Certificate":
        doubt = SUMMING_ERROR * (abs(sums.linear) + abs(sums.squared_norm)) + ending.noise * sums.size
        dual = sums.linear - (sums.squared_norm + sums.ridge) / 2
        dual = dual + rounding.dual - STANDARD_ERRORS * rounding.dual_variance**0.5
        primal = problem.primal(sums) + rounding.primal + STANDARD_ERRORS * rounding.primal_variance**0.5
        scale, rows = placement.scale, sums.variables / problem.per_row
        model = ((sums.squared_norm - 2 * rounding.dual) * scale**2, sums.slack * scale, sums.largest_slack * scale)
        counts = (rows, sums.free, sums.bounded, sums.inside, sums.misclassified)
        table = np.empty((len(cls._fields), np.size(dual)))
        for at, values in enumerate((*ending, *placement, dual - doubt, primal + doubt, *model, *counts)):
            table[at] = values
        return cls(*table)

    def take(self, outputs: Any) -> "Certificate":
        return Certificate._make(column[outputs] for column in self)

    @property
    def duality_gap(self) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            gap = (self.primal - self.dual) / np.abs(self.primal)
        return np.where(self.primal == np.inf, 1.0, np.where(self.primal == self.dual, 0.0, gap))

    @property
    def margin(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.maximum(self.squared_norm, 0) ** -0.5)

    @property
    def worst_outcome(self) -> Outcome:
        return Outcome(int(self.outcome.max()))

    def failure(self, tol: float) -> str:
        worst = np.lexsort((self.kkt_gap, self.outcome))[-1]
        return self.worst_outcome.failure(self.kkt_gap[worst], self.noise[worst], tol)

    def doubt_without_linear_term(self, cause: str) -> str | None:
        """With p = 0, the gradient shrinks with w and with the row weights, and any w can come within tol."""
        if (gap := self.duality_gap.max()) < LOOSE_DUALITY_GAP:
            return None
        return (
            f"the KKT gap is within tol, but the duality gap is {gap:.2g}, so the model is partly noise. "
            f"Either tol is too large for such small weights or kernel values, or {cause}"
        )

    def summary(self, problem: Certifiable, definite: bool) -> dict[str, float]:
        """Over the outputs: objectives and counts add up, gaps are the worst, the margin is the least."""
        summary = {
            "kkt_gap": float(self.kkt_gap.max()),
            "dual_objective": float(self.dual.sum()),
            "primal_objective": float(self.primal.sum()),
            "duality_gap": float(self.duality_gap.max()),
            "n_free_support": int(self.free.sum()),
            "n_bounded_support": int(self.bounded.sum()),
            "slack_sum": float(self.slack.sum()),
            "slack_mean": float(self.slack.sum() / max(self.rows.sum(), 1)),
            "slack_max": float(self.largest_slack.max()),
            "n_margin_violations": int(self.inside.sum()),
        } | problem.figures(self)
        needing_w = () if definite else ("primal_objective", "duality_gap", "margin")
        return {name: value for name, value in summary.items() if name not in needing_w}
