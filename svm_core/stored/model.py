"""What every whole model has: preprocessing, a machine, and named outputs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from .intervals import IntervalError
from .machines import LinearMachine, Machine
from .matrices import Array, Matrix
from .preprocessor import Preprocessor


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    task: ClassVar[str]
    preprocessor: Preprocessor
    label: str  # the column that it was trained on, or evaluated on; "" if there was none
    label_type: str  # of `prediction`: "string", or a NumPy dtype's name
    ids: tuple[str, ...] = ()  # columns that name a row
    about: dict[str, Any] = field(default_factory=dict)  # its settings and certificate; prediction reads none of it
    profile: dict[str, Any] | None = None  # of the training rows, for noticing drift; prediction reads none of it
    seen_rows: dict[str, Array] | None = None  # hashes of the training rows, for fair tests; nor any of these

    @property
    @abstractmethod
    def machine(self) -> Machine: ...

    @abstractmethod
    def with_machine(self, machine: Machine) -> Self: ...

    def on(self, device: str) -> Self:
        """Returns the model that computes its kernel values on this device."""
        machine = self.machine.on(device)
        return self if machine is self.machine else self.with_machine(machine)

    @abstractmethod
    def score(self, X: Matrix, threads: int = 1) -> Any:
        """A named tuple of arrays, for prepared rows. Its `score` is the one number that stands for a row."""

    def rescored(self, scores: Any, first: Any) -> Array:
        """The score of changed rows, about the same question as the `first` scores of those rows."""
        values: Array = scores.score
        return values

    def with_interval(self, coverage: float | None) -> Self:
        """Returns the model whose scores and outputs also have the ends of this interval. Raises IntervalError."""
        if coverage is not None:
            raise IntervalError(
                f"only a regression (model.type=svr) gives intervals, and this model is for {self.task}"
            )
        return self

    def for_testing(self) -> Self:
        """Returns the model whose scores have all that the test metrics need."""
        return self

    @abstractmethod
    def outputs(self, scores: Any) -> dict[str, Array]: ...

    @property
    @abstractmethod
    def output_names(self) -> list[str]:
        """`prediction` comes first; the rest are floats."""

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], dict[str, Array | None]]:
        """Its own keys of model.json, and its own arrays."""

    @classmethod
    @abstractmethod
    def restored(
        cls, machine: Machine, keys: Mapping[str, Any], arrays: Mapping[str, Array], **common: Any
    ) -> Self: ...

    def predict(self, frame: Any, threads: int = 1) -> Any:
        """Raw columns in; a frame of the outputs out, on the same index."""
        import pandas as pd

        from .frames import columns_of

        if isinstance(frame, list | dict):  # from MLflow, which makes a frame only for a signature with inputs
            is_one_row = isinstance(frame, dict) and all(np.ndim(value) == 0 for value in frame.values())
            frame = pd.DataFrame([frame] if is_one_row else frame)
        elif isinstance(frame, np.ndarray):
            frame = pd.DataFrame(frame)
        X = self.preprocessor.transform(columns_of(frame, self.preprocessor.inputs))
        return pd.DataFrame(self.outputs(self.score(X, threads)), index=frame.index)

    @property
    def coef_(self) -> Any:
        """A linear model's weights on the prepared features: (outputs, features)."""
        if not isinstance(self.machine, LinearMachine):
            raise AttributeError("coef_ exists only for linear models")
        return self.machine.weights
