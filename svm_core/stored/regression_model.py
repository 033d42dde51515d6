"""A model that gives each row a number."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .intervals import TESTED_COVERAGE, IntervalError, Intervals, require_coverage
from .machines import Machine
from .matrices import Array, Matrix
from .model import Model


class Estimates(NamedTuple):
    score: Array  # the prediction, in the target's own unit
    low: Array | None = None  # the ends of an interval, if one was asked for
    high: Array | None = None


class Logarithm(NamedTuple):
    """asinh(value / unit): the logarithm of large values, which also takes zero and those under it."""

    unit: float
    limit: float  # of a logarithm's size, so that no prediction is far beyond the training rows' values
    floor: float | None = None  # the least logarithm, where no training row is negative

    @property
    def bounds(self) -> tuple[float, float]:
        return float(-self.limit if self.floor is None else self.floor), float(self.limit)

    def of(self, values: Array) -> Array:
        return np.asarray(np.arcsinh(values / self.unit))

    def undone(self, logarithms: Array) -> Array:
        return np.asarray(self.unit * np.sinh(np.clip(logarithms, *self.bounds)))


@dataclass(frozen=True, kw_only=True)
class RegressionModel(Model):
    """The machine was fitted to (target - shift) / scale; with `logarithm`, that takes the target's place."""

    task: ClassVar[str] = "regression"
    regressor: Machine
    shift: float
    scale: float
    epsilon: float  # the half-width of the tube, before `scale`
    logarithm: Logarithm | None = None
    non_negative: bool = False  # a prediction under zero becomes zero
    intervals: Intervals | None = None
    coverage: float | None = None  # of the interval that was asked for. It is not stored

    @property
    def machine(self) -> Machine:
        return self.regressor

    def with_machine(self, machine: Machine) -> Self:
        return replace(self, regressor=machine)

    def with_interval(self, coverage: float | None) -> Self:
        if coverage is None:
            return self
        require_coverage(coverage)
        if self.intervals is None:
            raise IntervalError(
                "this model has no residuals to make an interval from, since it was trained by release 0.4.0 or an "
                "earlier one, or on too few rows or ids: train it again"
            )
        if not self.intervals.supports(coverage):
            raise IntervalError(
                f"this model's residuals support a coverage of at most {self.intervals.coverages[-1]:g}, "
                f"and not {coverage}: ask for less" + ", or train on more rows" * (not self.intervals.supports(0.999))
            )
        return replace(self, coverage=float(coverage))

    def for_testing(self) -> Self:
        is_supported = self.intervals is not None and self.intervals.supports(TESTED_COVERAGE)
        return replace(self, coverage=TESTED_COVERAGE if is_supported else None)

    def score(self, X: Matrix, threads: int = 1) -> Estimates:
        scores = self.scores_of(self.regressor.decide_finitely(X, threads))
        if self.intervals is None or self.coverage is None:
            return scores
        return Estimates(scores.score, *self.intervals.ends(X, scores.score, self.coverage))

    def scores_of(self, decisions: Array) -> Estimates:
        values = decisions[:, 0] * self.scale + self.shift
        values = self.logarithm.undone(values) if self.logarithm else values
        return Estimates(np.maximum(values, 0.0) if self.non_negative else values)

    def outputs(self, scores: Estimates) -> dict[str, Array]:
        return dict(zip(self.output_names, (each for each in scores if each is not None), strict=True))

    @property
    def output_names(self) -> list[str]:
        return ["prediction", "prediction_low", "prediction_high"] if self.coverage else ["prediction"]

    def stored(self) -> tuple[dict[str, Any], dict[str, Array | None]]:
        target = {"shift": self.shift, "scale": self.scale, "epsilon": self.epsilon, "non_negative": self.non_negative}
        keys = {"target": target, "logarithm": self.logarithm._asdict() if self.logarithm else None}
        return keys, dict(self.intervals.stored()) if self.intervals else {}

    @classmethod
    def restored(cls, machine: Machine, keys: Mapping[str, Any], arrays: Mapping[str, Array], **common: Any) -> Self:
        logarithm = Logarithm(**keys["logarithm"]) if keys.get("logarithm") else None
        intervals = Intervals.restored(arrays)
        return cls(regressor=machine, logarithm=logarithm, intervals=intervals, **keys["target"], **common)
