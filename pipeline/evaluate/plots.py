"""Pictures of how a fit converged and how its model scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from pipeline.evaluate.drawing import caption, colours, log_scale, picture
from pipeline.evaluate.metrics import Curve
from pipeline.evaluate.tally import Tally
from svm_core.monitor import Event

MOST_CLASSES_DRAWN = 40
_STEPS = {"round": "feedback round", "newton": "Newton step", "epoch": "epoch", "pair": "class pair, as finished"}
_SERIES = {
    "gap": "KKT gap",
    "objective": "objective",
    "n_support": "support vectors",
    "mistakes": "mistakes",
    "cost": "cost",
    "margin": "least signed distance",
}


def plot_convergence(events: Sequence[Event], tol: float, path: Path) -> None:
    main = [event for event in events if not event.scope and event.stage in _STEPS]
    if not main:
        return
    stage, names = main[0].stage, [name for name in _SERIES if name in main[0].values]
    with picture(path, max(3.7 * len(names), 5), 3.5) as figure:
        figure.suptitle("Convergence")
        for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            steps, values = np.array([(event.step, event.values[name]) for event in main]).T
            axes.plot(
                steps, np.maximum(values, tol / 100) if name == "gap" else values, "." if stage == "pair" else ".-"
            )
            axes.set(xlabel=_STEPS[stage], ylabel=_SERIES[name])
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            axes.ticklabel_format(axis="y", useOffset=False)
            if name == "gap":
                axes.axhline(tol, color="0.3", linestyle="--", label=f"tol = {tol:g}")
                axes.legend()
                log_scale(axes)


def plot_margins(tallies: Mapping[str, Tally], classes: Sequence[Any], is_svm: bool, path: Path) -> None:
    """A few classes share one histogram. Many get a strip each, shaded by the share of the class's rows."""
    shown, few = _commonest(next(iter(tallies.values()))), len(classes) <= 5
    limits = [each.quantiles([0.002, 0.99]) for tally in tallies.values() for each in tally.margins if len(each.values)]
    low, high = min(np.min(limits), -0.2), max(np.max(limits), 1.2 if is_svm else 0.2)
    edges = np.linspace(low, high, 61)
    with picture(path, 5.5 * len(tallies) + 0.8, 4 if few else 1.8 + 0.2 * len(shown)) as figure:
        figure.suptitle(
            "Margins by true class, with the tails in the end bins. Left of the solid line is an error"
            + "; the dashed line is the margin" * is_svm,
            fontsize=10,
        )
        for axes, (name, tally) in zip(
            figure.subplots(1, len(tallies), squeeze=False)[0], tallies.items(), strict=True
        ):
            sketches = [tally.margins[code] for code in shown]
            counts = np.array(
                [np.histogram(np.clip(s.values, low, high), edges, weights=s.counts[:, 0])[0] for s in sketches]
            )
            if few:
                for code, row, colour in zip(shown, counts, colours(len(shown)), strict=True):
                    axes.stairs(row, edges, fill=True, alpha=0.45, color=colour, label=caption(classes[code]))
                axes.set_ylabel("rows")
                axes.legend(title="class")
            else:
                shares = np.ma.masked_equal(counts, 0) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
                mesh = axes.pcolormesh(edges, np.arange(len(shown) + 1) - 0.5, shares, cmap="viridis_r", vmin=0)
                axes.set_yticks(range(len(shown)), [caption(classes[code]) for code in shown])
                axes.set(ylabel="true class", ylim=(len(shown) - 0.5, -0.5))
                figure.colorbar(mesh, label="share of the class's rows")
            axes.axvline(0, color="black")
            if is_svm:
                axes.axvline(1, color="black", linestyle="--")
            axes.set(
                title=f"{name}: {tally.rows:,} rows",
                xlabel="y g(x)" + ", against the closest rival" * (len(classes) > 2),
            )


def plot_confusion(tally: Tally, classes: Sequence[Any], rows_name: str, path: Path) -> None:
    shown = _commonest(tally)
    counts, names = tally.confusion[np.ix_(shown, shown)], [caption(classes[code]) for code in shown]
    shares, side = (
        counts / np.maximum(tally.confusion[shown].sum(axis=1, keepdims=True), 1),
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


def plot_curves(tally: Tally, classes: Sequence[Any], rows_name: str, folder: Path) -> None:
    ranked = {1: tally.rankings[0]} if len(classes) == 2 else {code: tally.rankings[code] for code in _commonest(tally)}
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
            axes.set(xlabel=x, ylabel=y, ylim=(0, 1.02), title=f"{title} on {rows_name} rows")
            figure.legend(
                loc="outside right upper",
                ncols=columns,
                fontsize=9,
                title="class: " + ("AUC" if name == "roc" else "average precision"),
            )


def plot_reliability(tally: Tally, classes: Sequence[Any], rows_name: str, path: Path) -> None:
    rows, claimed, hits = tally.reliability[tally.reliability[:, 0] > 0].T
    with picture(path, 5.2, 5.6) as figure:
        curve, bars = figure.subplots(2, sharex=True, height_ratios=[3, 1])
        curve.plot([0, 1], [0, 1], "--", color="0.5", label="perfect")
        curve.plot(claimed / rows, hits / rows, "o-", label="model")
        curve.set(ylabel="observed share", title=f"Reliability on {rows_name} rows")
        curve.legend()
        bars.stairs(tally.reliability[:, 0], np.linspace(0, 1, len(tally.reliability) + 1), fill=True)
        bars.set(
            ylabel="rows",
            xlabel="probability of " + (caption(classes[1]) if len(classes) == 2 else "the predicted class"),
        )


def _commonest(tally: Tally) -> list[int]:
    return sorted(np.argsort(-tally.confusion[:-1].sum(axis=1), kind="stable")[:MOST_CLASSES_DRAWN].tolist())
