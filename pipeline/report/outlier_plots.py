"""The scores of a one-class model, and the training rows that it finds most unusual."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.columns.outputs import with_ids
from pipeline.columns.targets import INLIER, OUTLIER
from pipeline.evaluate.class_summary import ClassSummary
from pipeline.evaluate.explain import farthest_columns
from pipeline.report.background import in_background
from pipeline.report.drawing import caption, log_scale, picture
from svm_core.methods.solutions import Vectors
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, by_partition
from svm_core.stored.class_model import ClassModel
from svm_core.stored.matrices import Array, Matrix, stack

LISTED, DRAWN, NAMED = 100, 15, 3


@in_background
def plot_scores(summaries: Mapping[str, ClassSummary], model: ClassModel, path: Path) -> None:
    values = np.concatenate([[model.classifier.cut], *(each.rankings[0].values for each in summaries.values())])
    edges = np.histogram_bin_edges(values, 60)
    with picture(path, 5.5 * len(summaries) + 0.8, 4) as figure:
        figure.suptitle("Scores: right of the line is predicted an outlier", fontsize=10)
        panels = figure.subplots(1, len(summaries), squeeze=False)[0]
        for axes, (name, summary) in zip(panels, summaries.items(), strict=True):
            ranking, labelled = summary.rankings[0], summary.confusion[OUTLIER].any()
            for counts, kind in zip(ranking.counts.T, ("other rows", "labelled as outliers"), strict=True):
                if counts.any():
                    axes.hist(ranking.values, edges, weights=counts, alpha=0.6, label=f"{kind} ({counts.sum():,})")
            axes.axvline(model.classifier.cut, color="black")
            flagged = 1 - summary.predicted[INLIER] / summary.rows
            axes.set(title=f"{name}: {summary.rows:,} rows, {flagged:.1%} outliers", xlabel="score", ylabel="rows")
            log_scale(axes)
            if labelled:
                axes.legend()


def write_unusual_rows(partitions: Partitions, vectors: Vectors, model: ClassModel, folder: Path) -> None:
    """Every row outside the frontier is a support vector, and its slack is its score."""
    keys = np.sort(
        vectors.keys[np.argsort(-vectors.slack, kind="stable")[: np.clip(np.sum(vectors.slack > 0), 1, LISTED)]]
    )
    tables, parts = zip(*partitions.map(_rows, each=by_partition(keys)), strict=True)
    table, X = pa.concat_tables(tables), stack(parts)
    scores = model.score(X, partitions.threads)
    columns: dict[str, Any] = {"row_id": table["row_id"], "score": scores.score}
    columns["farthest_columns"] = farthest_columns(model, X, NAMED)
    table = with_ids(pa.table(columns), table.drop_columns("row_id")).sort_by([("score", "descending")])
    pq.write_table(table, folder / "unusual_rows.parquet")
    _plot_rows(
        table.slice(0, DRAWN).to_pylist(), table.column_names[len(columns) :], folder / "plots" / "unusual_rows.png"
    )


def _rows(partition: Partition, positions: Array) -> tuple[Any, Matrix]:
    table = pa.table({"row_id": partition.row_ids[positions]})
    ids = partition.ids.take(positions) if partition.ids is not None else table.select([])
    return with_ids(table, ids), partition.features(positions)


@in_background
def _plot_rows(rows: list[dict[str, Any]], ids: list[str], path: Path) -> None:
    names = [caption(" ".join(str(row[name]) for name in ids) or f"row {row['row_id']}", 30) for row in rows]
    causes = [", ".join(caption(name, 20) for name in row["farthest_columns"][:2]) for row in rows]
    with picture(path, 7, 1.4 + 0.28 * len(rows)) as figure:
        axes = figure.subplots()
        bars = axes.barh(range(len(rows)), [row["score"] for row in rows], color="lightsteelblue")
        axes.bar_label(bars, causes, label_type="center", size=8)
        axes.set_yticks(range(len(rows)), names)
        axes.set(xlabel="score", ylim=(len(rows) - 0.5, -0.5))
        axes.set_title("The most unusual training rows, and their columns farthest from the mean")
