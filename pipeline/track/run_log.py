"""What the steps of a job tell their run. It needs no MLflow, so neither do they."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from svm_core.monitor import Event


class Child(NamedTuple):
    name: str
    params: Mapping[str, Any]
    metrics: list[tuple[str, float, int]]  # name, value and step
    error: str | None


class RunLog:
    """This one keeps nothing."""

    def log_params(self, params: Mapping[str, Any]) -> None: ...

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None: ...

    def log_event(self, event: Event) -> None: ...

    def log_text(self, name: str, text: str) -> None: ...

    def log_children(self, search: str, children: Sequence[Child]) -> None: ...
