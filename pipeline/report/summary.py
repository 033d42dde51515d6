"""A command's result, for a person at a terminal."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

MOST_SLICES = 30
_HIDDEN = (
    "metrics",
    "confusion_matrix",
    "classes",
    "error",
    "exit_code",
    "slices",
    "drift",
    "plots",
    "positive",
    "comparison",
)
_FIT = (
    "train_rows",
    "n_features",
    "n_support",
    "n_vectors",
    "test_agreement",
    "margin",
    "epsilon",
    "kkt_gap",
    "duality_gap",
    "epochs",
    "fit_seconds",
    "threshold",
)
SCORES = (
    *("accuracy", "baseline_accuracy", "balanced_accuracy", "precision", "recall", "f1"),
    *("average_precision", "roc_auc", "log_loss", "brier_score", "outlier_share"),
    *("r2", "rmse", "baseline_rmse", "mae"),
)
_BY_SLICE = ("rows", "positive_rows", "accuracy", "precision", "recall", "f1", "outlier_share", "r2", "rmse", "mae")


def summary(result: dict[str, Any], carried: Sequence[str]) -> Iterator[str]:
    """`carried` are settings that the next command needs too."""
    metrics = result.get("metrics", {})
    fields = {key: value for key, value in result.items() if key not in _HIDDEN}
    fields |= {key: metrics[key] for key in _FIT if key in metrics}
    fields |= {"positive": result["positive"]} if "positive" in result else {}
    fields |= {key: metrics[key] for name in ("rows", *SCORES) for key in (name, f"test_{name}") if key in metrics}
    if metrics.get("repeated_test_rows"):
        fields["repeated_test_rows"] = metrics["repeated_test_rows"]
    if "drift" in result:
        fields["drift"] = ", ".join(each["column"] for each in result["drift"]) or "none found"
    for key, value in fields.items():
        yield _line(key, _text(value)[:500])
    for each in result.get("slices", [])[:MOST_SLICES]:
        scores = ", ".join(f"{key} {_text(value, 3)}" for key, value in each["metrics"].items() if key in _BY_SLICE)
        yield _line(f"{each['column']}={_text(each['value'])}"[:60], scores)
    if len(result.get("slices", ())) > MOST_SLICES:
        yield _line("", f"--json has all {len(result['slices'])} slices")
    if "plots" in result:
        yield _line("plots", result["plots"])
        use = ["predict", "NEW.parquet", "scores.parquet"] if result["promoted"] else ["evaluate", "LABELLED.parquet"]
        yield _line("next", shlex.join(["svm-pipeline", use[0], result["model_uri"], *use[1:], *carried]))


def _line(key: str, text: str) -> str:
    """Text from the data must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in f"{key:<23} {text}")


def _text(value: Any, digits: int = 6) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)
