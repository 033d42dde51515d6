"""The files that describe a run's model."""

import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.columns.targets import OUTLIER
from pipeline.evaluate.class_summary import ClassSummary
from pipeline.evaluate.partial_dependence import PartialDependence
from pipeline.jsonable import finite
from pipeline.report import outlier_plots, plots, value_plots
from pipeline.report.boundary import has_a_plane, plot_boundary
from pipeline.report.partial_dependence_plot import plot_partial_dependence
from pipeline.report.support_table import write_support_table
from pipeline.tasks.task import FitInputs
from svm_core.problems.certificate import Certificate
from svm_core.solver.outcome import Outcome
from svm_core.stored.class_model import ClassModel, OutlierModel
from svm_core.stored.model import Model
from svm_core.stored.regression_model import RegressionModel
from svm_core.training import Fit

MOST_LISTED_PAIRS = 1000  # in certificate.json


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(finite(content), indent=1, ensure_ascii=False), "utf-8")


def write_training_rows(folder: Path, model: Model, fit: Fit, inputs: FitInputs[Any], rows: int) -> None:
    """The files that name or show training rows."""
    partitions, support = inputs.partitions, fit.solutions.support if fit.solutions else None
    if fit.solutions:
        write_support_table(folder / "support_vectors.parquet", model, fit, inputs)
    if isinstance(model, ClassModel) and has_a_plane(model.preprocessor):
        point_name = "row" if isinstance(model, OutlierModel) else None
        plot_boundary(partitions, rows, model, support, point_name, folder / "plots" / "boundary.png")
    if isinstance(model, OutlierModel) and support:
        outlier_plots.write_unusual_rows(partitions, support.listed, model, folder)


def write_scores(folder: Path, model: Model, summaries: Mapping[str, Any]) -> None:
    """The files that show how it scores. `summaries` has "training", then "test" if there are test rows."""
    name, last = list(summaries.items())[-1]
    if isinstance(model, RegressionModel):
        value_plots.plot_predicted(last, model, name, folder / "plots" / "predicted_vs_true.png")
        value_plots.plot_residuals(last, model, name, folder / "plots" / "residuals.png")
    elif isinstance(model, OutlierModel):
        outlier_plots.plot_scores(summaries, model, folder / "plots" / "scores.png")
        if name == "test" and last.confusion[OUTLIER].any():
            _write_class_scores(folder, replace(model, classes=("outlier", "inlier")), name, last)
    elif isinstance(model, ClassModel):
        plots.plot_margins(summaries, model, folder / "plots" / "margins.png")
        _write_class_scores(folder, model, name, last)


def _write_class_scores(folder: Path, model: ClassModel, name: str, summary: ClassSummary) -> None:
    """`name` says which rows these are."""
    table = {"rows": name, "classes": model.classes, "true_by_predicted": summary.confusion[:-1].tolist()}
    write_json(folder / "confusion_matrix.json", table | {"unknown_label_by_predicted": summary.confusion[-1].tolist()})
    plots.plot_confusion(summary, model.classes, name, folder / "plots" / "confusion_matrix.png")
    plots.plot_curves(summary, model.classes, name, folder / "plots")
    if model.classifier.has_probabilities:
        plots.plot_reliability(summary, model.classes, name, folder / "plots" / "reliability.png")


def write_importance(folder: Path, columns: list[dict[str, Any]]) -> None:
    write_json(folder / "importance.json", columns)
    plots.plot_importance(columns, folder / "plots" / "importance.png")


def write_partial_dependence(folder: Path, model: Model, dependence: PartialDependence) -> None:
    columns = [each._asdict() | {"scores": each.scores.tolist()} for each in dependence.columns]
    write_json(folder / "effects.json", dependence._asdict() | {"columns": columns})
    if columns:
        plot_partial_dependence(dependence, model, folder / "plots" / "effects.png")


def write_certificate(folder: Path, fit: Fit, classes: tuple[Any, ...]) -> None:
    settings = fit.svm
    if settings is None or fit.solutions is None:
        return
    proof, definite = fit.solutions.certificate, settings.kernel.definite
    converged = fit.metrics["kkt_gap"] <= settings.tol and not fit.outcome
    verdict: dict[str, Any] = {"converged": converged, "global_optimum": converged and definite, "tol": settings.tol}
    verdict |= {} if converged else {"failure": fit.failure(settings.tol)}
    sides = (
        ({"classes": pair} for pair in combinations(classes, 2))
        if fit.pairwise
        else ({"class": each} for each in classes)
    )
    listed = [
        side
        | {"rows": int(proof.rows[at]), "outcome": Outcome(int(proof.outcome[at])).name.lower()}
        | proof.take([at]).summary(settings.problem, definite)
        for at, side in enumerate(sides if len(proof.rows) <= MOST_LISTED_PAIRS else ())
    ]
    name = "pairs" if fit.pairwise else "classes"
    write_json(folder / "certificate.json", verdict | fit.metrics | ({name: listed} if listed else {}))
    if len(classes) > 2:
        labels, (first, second) = pa.array(classes), np.triu_indices(len(classes), 1)
        whose = {"first": labels.take(first), "second": labels.take(second)} if fit.pairwise else {"class": labels}
        _write_proofs(folder / f"{name}.parquet", proof, whose)


def _write_proofs(path: Path, proof: Certificate, whose: dict[str, Any]) -> None:
    """`whose` has the columns that name each output."""
    names = pa.array([each.name.lower() for each in Outcome])
    columns = whose | {
        "outcome": names.take(proof.outcome.astype(int)),
        "kkt_gap": proof.kkt_gap,
        "margin": proof.margin,
    }
    columns |= {"dual_objective": proof.dual, "primal_objective": proof.primal, "duality_gap": proof.duality_gap}
    counts = {"rows": proof.rows, "n_free_support": proof.free, "n_bounded_support": proof.bounded}
    counts |= {"n_misclassified": proof.misclassified}
    pq.write_table(pa.table(columns | {name: values.astype(int) for name, values in counts.items()}), path)
