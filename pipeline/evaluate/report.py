"""The files that describe a run's model."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.evaluate import plots
from pipeline.evaluate.class_summary import ClassSummary
from pipeline.jsonable import finite
from svm_core.methods.settings import SvmSettings
from svm_core.solver.outcome import Outcome
from svm_core.stored.model import Model
from svm_core.training import Fit


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(finite(content), indent=1, ensure_ascii=False), "utf-8")


def write_scores(folder: Path, model: Model, summaries: Mapping[str, ClassSummary]) -> None:
    """`summaries` has "training", then "test" if there are test rows."""
    name, summary = list(summaries.items())[-1]
    table = {"rows": name, "classes": model.classes, "true_by_predicted": summary.confusion[:-1].tolist()}
    write_json(folder / "confusion_matrix.json", table | {"unknown_label_by_predicted": summary.confusion[-1].tolist()})
    plots.plot_margins(summaries, model, folder / "plots" / "margins.png")
    plots.plot_confusion(summary, model.classes, name, folder / "plots" / "confusion_matrix.png")
    plots.plot_curves(summary, model.classes, name, folder / "plots")
    if model.classifier.has_probabilities:
        plots.plot_reliability(summary, model.classes, name, folder / "plots" / "reliability.png")


def write_importance(folder: Path, columns: list[dict[str, Any]]) -> None:
    write_json(folder / "importance.json", columns)
    plots.plot_importance(columns, folder / "plots" / "importance.png")


def write_certificate(folder: Path, model: Model, fit: Fit, settings: SvmSettings) -> None:
    assert fit.solutions is not None
    proof, definite = fit.solutions.certificate, settings.kernel.definite
    pairs = [
        {
            "classes": [model.classes[code] for code in pair],
            "rows": int(proof.rows[at]),
            "outcome": Outcome(int(proof.outcome[at])).name.lower(),
        }
        | proof.take([at]).summary(settings.problem, definite)
        for at, pair in enumerate(model.classifier.pairs)
    ]
    converged = fit.metrics["kkt_gap"] <= settings.tol and not fit.outcome
    verdict = {"converged": converged, "global_optimum": converged and definite, "tol": settings.tol}
    write_json(folder / "certificate.json", verdict | fit.metrics | {"pairs": pairs})
