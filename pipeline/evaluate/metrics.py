"""Metrics from a summary, as scikit-learn defines them.

With two classes, precision, recall, F1 and average precision are those of the positive one; with more, the mean over
the classes.
"""

from typing import NamedTuple

import numpy as np

from pipeline.evaluate.class_summary import ClassSummary, Sketch
from svm_core.stored.matrices import Array

OF_DECISIONS = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
METRICS = (*OF_DECISIONS, "roc_auc", "average_precision")
ONE_SIDED = ("precision", "recall", "f1", "average_precision")  # about the positive class
MARGIN_SHARES = {
    "margin_min": 0.0,
    "margin_p05": 0.05,
    "margin_p25": 0.25,
    "margin_median": 0.5,
    "margin_p75": 0.75,
    "margin_p95": 0.95,
}


class Curve(NamedTuple):
    """From the strictest threshold down."""

    false_rate: Array
    recall: Array
    precision: Array

    @classmethod
    def of(cls, ranking: Sketch) -> "Curve | None":
        if not ranking.counts.sum(axis=0).all():
            return None
        wrong, right = np.cumsum(ranking.counts[::-1], axis=0).T
        return cls(
            np.append(0, wrong / wrong[-1]), np.append(0, right / right[-1]), np.append(1, right / (right + wrong))
        )

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.recall, self.false_rate))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall) @ self.precision[1:])


def metrics_of(summary: ClassSummary, margins: bool = True) -> dict[str, float]:
    if not summary.rows:
        return {"rows": 0}
    actual, predicted, right = (
        summary.confusion.sum(axis=1),
        np.append(summary.confusion.sum(axis=0), 0),
        np.append(np.diag(summary.confusion), 0),
    )
    recall, precision, f1 = (
        a / np.maximum(b, 1) for a, b in ((right, actual), (right, predicted), (2 * right, actual + predicted))
    )
    counted = [summary.positive] if len(summary.margins) == 2 else np.flatnonzero(actual + predicted)
    metrics = {
        "rows": summary.rows,
        "accuracy": float(right.sum() / summary.rows),
        "baseline_accuracy": float(actual[:-1].max() / summary.rows),
        "balanced_accuracy": float(recall.sum() / (np.count_nonzero(summary.actual) + len(summary.unknown))),
        "precision": float(precision[counted].mean()),
        "recall": float(recall[counted].mean()),
        "f1": float(f1[counted].mean()),
    }
    if curves := [curve for curve in map(Curve.of, summary.rankings) if curve]:
        metrics["roc_auc"] = float(np.mean([curve.area for curve in curves]))
        metrics["average_precision"] = float(np.mean([curve.average_precision for curve in curves]))
    if summary.reliability.any():
        metrics["log_loss"], metrics["brier_score"] = (summary.losses / summary.rows).tolist()
    if margins and len((leads := summary.leads).values):
        metrics |= zip(MARGIN_SHARES, leads.quantiles(list(MARGIN_SHARES.values())).tolist(), strict=True)
    return metrics
