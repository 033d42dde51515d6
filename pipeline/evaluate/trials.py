"""What a search has found out so far, and its form in a checkpoint."""

import json
import uuid
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from svm_core.monitor import State


@dataclass(frozen=True)
class FoldScores:
    rows: int
    mean: float
    spread: float
    seconds: float
    problem: str | None
    degenerate: bool  # in most folds it is useless however it scores, as when it predicts one class


@dataclass
class Trial:
    params: dict[str, Any]
    results: list[FoldScores] = field(default_factory=list)  # one for each rung that it reached

    @property
    def problem(self) -> str | None:
        return self.results[-1].problem if self.results else None

    @property
    def name(self) -> str:
        return ", ".join(
            f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}" for key, value in self.params.items()
        )


@dataclass(frozen=True)
class Trials:
    rows: int  # of the whole sample; results on a sample of another size do not compare
    all: list[Trial]
    key: str = field(default_factory=lambda: uuid.uuid4().hex)  # by which a resumed search finds its child runs

    def state(self) -> dict[str, Any]:
        return {"json": np.array(json.dumps(asdict(self)))}

    @classmethod
    def from_state(cls, state: State) -> "Trials":
        saved = json.loads(state["json"].item())
        trials = [Trial(each["params"], [FoldScores(**result) for result in each["results"]]) for each in saved["all"]]
        return cls(saved["rows"], trials, saved["key"])
