"""Pictures of a regression."""

from pathlib import Path

import numpy as np

from pipeline.evaluate.value_summary import ValueSummary
from pipeline.report.background import in_background
from pipeline.report.drawing import caption, picture
from svm_core.stored.regression_model import RegressionModel


@in_background
def plot_predicted(summary: ValueSummary, model: RegressionModel, rows_name: str, path: Path) -> None:
    (truth, predicted), metrics = summary.points.T, summary.metrics()
    with picture(path, 5.6, 5.4) as figure:
        axes = figure.subplots()
        axes.scatter(truth, predicted, s=9, alpha=_opacity(summary), linewidths=0)
        ends = [summary.points.min(), summary.points.max()]
        axes.plot(ends, ends, color="black", linewidth=1, label="perfect")
        fit = f"R² {metrics['r2']:.3f}, " if "r2" in metrics else ""
        title = f"Predicted against true on {_shown(summary, rows_name)}\n{fit}RMSE {metrics['rmse']:,.5g}"
        axes.set(xlabel=f"true {caption(model.label, 40)}", ylabel="predicted", title=title)
        axes.legend(loc="upper left")


@in_background
def plot_residuals(summary: ValueSummary, model: RegressionModel, rows_name: str, path: Path) -> None:
    (truth, predicted), tube = summary.points.T, model.epsilon * model.scale
    residuals = truth - predicted
    with picture(path, 8, 4.4) as figure:
        figure.suptitle(f"Residuals on {_shown(summary, rows_name)}")
        cloud, bars = figure.subplots(1, 2, sharey=True, width_ratios=[4, 1])
        cloud.scatter(predicted, residuals, s=9, alpha=_opacity(summary), linewidths=0)
        bars.hist(residuals, 60, orientation="horizontal")
        inside = f"the tube, ±{tube:,.5g}, holds {np.mean(np.abs(residuals) <= tube):.0%}"
        for axes in (cloud, bars):
            if not model.logarithm:  # whose tube has no one width
                axes.axhspan(-tube, tube, color="tab:orange", alpha=0.3, linewidth=0, label=inside)
            axes.axhline(0, color="black", linewidth=0.8, label="perfect" if model.logarithm else None)
        cloud.set(xlabel=f"predicted {caption(model.label, 40)}", ylabel="true less predicted")
        cloud.legend(loc="upper right")
        bars.set_xlabel("rows")


def _shown(summary: ValueSummary, rows_name: str) -> str:
    part = f"{len(summary.points):,} of " if len(summary.points) < summary.rows else ""
    return f"{part}{summary.rows:,} {rows_name} rows"


def _opacity(summary: ValueSummary) -> float:
    return float(np.clip(20 / np.sqrt(len(summary.points)), 0.35, 1))
