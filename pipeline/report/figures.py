"""Metrics as a person reads them: which ones matter, and to how many digits."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

# In the order in which they are shown.
SCORES = (
    *("roc_auc", "accuracy", "balanced_accuracy", "precision", "recall", "f1", "average_precision"),
    *("log_loss", "brier_score", "r2", "rmse", "mae", "bias", "outlier_share"),
)
_NAMES = {"roc_auc": "ROC AUC", "f1": "F1", "r2": "R²", "rmse": "RMSE", "mae": "MAE", "brier_score": "Brier score"}


def title_of(metric: str) -> str:
    metric = metric.removeprefix("test_")
    return _NAMES.get(metric, metric.replace("_", " "))


def headline(metrics: Mapping[str, Any]) -> str | None:
    """The one test metric that stands for a model: the gate's default, where the model has it."""
    first = ("roc_auc",) if metrics.get("n_classes", 2) == 2 else ("balanced_accuracy",)
    names = (*first, "r2", "rmse", "outlier_share", "accuracy")
    return next((f"test_{name}" for name in names if metrics.get(f"test_{name}") is not None), None)


def figure(value: float | None, interval: Sequence[float | None] | None = None, signed: bool = False) -> str:
    """Such as "0.939 (0.921 to 0.953)". The interval's width keeps two digits, and a share has at least three."""
    if value is None:
        return "none"
    low, high = interval or (None, None)
    spread = high - low if low is not None and high is not None else 0
    scale = spread or abs(value) / 10
    if value and not signed:  # a very wide interval must not round the value away
        scale = min(scale, 10 * abs(value))
    places = min(max(1 - math.floor(math.log10(scale)), 3 if abs(value) <= 1 else 0), 12) if scale else 3
    form = f"{'+' if signed else ''}z,.{places}f"
    return f"{value:{form}}" if low is None or high is None else f"{value:{form}} ({low:{form}} to {high:{form}})"


def minute(time: str) -> str:
    """Of an ISO time, on this machine's clock."""
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"


def age(time: str) -> str:
    minutes = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds() / 60
    count, unit = (
        (minutes, "minute") if minutes < 120 else (minutes / 60, "hour") if minutes < 2880 else (minutes / 1440, "day")
    )
    return f"{max(0, int(count))} {unit}{'' if int(count) == 1 else 's'}"
