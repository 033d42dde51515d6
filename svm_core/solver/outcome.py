"""How a solve ended, and what to do about it."""

from enum import IntEnum


class Outcome(IntEnum):
    CONVERGED = 0
    OUT_OF_BUDGET = 1
    STALLED = 2
    ROUNDING = 3  # the gap is within tol, perhaps, but cannot be known that closely
    UNBALANCED = 4  # the gap is within tol, at a point that misses a fixed sum
    OUT_OF_TIME = 5

    @property
    def advice(self) -> str:
        return _ADVICE[self]

    def failure(self, gap: float, noise: float, tol: float) -> str:
        """Which condition failed, and what to change."""
        if self is Outcome.ROUNDING:
            return f"the KKT gap of {gap:.3g} is uncertain by {noise:.3g}, which is over tol={tol:g}: {self.advice}"
        return f"the KKT gap is {gap:.3g}, {'over' if gap > tol else 'within'} tol={tol:g}: {self.advice}"


_ROUNDING = "scale the features, lower C, or raise tol"
_ADVICE = {
    Outcome.CONVERGED: "nothing is wrong",
    Outcome.OUT_OF_BUDGET: "the solver used up its steps; scale the features, lower C, or raise max_iter",
    Outcome.STALLED: f"float64 rounding undoes each further step; {_ROUNDING}",
    Outcome.ROUNDING: f"float64 rounding is too coarse for kernel values this large; {_ROUNDING}",
    Outcome.UNBALANCED: f"float64 rounding keeps the coefficients from their fixed sum; {_ROUNDING}",
    Outcome.OUT_OF_TIME: "the solver ran out of time; scale the features, or lower C",
}
