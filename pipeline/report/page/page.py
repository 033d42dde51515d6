"""The report, filled in from a job's result, its model's history and the files of its run."""

import base64
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from pipeline.report.figures import SCORES, figure, headline, minute, title_of
from pipeline.report.page.classes import confusions, weakest_classes
from pipeline.report.page.doubtful import doubtful_rows
from pipeline.report.page.trend import trend_of
from pipeline.report.status import outcome_of
from pipeline.results import VersionEntry
from svm_core.stored.intervals import TESTED_COVERAGE

TEMPLATE = "report.html"
MOST_COLUMNS = 12
# Those of a certificate that a reader can use, with what each means.
_PROOF = {
    "kkt_gap": "KKT gap over all training rows",
    "budget_gap": "Gap to the best model on its vectors",
    "tol": "The gap's limit, model.tol",
    "dual_objective": "Dual objective: the optimum is no lower",
    "primal_objective": "Primal objective: the optimum is no higher",
    "duality_gap": "Duality gap",
    "margin": "Margin",
    "n_support": "Vectors",
    "n_grids": "Grids",
    "n_cells": "Cells",
}


def page(
    name: str, result: Mapping[str, Any], versions: Sequence[VersionEntry], champion: int | None, folder: Path
) -> str:
    """`result` may be a failed job's. `versions` are the newest first. Any file of `folder` may be missing."""
    metrics, matrix = result["metrics"], _json(folder / "confusion_matrix.json")
    key, certificate = (
        headline(metrics),
        _json(folder / ("refit" if "refit_rows" in metrics else "") / "certificate.json"),
    )
    importance = [each for each in _json(folder / "importance.json") or () if each["importance"]][:MOST_COLUMNS]
    return _template().render(
        name=name,
        result=dict.fromkeys(
            ("model_version", "promoted", "positive", "approximation", "choice_reason", "skipped_days")
        )
        | {**result},
        champion=champion,
        failed=False,
        scores=_scores(result),
        coverage=_coverage(result),
        tested_coverage=TESTED_COVERAGE,
        key=key,
        versions=[{**each, "outcome": outcome_of(each, champion)} for each in versions],
        trend=trend_of(versions, key, champion),
        weakest=weakest_classes(matrix) if matrix else [],
        confusions=confusions(matrix) if matrix else [],
        importance=importance,
        doubtful=doubtful_rows(folder),
        certificate=certificate,
        proof={words: certificate[key] for key, words in _PROOF.items() if (certificate or {}).get(key) is not None},
        pictures={stem: _picture(folder / "plots" / f"{stem}.png") for stem in ("effects", "predicted_vs_true")},
    )


def failure_page(name: str, failure: Mapping[str, Any], champion: int | None) -> str:
    """The report of a run that failed. `failure` has its `run_id`, `error`, `exit_code` and `model_version`."""
    return _template().render(name=name, result=failure, champion=champion, failed=True)


@cache
def _template() -> Template:
    loader = PackageLoader("pipeline.report.page", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"figure": figure, "title_of": title_of, "minute": minute, "number": _number}
    return environment.get_template(TEMPLATE)


def _scores(result: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For each test metric: its value, a constant's, and the champion's on the same rows."""
    metrics, intervals = result["metrics"], result.get("intervals", {})
    against = (result.get("comparison") or {}).get("metrics", {})
    constant = {name: metrics.get(f"test_baseline_{name}") for name in ("accuracy", "rmse")} | {"roc_auc": 0.5, "r2": 0}
    constant["balanced_accuracy"] = 1 / metrics.get("n_classes", 2)
    return [
        {
            "name": name,
            "own": figure(metrics[f"test_{name}"], intervals.get(f"test_{name}")),
            "constant": constant.get(name),
            "against": against.get(name),
        }
        for name in SCORES
        if metrics.get(f"test_{name}") is not None
    ]


def _coverage(result: Mapping[str, Any]) -> str | None:
    share = result["metrics"].get(key := "test_interval_coverage")
    return None if share is None else figure(share, result.get("intervals", {}).get(key))


def _number(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.7g}" if abs(value) > 100 else f"{value:.4g}"


def _json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8")) if path.exists() else None


def _picture(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode() if path.exists() else ""
