"""Successive halving: every candidate on a small sample, and the best of them on ever larger ones."""

import logging
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.config.schema import Config
from pipeline.errors import DataError, NotConvergedError
from pipeline.evaluate.trials import FoldScores, Trial, Trials
from pipeline.training.learners import learner_of
from pipeline.training.search.candidate import PROBLEMS, Candidate, scorer
from pipeline.training.search.folds import splitter_for
from pipeline.training.search.grid import with_params
from pipeline.training.search.sample import Sample
from svm_core.monitor import Event, Monitor, paced
from svm_core.threads import single_threaded_blas

FIRST_ROWS = 4000
GROWTH = 4  # of the sample from one rung to the next; the field shrinks by as much
LEAST_FIELD = 3
# A small sample favours smooth models, so no candidate is dropped from a rung that would fit this many rows in all.
FREE_ROWS = 800_000
TRIALS = "trials"  # their name in a checkpoint
log = logging.getLogger(__name__)


def rung_sizes(rows: int) -> list[int]:
    sizes = [rows]
    while sizes[0] / GROWTH >= FIRST_ROWS / 2:
        sizes.insert(0, sizes[0] // GROWTH)
    return sizes


def halve(engine: Engine, config: Config, sample: Sample, trials: Trials, monitor: Monitor) -> Trial:
    """Fills in the results that the trials lack, and returns the best. Of equals, the earlier in the grid wins."""
    sizes, field, done = rung_sizes(len(sample)), trials.all, []
    for rung, rows in enumerate(sizes):
        part = sample.head(rows)
        splitter = splitter_for(part, config.tune.folds, config.seed)
        for wave in paced([trial for trial in field if len(trial.results) == rung], engine.width, most=8, first=2):
            _cross_validate(engine, config, part, splitter, wave)
            monitor.offer(TRIALS, trials.state().copy)
            monitor.report(Event("candidate", sum(len(trial.results) > rung for trial in field), total=len(field)))
        if not (ranked := _ranked(field, rung, learner_of(config.model).task.directions[str(config.tune.metric)])):
            break
        affordable = FREE_ROWS // (splitter.get_n_splits() * rows * GROWTH)
        done, field = ranked, ranked[: max(LEAST_FIELD, -(-len(field) // GROWTH), affordable)]
        monitor.report(Event("rung", rung + 1, {"best": ranked[0].results[rung].mean}, len(sizes)))
    failed = [trial for trial in trials.all if trial.problem]
    for trial in failed:
        log.warning("the candidate %s failed: %s", trial.name, trial.problem)
    if best := next((trial for trial in done if not trial.problem), None):
        return best
    kind = NotConvergedError if any(trial.problem in PROBLEMS[1:3] for trial in failed) else DataError
    raise kind(f"no candidate in tune.grid could be fitted: {failed[0].problem}")


def _ranked(field: list[Trial], rung: int, direction: int) -> list[Trial]:
    fitted = [trial for trial in field if not trial.results[rung].problem]
    return sorted(fitted, key=lambda trial: (trial.results[rung].degenerate, -direction * trial.results[rung].mean))


def _cross_validate(engine: Engine, config: Config, sample: Sample, splitter: Any, trials: Sequence[Trial]) -> None:
    from dask_ml.model_selection import GridSearchCV  # it takes seconds to import

    grid = GridSearchCV(
        Candidate(metric=config.tune.metric, seconds=config.tune.candidate_seconds / config.tune.folds),
        {"recipe": [with_params(config.recipe, trial.params) for trial in trials]},
        scoring={name: partial(scorer, name) for name in ("score", "problem", "degenerate")},
        cv=splitter,
        refit=False,
        iid=False,
        return_train_score=False,
        scheduler=engine.scheduler,
    )
    with warnings.catch_warnings(), single_threaded_blas():
        warnings.filterwarnings("ignore", "The least populated class|Sending large graph|invalid value encountered")
        found = grid.fit(sample, sample.codes).cv_results_
    for at, trial in enumerate(trials):
        problem = int(max(found[f"split{fold}_test_problem"][at] for fold in range(splitter.get_n_splits())))
        scores = np.array([found[f"split{fold}_test_score"][at] for fold in range(splitter.get_n_splits())])
        reason = PROBLEMS[problem or (-1 if np.isnan(scores).any() else 0)]
        seconds, degenerate = found["mean_fit_time"][at], bool(found["mean_test_degenerate"][at] > 0.5)
        trial.results.append(FoldScores(len(sample), scores.mean(), scores.std(), seconds, reason, degenerate))
