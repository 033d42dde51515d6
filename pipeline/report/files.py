"""The files that describe a run's model."""

import json
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.evaluate.class_summary import ClassSummary
from pipeline.jsonable import finite
from pipeline.report import plots
from svm_core.methods.settings import SolverSettings
from svm_core.problems.certificate import Certificate
from svm_core.solver.outcome import Outcome
from svm_core.stored.class_model import ClassModel
from svm_core.training import Fit

MOST_LISTED_PAIRS = 1000  # in certificate.json


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(finite(content), indent=1, ensure_ascii=False), "utf-8")


def write_class_scores(folder: Path, model: ClassModel, name: str, summary: ClassSummary) -> None:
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


def write_certificate(folder: Path, fit: Fit, settings: SolverSettings, classes: tuple[Any, ...]) -> None:
    assert fit.solutions is not None
    proof, definite = fit.solutions.certificate, settings.kernel.definite
    converged = fit.metrics["kkt_gap"] <= settings.tol and not fit.outcome
    verdict: dict[str, Any] = {"converged": converged, "global_optimum": converged and definite, "tol": settings.tol}
    verdict |= {} if converged else {"failure": fit.failure(settings.tol)}
    pairs = [
        {"classes": pair, "rows": int(proof.rows[at]), "outcome": Outcome(int(proof.outcome[at])).name.lower()}
        | proof.take([at]).summary(settings.problem, definite)
        for at, pair in enumerate(combinations(classes, 2) if len(proof.rows) <= MOST_LISTED_PAIRS else ())
    ]
    write_json(folder / "certificate.json", verdict | fit.metrics | ({"pairs": pairs} if pairs else {}))
    if len(classes) > 2:
        _write_pairs(folder / "pairs.parquet", proof, classes)


def _write_pairs(path: Path, proof: Certificate, classes: tuple[Any, ...]) -> None:
    (first, second), names = np.triu_indices(len(classes), 1), pa.array([each.name.lower() for each in Outcome])
    columns = {"first": pa.array(classes).take(first), "second": pa.array(classes).take(second)}
    columns |= {"outcome": names.take(proof.outcome.astype(int)), "kkt_gap": proof.kkt_gap, "margin": proof.margin}
    columns |= {"dual_objective": proof.dual, "primal_objective": proof.primal, "duality_gap": proof.duality_gap}
    counts = {"rows": proof.rows, "n_free_support": proof.free, "n_bounded_support": proof.bounded}
    counts |= {"n_misclassified": proof.misclassified}
    pq.write_table(pa.table(columns | {name: values.astype(int) for name, values in counts.items()}), path)
