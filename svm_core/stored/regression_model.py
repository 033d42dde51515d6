"""A model that gives each row a number."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .machines import Machine
from .matrices import Array, Matrix
from .model import Model


class Estimates(NamedTuple):
    score: Array  # the prediction, in the target's own unit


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

    @property
    def machine(self) -> Machine:
        return self.regressor

    def with_machine(self, machine: Machine) -> Self:
        return replace(self, regressor=machine)

    def score(self, X: Matrix, threads: int = 1) -> Estimates:
        return self.scores_of(self.regressor.decide_finitely(X, threads))

    def scores_of(self, decisions: Array) -> Estimates:
        values = decisions[:, 0] * self.scale + self.shift
        values = self.logarithm.undone(values) if self.logarithm else values
        return Estimates(np.maximum(values, 0.0) if self.non_negative else values)

    def outputs(self, scores: Estimates) -> dict[str, Array]:
        return {"prediction": scores.score}

    @property
    def output_names(self) -> list[str]:
        return ["prediction"]

    def stored(self) -> tuple[dict[str, Any], dict[str, Array | None]]:
        target = {"shift": self.shift, "scale": self.scale, "epsilon": self.epsilon, "non_negative": self.non_negative}
        return {"target": target, "logarithm": self.logarithm._asdict() if self.logarithm else None}, {}

    @classmethod
    def restored(cls, machine: Machine, keys: Mapping[str, Any], arrays: Mapping[str, Array], **common: Any) -> Self:
        logarithm = Logarithm(**keys["logarithm"]) if keys.get("logarithm") else None
        return cls(regressor=machine, logarithm=logarithm, **keys["target"], **common)
