"""`certificate.json` where the proof is two bounds: with `model.max_vectors`, and for a binned model."""

from itertools import combinations
from pathlib import Path
from typing import Any

from pipeline.report.files import MOST_LISTED_PAIRS, write_json
from svm_core.binned.fitting import BinnedFit
from svm_core.budget.fitting import BudgetFit, summary
from svm_core.solver.outcome import Outcome


def write_bounds(folder: Path, fit: BudgetFit, classes: tuple[Any, ...], tol: float) -> None:
    content: dict[str, Any] = {"converged": False, "global_optimum": False, "best_on_its_vectors": not fit.outcome}
    content |= {"tol": tol} | ({"failure": fit.failure(tol)} if fit.outcome else {}) | fit.metrics
    if len(classes) > 1 and len(fit.solved.output) <= MOST_LISTED_PAIRS:
        content["pairs"] = [
            {"classes": pair, "best_on_its_vectors": bool(fit.solved.outcome[at] == Outcome.CONVERGED)}
            | summary(fit.solved.take([at]), has_margin=True)
            for at, pair in enumerate(combinations(classes, 2))
        ]
    write_json(folder / "certificate.json", content)


def write_binned_bounds(folder: Path, fit: BinnedFit, classes: tuple[Any, ...], tol: float) -> None:
    """The optimum is that for the kernel of the model's own grids, with the intercept fixed."""
    content: dict[str, Any] = {"converged": fit.converged, "global_optimum": fit.converged, "kernel": "binned"}
    content |= {"intercept": "fixed", "tol": tol} | ({"failure": fit.failure(tol)} if fit.outcome else {})
    content |= fit.metrics
    if 2 < len(classes) <= MOST_LISTED_PAIRS:
        proof = fit.certificate
        content["classes"] = [
            {"class": label, "primal_objective": primal, "dual_objective": dual, "duality_gap": gap}
            for label, primal, dual, gap in zip(classes, proof.primal, proof.dual, proof.gap, strict=True)
        ]
    write_json(folder / "certificate.json", content)
