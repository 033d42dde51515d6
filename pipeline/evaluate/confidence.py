"""The 95% interval of each test metric.

The jackknife gives a metric's error, and respects rows that belong together. Near the end of a metric's range the
interval must lean inwards, so shares get Wilson's interval, and losses a symmetric one of their logarithm.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import bdtr, ndtri

from pipeline.evaluate.class_summary import ClassSummary
from pipeline.evaluate.intervals import estimates, parts_of
from pipeline.evaluate.metrics import MARGIN_SHARES, METRICS
from pipeline.evaluate.row_scores import RowScores
from svm_core.stored.matrices import Array

Z = float(ndtri(0.975))
SHARES = (*METRICS, "baseline_accuracy", "outlier_share", "interval_coverage")
LOSSES = ("rmse", "mae", "baseline_rmse", "baseline_mae", "log_loss", "brier_score")


def intervals_of(
    metrics: Mapping[str, float], summary: Any, rows: RowScores, measure: Callable[[RowScores], dict[str, float]]
) -> dict[str, list[float]]:
    """`metrics` and `summary` are those of all the test rows, and `rows` are all of them or a sample."""
    if len(rows) < 2:
        return {}
    found, shrinking = dict[str, list[float]](), np.sqrt(len(rows) / summary.rows)
    independent = len(np.unique(rows.groups)) == len(rows)
    for name, estimate in estimates(rows, parts_of(rows), measure).items():
        value, margin = metrics.get(name, np.nan), estimate.margin * shrinking
        if name in SHARES:
            trials, counted = _trials(name, summary)
            found[name] = wilson(value, trials if counted and independent else _worth(value, margin, trials, counted))
        elif name in LOSSES:
            found[name] = _of_a_loss(value, margin)
        elif name == "bias":
            found[name] = [value - margin, value + margin]
        elif name == "r2":
            found[name] = [1 - end for end in reversed(_of_a_loss(1 - value, margin))]
    if "margin_median" in metrics:
        found |= _of_margins(summary, summary.rows * rows.independence())
    return {name: ends for name, ends in found.items() if np.isfinite(ends).all()}


def wilson(share: float, trials: float) -> list[float]:
    if not trials:
        return [0.0, 1.0]
    pull = Z**2 / trials
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return [
        float(np.clip((centre - half) / (1 + pull), 0, share)),
        float(np.clip((centre + half) / (1 + pull), share, 1)),
    ]


def _trials(name: str, summary: ClassSummary) -> tuple[int, bool]:
    """About how many rows a share rests on, and whether it is a plain count among exactly those."""
    if name in ("accuracy", "baseline_accuracy", "outlier_share", "interval_coverage"):
        return summary.rows, True
    if len(summary.actual) == 2 and name in ("recall", "precision"):
        return int((summary.actual if name == "recall" else summary.predicted)[summary.positive]), True
    present = summary.actual[summary.actual > 0]
    return int(len(present) ** 2 / np.sum(1 / present)) if len(present) else 0, False


def _worth(share: float, margin: float, trials: int, counted: bool) -> float:
    """The independent trials that would give this margin. A flawless score has no spread to tell them by."""
    if not (0 < share < 1 and margin > 1e-12):
        return trials
    worth = share * (1 - share) * (Z / margin) ** 2
    return min(worth, trials) if counted else worth


def _of_a_loss(value: float, margin: float) -> list[float]:
    factor = np.exp(min(margin / value, 50)) if value > 0 else 1.0
    return [float(value / factor), float(value * factor)]


def _binomial_interval(trials: int, share: float) -> Array:
    """The 2.5% and 97.5% quantiles, as `scipy.stats.binom.ppf` gives them. That module takes 0.3 s to import."""
    counts = range(trials + 1)
    return np.array([bisect_left(counts, level, key=lambda k: bdtr(k, trials, share)) for level in (0.025, 0.975)])


def _of_margins(summary: ClassSummary, rows: float) -> dict[str, list[float]]:
    """A quantile lies between two order statistics. The least margin estimates nothing."""
    count, leads = max(1, round(rows)), summary.leads
    shares: dict[str, Array] = {
        name: _binomial_interval(count, share) / count for name, share in MARGIN_SHARES.items() if share
    }
    return {name: leads.quantiles([low, min(1.0, high + 1 / count)]).tolist() for name, (low, high) in shares.items()}
