"""A model that gives each row a number."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from .machines import KernelMachine, LinearMachine
from .matrices import Array, Matrix
from .model import Model


class Estimates(NamedTuple):
    score: Array  # the prediction, in the target's own unit


@dataclass(frozen=True, kw_only=True)
class RegressionModel(Model):
    """The machine was fitted to (target - shift) / scale."""

    task: ClassVar[str] = "regression"
    regressor: KernelMachine | LinearMachine
    shift: float
    scale: float
    epsilon: float  # the half-width of the tube, before `scale`

    @property
    def machine(self) -> KernelMachine | LinearMachine:
        return self.regressor

    def with_machine(self, machine: KernelMachine | LinearMachine) -> Self:
        return replace(self, regressor=machine)

    def score(self, X: Matrix, threads: int = 1) -> Estimates:
        return Estimates(self.regressor.decide_finitely(X, threads)[:, 0] * self.scale + self.shift)

    def outputs(self, scores: Estimates) -> dict[str, Array]:
        return {"prediction": scores.score}

    @property
    def output_names(self) -> list[str]:
        return ["prediction"]

    def stored(self) -> tuple[dict[str, Any], dict[str, Array | None]]:
        return {"target": {"shift": self.shift, "scale": self.scale, "epsilon": self.epsilon}}, {}

    @classmethod
    def restored(
        cls, machine: KernelMachine | LinearMachine, keys: Mapping[str, Any], arrays: Mapping[str, Array], **common: Any
    ) -> Self:
        return cls(regressor=machine, **keys["target"], **common)
