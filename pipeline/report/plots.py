"""Pictures of how a fit converged and how its model scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.evaluate.class_summary import ClassSummary
from pipeline.evaluate.metrics import Curve
from pipeline.report.background import in_background
from pipeline.report.drawing import caption, colours, log_scale, picture
from svm_core.monitor import Event
from svm_core.stored.class_model import ClassModel

MOST_CLASSES_DRAWN = 40
MOST_COLUMNS_DRAWN = 15
_STEPS = {
    "round": "feedback round",
    "budget": "Newton step",
    "newton": "Newton step",
    "epoch": "epoch",
    "pair": "class pair, as finished",
}
_SERIES = {
    "gap": "KKT gap",
    "objective": "objective",
    "n_support": "support vectors",
    "mistakes": "mistakes",
    "cost": "cost",
    "margin": "least signed distance",
}

_GAPS = {"budget": "budget gap", "epoch": "duality gap"}  # of the stages whose gap is not the KKT gap


@in_background
def plot_convergence(events: Sequence[Event], tol: float, path: Path) -> None:
    main = [event for event in events if not event.scope and event.stage in _STEPS]
    if not main:
        return
    if "n_support" not in main[-1].values:  # a fit within a budget may have tried the exact one first
        main = [event for event in main if "n_support" not in event.values]
    stage, names = main[0].stage, [name for name in _SERIES if name in main[0].values]
    with picture(path, max(3.7 * len(names), 5), 3.5) as figure:
        figure.suptitle("Convergence")
        for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            steps, values = np.array([(event.step, event.values[name]) for event in main]).T
            axes.plot(
                steps, np.maximum(values, tol / 100) if name == "gap" else values, "." if stage == "pair" else ".-"
            )
            axes.set(xlabel=_STEPS[stage], ylabel=_GAPS.get(stage, _SERIES[name]) if name == "gap" else _SERIES[name])
            axes.locator_params("x", nbins=6, integer=True, min_n_ticks=1, steps=None)
            axes.ticklabel_format(axis="y", useOffset=False)
            if name == "gap":
                axes.axhline(tol, color="0.3", linestyle="--", label=f"tol = {tol:g}")
                axes.legend()
                log_scale(axes)


@in_background
def plot_margins(summaries: Mapping[str, ClassSummary], model: ClassModel, path: Path) -> None:
    """Each class is drawn as shares of its own rows, so that a rare one shows. Two classes share the score's axis;
    a few share one histogram; many get a strip each."""
    classes, is_svm, binary = model.classes, model.classifier.pairwise, len(model.classes) == 2
    shown, few = _commonest(next(iter(summaries.values()))), len(classes) <= 5
    signs = [-1 if binary and code != model.classifier.positive else 1 for code in range(len(classes))]
    cut, margins = model.classifier.cut if binary else 0.0, ([-1, 1] if binary else [1]) * is_svm
    limits = [
        sign * each.quantiles([0.005, 0.995])
        for summary in summaries.values()
        for sign, each in zip(signs, summary.margins, strict=True)
        if len(each.values)
    ]
    low, high = min(np.min(limits), *np.add([0, *margins], -0.2)), max(np.max(limits), *np.add([0, *margins], 0.2))
    edges = np.linspace(low, high, 51)
    meaning = (
        f"Right of the solid line is predicted {caption(model.positive)}"
        if binary
        else "Left of the solid line, a rival leads"
    )
    if is_svm:
        meaning += "; dashed is the margin"
    with picture(path, 5.5 * len(summaries) + 1.8, 4 if few else 1.8 + 0.2 * len(shown)) as figure:
        figure.suptitle(f"Margins by true class, with the tails in the end bins\n{meaning}", fontsize=10)
        for axes, (name, summary) in zip(
            figure.subplots(1, len(summaries), squeeze=False)[0], summaries.items(), strict=True
        ):
            values = [np.clip(signs[code] * summary.margins[code].values, low, high) for code in shown]
            counts = np.array(
                [
                    np.histogram(own, edges, weights=summary.margins[code].counts[:, 0])[0]
                    for code, own in zip(shown, values, strict=True)
                ]
            )
            shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            if few:
                for code, row, total, colour in zip(
                    shown, shares, counts.sum(axis=1), colours(len(shown)), strict=True
                ):
                    axes.stairs(
                        row, edges, fill=True, alpha=0.45, color=colour, label=f"{caption(classes[code])} ({total:,})"
                    )
                axes.set_ylabel("share of the class's rows")
                axes.legend(title="class (rows)")
            else:
                mesh = axes.pcolormesh(
                    edges, np.arange(len(shown) + 1) - 0.5, np.ma.masked_equal(shares, 0), cmap="viridis_r", vmin=0
                )
                axes.set_yticks(range(len(shown)), [caption(classes[code]) for code in shown])
                axes.set(ylabel="true class", ylim=(len(shown) - 0.5, -0.5))
                figure.colorbar(mesh, label="share of the class's rows")
            axes.axvline(np.clip(cut, 1.01 * low, 1.01 * high), color="black")
            for margin in margins:
                axes.axvline(margin, color="0.4", linestyle="--", linewidth=1)
            axes.set(
                title=f"{name}: {summary.rows:,} rows",
                xlabel="score" if binary else "y g(x), against the closest rival",
            )


@in_background
def plot_importance(columns: Sequence[Mapping[str, Any]], path: Path) -> None:
    shown = [each for each in columns[:MOST_COLUMNS_DRAWN] if each["importance"] is not None]
    with picture(path, 6.4, 1.3 + 0.26 * len(shown)) as figure:
        axes = figure.subplots()
        axes.barh(range(len(shown)), [each["importance"] for each in shown])
        axes.set_yticks(range(len(shown)), [caption(each["column"], 30) for each in shown])
        part = f" (the first {len(shown)} of {len(columns):,})" if len(shown) < len(columns) else ""
        axes.set(title=f"Which columns matter{part}", ylim=(len(shown) - 0.5, -0.5))
        axes.set_xlabel("mean change of the score when the column is shuffled")


@in_background
def plot_confusion(summary: ClassSummary, classes: Sequence[Any], rows_name: str, path: Path) -> None:
    shown = _commonest(summary)
    counts, names = summary.confusion[np.ix_(shown, shown)], [caption(classes[code]) for code in shown]
    shares, side = (
        counts / np.maximum(summary.confusion[shown].sum(axis=1, keepdims=True), 1),
        max(4.0, 1.5 + 0.3 * len(shown)),
    )
    room = 0.07 * max(map(len, names))
    with picture(path, side + 1.2 + room, side + room) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.8)
        size = 11 if len(shown) <= 6 else 7 if counts.max() < 10_000 else 5
        for (row, column), count in np.ndenumerate(counts):
            if count or len(shown) <= 6:
                colour = "white" if shares[row, column] > 0.6 else "black"
                axes.text(column, row, str(count), ha="center", va="center", size=size, color=colour, in_layout=False)
        slanted: Any = (
            {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if room > 0.25 and len(shown) > 2 else {}
        )
        axes.set_xticks(range(len(shown)), names, **slanted)
        axes.set_yticks(range(len(shown)), names)
        part = f" (the {len(shown)} largest classes)" if len(shown) < len(classes) else ""
        axes.set(xlabel="predicted", ylabel="true", title=f"Confusion on {rows_name} rows{part}")


@in_background
def plot_curves(summary: ClassSummary, classes: Sequence[Any], rows_name: str, folder: Path) -> None:
    ranked = (
        {summary.positive: summary.rankings[0]}
        if len(classes) == 2
        else {code: summary.rankings[code] for code in _commonest(summary)}
    )
    curves = {code: curve for code, ranking in ranked.items() if (curve := Curve.of(ranking))}
    for name, title, x, y in (
        (
            ("roc", "ROC", "false positive rate", "true positive rate"),
            ("precision_recall", "Precision and recall", "recall", "precision"),
        )
        if curves
        else ()
    ):
        columns = -(-len(curves) // 14)
        with picture(folder / f"{name}.png", 5.2 + 1.6 * columns, 4.6) as figure:
            axes = figure.subplots()
            for at, ((code, curve), colour) in enumerate(zip(curves.items(), colours(len(curves)), strict=True)):
                points, area = (curve[:2], curve.area) if name == "roc" else (curve[1:], curve.average_precision)
                style = ("-", "--", ":")[at % 3 if len(curves) > 10 else 0]
                axes.plot(
                    *points, style, color=colour, linewidth=1.3, label=f"{caption(classes[code], 16)}: {area:.3f}"
                )
            if name == "roc":
                axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
            _mark_operating_points(axes, summary, list(curves), name == "roc")
            axes.set(xlabel=x, ylabel=y, ylim=(0, 1.02), title=f"{title} on {rows_name} rows")
            figure.legend(
                loc="outside right upper",
                ncols=columns,
                fontsize=9,
                title="class: " + ("AUC" if name == "roc" else "average precision"),
            )


def _mark_operating_points(axes: Any, summary: ClassSummary, codes: list[int], roc: bool) -> None:
    """Where the model's own predictions lie. A class that it never predicts has no precision, and is drawn at 0."""
    right, actual, predicted = (
        np.diag(summary.confusion)[codes],
        summary.confusion.sum(axis=1)[codes],
        summary.predicted[codes],
    )
    recall, precision = right / actual, right / np.maximum(predicted, 1)
    label = f"the model:\nrecall {recall[0]:.3f}\nprecision {precision[0]:.3f}" if len(codes) == 1 else "the model"
    points = ((predicted - right) / (summary.rows - actual), recall) if roc else (recall, precision)
    axes.scatter(*points, color=colours(len(codes)), edgecolors="black", zorder=3, clip_on=False, label=label)
    if len(codes) == 1 and not roc:
        axes.axhline(actual[0] / summary.rows, color="0.7", linestyle=":", label="by chance")


@in_background
def plot_reliability(summary: ClassSummary, classes: Sequence[Any], rows_name: str, path: Path) -> None:
    rows, claimed, hits = summary.reliability[summary.reliability[:, 0] > 0].T
    with picture(path, 5.2, 5.6) as figure:
        curve, bars = figure.subplots(2, sharex=True, height_ratios=[3, 1])
        curve.plot([0, 1], [0, 1], "--", color="0.5", label="perfect")
        curve.plot(claimed / rows, hits / rows, "o-", label="model")
        curve.set(ylabel="observed share", title=f"Reliability on {rows_name} rows")
        curve.legend()
        bars.stairs(summary.reliability[:, 0], np.linspace(0, 1, len(summary.reliability) + 1), fill=True)
        bars.set(
            ylabel="rows",
            xlabel="probability of "
            + (caption(classes[summary.positive]) if len(classes) == 2 else "the predicted class"),
        )


def _commonest(summary: ClassSummary) -> list[int]:
    return sorted(np.argsort(-summary.confusion[:-1].sum(axis=1), kind="stable")[:MOST_CLASSES_DRAWN].tolist())
