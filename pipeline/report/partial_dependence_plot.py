"""The partial dependence plot: how the score goes with each important column."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pipeline.report.background import in_background
from pipeline.report.drawing import caption, colours, picture
from svm_core.stored.class_model import OutlierModel
from svm_core.stored.model import Model

if TYPE_CHECKING:
    from pipeline.evaluate.partial_dependence import PartialDependence

ACROSS = 4
# In inches. The layout is fixed, since to fit it to the text would double the time of drawing.
WIDTH, HEIGHT, GAP, LEFT, TOP, LEAST_WIDTH = 2.5, 1.8, 0.3, 1.0, 0.75, 7.5
UNDER_NUMBERS, UNDER_CATEGORIES, TITLE = 0.4, 1.0, 0.3


class _Subject(NamedTuple):
    label: Any
    finds_outliers: bool


def plot_partial_dependence(dependence: "PartialDependence", model: Model, path: Path) -> None:
    from pipeline.columns.kinds import KINDS  # not at the top: the drawing process imports this file too

    rows = f"{dependence.rows} row{'s' * (dependence.rows != 1)}"
    title = f"What each column does: the mean over {rows}, all given one value"
    # As plain values, or the drawing process would import pandas and numba to read them.
    columns = [
        SimpleNamespace(**each._asdict(), is_curve=KINDS[each.kind].is_scalar or each.part == "hour")
        for each in dependence.columns
    ]
    _plot(columns, dependence.classes, title, _Subject(model.label, isinstance(model, OutlierModel)), path)


@in_background
def _plot(columns: list[Any], classes: Sequence[Any], title: str, subject: _Subject, path: Path) -> None:
    many = len(classes) > 1
    down = -(-len(columns) // ACROSS)
    across = -(-len(columns) // down)
    under = UNDER_NUMBERS if all(each.is_curve for each in columns) else UNDER_CATEGORIES
    top, step = TOP + 0.5 * many, TITLE + HEIGHT + under
    width, height = max(LEFT + across * (WIDTH + GAP), LEAST_WIDTH), top + down * step
    pitch, scores = (width - LEFT) / across, np.hstack([each.scores for each in columns])
    margin = 0.08 * np.ptp(scores) or 1
    with picture(path, width, height) as figure:
        figure.set_layout_engine(None)
        for at, column in enumerate(columns):
            row, place = divmod(at, across)
            left, bottom = LEFT + place * pitch, height - top - (row + 1) * step + under
            axes = figure.add_axes((left / width, bottom / height, (pitch - GAP) / width, HEIGHT / height))
            axes.set_ylim(scores.min() - margin, scores.max() + margin)
            axes.locator_params("y", nbins=4, steps=None)
            axes.yaxis.set_major_formatter("{x:,.6g}")
            axes.yaxis.set_visible(place == 0)
            _draw(axes, column, classes if many and at == 0 else ())
            if classes:
                axes.axhline(0, color="grey", linewidth=0.6)
        figure.suptitle(f"{title}\n{_meaning(classes, subject)}", y=1 - 0.12 / height)
        if many:
            figure.legend(loc="upper center", bbox_to_anchor=(0.5, 1 - (TOP - 0.15) / height), ncols=3, frameon=False)


def _draw(axes: Any, column: Any, in_legend: Sequence[Any]) -> None:
    """A null has no place on a curve, so its score is a dashed level."""
    curve, values, scores = column.is_curve, column.values, column.scores
    title = f"{caption(column.column, 19)}: {column.part}" if column.part else caption(column.column, 28)
    axes.set_title(title, fontsize=10, y=1)  # a given place spares the search for one
    axes.tick_params(labelsize=8)
    if curve and values[-1] is None:
        for level, colour in zip(scores[:, -1], colours(len(scores)), strict=True):
            axes.axhline(level, color=colour, linestyle="--", linewidth=1)
        place = axes.get_yaxis_transform()
        axes.text(0.98, scores[:, -1].max(), "(null)", transform=place, ha="right", va="bottom", fontsize=8)
        values, scores = values[:-1], scores[:, :-1]
    places, style = (values, ".-") if curve else (range(len(values)), "o")
    if curve:
        axes.locator_params("x", nbins=4, integer=bool(column.part), steps=None)
    else:
        names = ["(null)" if value is None else caption(value, 18) for value in values]
        axes.set_xticks(places, names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_xlim(-0.5, len(names) - 0.5)
    for at, colour in enumerate(colours(len(scores))):
        axes.plot(places, scores[at], style, color=colour, label=caption(in_legend[at]) if in_legend else None)


def _meaning(classes: Sequence[Any], subject: _Subject) -> str:
    if subject.finds_outliers:
        return "a higher score speaks for an outlier"
    if not classes:
        return f"predicted {caption(subject.label, 40)}"
    if len(classes) > 1:
        return "a class's lead over its closest rival: higher speaks for it"
    return f"a higher score speaks for {caption(subject.label)} = {caption(classes[0])}"
