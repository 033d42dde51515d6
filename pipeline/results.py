"""What each command gives. `--json`, the summary, `Job` and a run's `result.json` are views of these."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, NotRequired, TypedDict, dataclass_transform

from pipeline import readable, secrets
from pipeline.jsonable import finite

_MAIN_METRICS = (
    *("train_rows", "test_rows", "test_accuracy", "test_balanced_accuracy", "test_roc_auc"),
    *("test_r2", "test_rmse", "test_outlier_share"),
)


class DriftEntry(TypedDict):
    column: str
    reason: str


class SliceEntry(TypedDict):
    column: str
    value: Any
    metrics: dict[str, float]


class ComparisonEntry(TypedDict):
    rows: int
    metrics: dict[str, dict[str, float]]  # for each: first, second, difference, low and high


class Estimate(TypedDict):
    fit_seconds: float
    n_support: int
    n_grids: NotRequired[int]  # of a binned model
    driver_mib: int
    worker_mib: int


class VersionEntry(TypedDict):
    version: int
    created: str  # ISO 8601
    promoted: bool
    rolled_back: bool
    reason: str
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    drift: list[DriftEntry] | None  # None where an earlier release did not record it
    approximation: str | None
    run_id: str | None


class FailedRunEntry(TypedDict):
    run_id: str
    started: str
    error: str


class ModelEntry(TypedDict):
    name: str
    champion: int | None
    challenger: int | None
    versions: list[VersionEntry]  # the newest, then the champion
    failed_runs: list[FailedRunEntry]  # the newest, if no version came after it


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Result(Mapping[str, Any]):
    """Named fields that are a mapping too. They can be stored as JSON, and hold no secrets.

    A field whose default is None is not in the mapping while it is None.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        vars(self).update(secrets.redacted(finite(vars(self))))

    def __iter__(self) -> Iterator[str]:
        own: Any = self
        return (each.name for each in fields(own) if each.default is not None or vars(self)[each.name] is not None)

    def __getitem__(self, name: str) -> Any:
        return {key: vars(self)[key] for key in self}[name]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return readable.as_text(type(self).__name__, self._in_short())

    def _repr_html_(self) -> str:
        return readable.as_html(type(self).__name__, self._in_short())

    def _in_short(self) -> dict[str, Any]:
        return dict(self)


class TrainResult(Result):
    status: str = "trained"  # or "skipped"
    run_id: str
    model_uri: str | None  # None only in the `result.json` of a job that was killed just before it registered
    model_version: int | None
    promoted: bool
    promotion_reason: str
    converged: bool
    resumed: bool
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    comparison: ComparisonEntry | None
    drift: list[DriftEntry]
    plots: str
    report: str
    positive: Any = None
    slices: list[SliceEntry] | None = None
    approximation: str | bool | None = None
    best_params: dict[str, Any] | None = None
    best_score: float | None = None
    failed_candidates: int | None = None
    choice_reason: str | None = None
    skipped_days: list[str] | None = None
    renewed_version: int | None = None  # the champion's recipe on newer rows, which a run of refusals has led to

    def _in_short(self) -> dict[str, Any]:
        facts = {name: self[name] for name in ("status", "model_uri", "promoted", "promotion_reason", "converged")}
        facts |= {name: self.metrics[name] for name in _MAIN_METRICS if name in self.metrics}
        optional = {"best_params": self.best_params, "drift": [each["column"] for each in self.drift]}
        return facts | {name: value for name, value in optional.items() if value} | {"run_id": self.run_id}


class CheckResult(Result):
    status: str = "ok"
    data: dict[str, dict[str, int]]
    train_rows: int
    window: str | None = None
    columns: int
    cluster: str
    tracking_uri: str
    estimate: Estimate | None = None


class PredictResult(Result):
    status: str = "predicted"
    rows: int
    output: str
    columns: list[str]
    model_name: str
    model_version: str
    drift: list[DriftEntry]


class EvaluateResult(Result):
    status: str = "evaluated"
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    classes: tuple[Any, ...] | None = None
    confusion_matrix: list[list[int]] | None = None
    positive: Any = None
    drift: list[DriftEntry]
    slices: list[SliceEntry] | None = None


class CompareResult(Result):
    status: str = "compared"
    first: str
    second: str
    comparison: ComparisonEntry
    left_out_rows: int
    sampled_rows: int | None = None
    disagreement: float
    positive: Any = None
    settings: dict[str, dict[str, Any]]  # those that differ, each with its "first" and "second"
    columns: dict[str, dict[str, Any]]


class StatusResult(Result):
    status: str = "ok"
    name: str
    champion: int | None
    challenger: int | None
    versions: list[VersionEntry]
    failed_runs: list[FailedRunEntry]


class ModelsResult(Result):
    status: str = "ok"
    models: list[ModelEntry]


class ConvertResult(Result):
    status: str = "converted"
    format: str
    rows: int
    output: str
    columns: dict[str, str]


class ExportResult(Result):
    status: str = "exported"
    output: str
    format: str
    range: str | None = None
    inputs: list[str]
    outputs: list[str] | None = None


class AliasResult(Result):
    status: str  # "promoted" or "rolled_back"
    model_uri: str
    model_version: int
    previous_version: int | None
