"""The default job on raw tables, beside gradient boosting at its defaults."""

import tempfile
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks import boosting, tables
from benchmarks.measuring import geometric_mean, header, row, run_job
from benchmarks.tables import Table

METRICS = {"roc_auc": "ROC AUC", "accuracy": "accuracy", "r2": "R²"}
LEVEL = 0.002  # a shortfall that still counts as a draw
NO_CHAMPION = 5  # the exit code of a job whose model was tested, and not promoted
TOO_SLOW_FOR_RIVALS = {"mnist"}  # 784 columns and ten classes


class Outcome(NamedTuple):
    table: str
    is_regression: bool
    difference: float  # ours, less the better rival's
    time_ratio: float  # our whole command's CPU time, to that of CatBoost's fit
    log_loss_ratio: float | None  # ours to CatBoost's, for classes


def quality(options: Namespace) -> None:
    _compare_all(
        tables.chosen(options, [name for name in tables.names_in(options.data) if name not in TOO_SLOW_FOR_RIVALS])
    )


def set_aside(options: Namespace) -> None:
    _compare_all(tables.chosen(options, list(tables.SET_ASIDE)))


def _compare_all(chosen: Iterable[Table]) -> None:
    rivals = ("boosting", "its s", "CatBoost", "its s")
    log_losses = ("CatBoost's log loss", "our log loss")
    header("table", "rows", "metric", *rivals, "ours", "our s", "lead", "kernel", "total", *log_losses)
    outcomes: list[Outcome] = []
    for table in chosen:
        with tempfile.TemporaryDirectory() as home:
            outcomes.append(_compare(table, Path(home), warm_up=not outcomes))
    for kind, is_regression in (("classes", False), ("regression", True)):
        if own := [each for each in outcomes if each.is_regression == is_regression]:
            _summarise(kind, own)


def _compare(table: Table, home: Path, warm_up: bool) -> Outcome:
    """`warm_up` first runs the command untimed, so that compiling is not in its time."""
    settings, parts = table.written(home), (table.train, table.test, table.metric)
    if warm_up:
        run_job(home / "warm", "train", *settings, also_accept=NO_CHAMPION)
    job = run_job(home / "default", "train", *settings, also_accept=NO_CHAMPION)
    metrics, trees = job.result["metrics"], boosting.hist_gradient_boosting(*parts)
    catboost = boosting.catboost(*parts)
    ours = metrics[f"test_{table.metric}"]
    lead = ours - max(trees.score, catboost.score)
    total = f"{1 + metrics['test_bias'] / table.test['label'].to_numpy().mean():.0%}" if table.is_regression else ""
    rivals = [text for each in (trees, catboost) for text in _figures(*each[:2])]
    own = (*_figures(ours, job.cpu_seconds), f"{lead:+.4f}")
    row(
        table.name,
        f"{len(table.train):,}",
        METRICS[table.metric],
        *rivals,
        *own,
        job.result["best_params"]["kernel"],
        total,
        *(f"{each:.4f}" if each else "" for each in (catboost.log_loss, metrics.get("test_log_loss"))),
    )
    log_loss_ratio = metrics["test_log_loss"] / catboost.log_loss if catboost.log_loss else None
    return Outcome(table.name, table.is_regression, lead, job.cpu_seconds / catboost.fit_seconds, log_loss_ratio)


def _figures(score: float, seconds: float) -> tuple[str, str]:
    return f"{score:.4f}", f"{seconds:.1f}"


def _summarise(kind: str, outcomes: list[Outcome]) -> None:
    worst, level = min(outcomes, key=lambda each: each.difference), sum(each.difference >= -LEVEL for each in outcomes)
    print(f"\n{kind}: ahead or within {LEVEL} on {level} of {len(outcomes)} tables")
    print(f"mean lead {mean(each.difference for each in outcomes):+.4f}, worst {worst.difference:+.4f} ({worst.table})")
    ratio = geometric_mean([each.time_ratio for each in outcomes])
    print(f"CPU time against CatBoost's, in the geometric mean: {ratio:.2f}")
    if ratios := [each.log_loss_ratio for each in outcomes if each.log_loss_ratio]:
        print(f"log loss no worse than CatBoost's on {sum(each <= 1 for each in ratios)} of {len(ratios)} tables")
        print(f"log loss against CatBoost's, in the geometric mean: {geometric_mean(ratios):.3f}")
