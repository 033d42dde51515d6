"""What every search starts from: a sample, a bench of its folds and a yardstick. And what it ends with."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pipeline.config.schema import ModelSection, Recipe
from pipeline.errors import DataError
from pipeline.prepare.gauges import Gauges
from pipeline.prepare.targets import Classes, Values
from pipeline.training.automatic import defaults
from pipeline.training.automatic.bench import QUICK, THOROUGH, Bench, Budget, Params, Score, Yardstick, folds_of
from pipeline.training.preparing import Prepared
from pipeline.training.search.sample import Sample, draw_sample
from svm_core.monitor import Monitor

LEAST_ROWS, LEAST_CLASS_ROWS = 60, 10  # to search on
SAMPLE_BYTES_PER_ROW = 2000  # a sample of wider rows has fewer
RARE_CLASS_ROWS = 1200  # that a sample takes of the rarer of two classes, if there are so many


class Final(NamedTuple):
    """The best candidates' scores on more rows."""

    rows: int  # that each was fitted on
    favourite: Score  # the best on fewer
    winner: Score
    tried: list[Score]


@dataclass(frozen=True)
class Choice:
    prepared: Prepared  # with its rulers and its target's logarithm
    params: Params
    metric: str = ""
    winner: Score | None = None  # None if nothing was searched
    plain: Score | None = None
    tried: list[Score] = field(default_factory=list)
    rows: tuple[int, int] = (0, 0)  # that a candidate was fitted on, and judged by
    key: str = ""  # of its child runs
    final: Final | None = None


def with_sample(prepared: Prepared, budget: Budget, bytes_per_row: int) -> tuple[Prepared, Sample]:
    """Both with the target's logarithm, which the sample settles."""
    sample = sample_for(prepared, budget, bytes_per_row)
    if not isinstance(sample.target, Values):
        return prepared, sample
    target = sample.target.with_logarithm(sample.truth, prepared.rows.statistics.labels)
    return prepared.with_target(target), replace(sample, target=target)


def sample_for(prepared: Prepared, budget: Budget, bytes_per_row: int = SAMPLE_BYTES_PER_ROW) -> Sample:
    config, rows = prepared.order.config, budget.sample_rows
    rows = config.tune.max_rows if budget is THOROUGH else rows
    rows = min(rows, max(1000, int(budget.sample_rows * bytes_per_row / prepared.rows.row_bytes)))
    least = min(RARE_CLASS_ROWS, rows // 10) if len(prepared.target.classes) == 2 else 0
    if prepared.order.tuned and budget is not QUICK and config.tune.metric:  # which may depend on the classes' shares
        least = 0
    return draw_sample(prepared.engine, prepared.rows, rows, config.seed, least)


def bench_for(
    name: str, prepared: Prepared, monitor: Monitor, sample: Sample, budget: Budget, row_bytes: float | None = None
) -> Bench | None:
    """None if the rows, or those of the second class, are too few."""
    config, sizes = prepared.order.config, np.sort(np.bincount(sample.codes))
    if len(sample) < LEAST_ROWS or (isinstance(sample.target, Classes) and sizes[-2] < LEAST_CLASS_ROWS):
        return None
    try:
        most = config.tune.folds if budget is THOROUGH else 5
        folds = folds_of(sample, budget, prepared.rows.row_bytes if row_bytes is None else row_bytes, most, config.seed)
    except DataError:
        return None
    return Bench(name, prepared.engine, monitor, sample, folds) if folds else None


def yardstick_for(prepared: Prepared, bench: Bench, base: Recipe, named: str | None = None) -> Yardstick:
    metric = named or defaults.metric(prepared.target, base)
    return Yardstick(metric, prepared.order.learner.task.directions[metric], bench.judging_rows)


def probe_of(prepared: Prepared, base: Recipe) -> Recipe:
    """The model that the rulers are learnt with."""
    weights = "balanced" if len(prepared.target.classes) == 2 else None
    kind = "svr" if isinstance(prepared.target, Values) else "svm"
    model = ModelSection.model_validate({"type": kind, "kernel": "laplacian", "class_weight": weights})
    preprocess = base.preprocess.model_copy(update={"scale": "learned", "drop": []})
    return Recipe(preprocess=preprocess, model=model, seed=base.seed)


def form_of_the_target(prepared: Prepared, bench: Bench, gauges: Gauges | None, start: Params) -> Params:
    """The logarithm of a skewed target, if it gains more in the typical error than it loses in the squared one."""
    config, target = prepared.order.config, prepared.target
    if not (isinstance(target, Values) and target.skewed and config.preprocess.target == "auto"):
        return {}
    probe = probe_of(prepared, config.recipe)
    forms = [start | {"preprocess.target": form} for form in ("plain", "log")]
    scores = bench.scores("target", probe, forms, [gauges] * len(bench.folds) if gauges else [])
    plain, logged = (each.metrics.get("rmse", np.inf) ** 2 * each.metrics.get("mae", np.inf) for each in scores)
    return {"preprocess.target": "log"} if logged < plain else {}
