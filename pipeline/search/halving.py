"""Grid search by successive halving: every candidate on a small sample, and the best of them on ever larger ones."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np

from pipeline.config.schema import Tune
from pipeline.errors import DataError, NotConvergedError
from pipeline.learners import learner_of
from pipeline.search.candidate import Candidate
from pipeline.search.context import SearchContext
from pipeline.search.cross_validation import STALLED, TOO_SLOW, CrossValidator, FoldData
from pipeline.search.folds import make_folds
from pipeline.search.grid import beyond_the_edge, grid_candidates
from pipeline.search.result import SearchResult, Validation
from pipeline.search.sample import Sample, draw_sample
from pipeline.search.trials import Trial, by_candidate
from svm_core.monitor import Event, paced
from svm_core.training import resolve_gamma

# These were set by hand with `make bench SUITE=tune`.
FIRST_ROWS = 4000
GROWTH = 4  # of the sample from one rung to the next. The candidates shrink by as much
LEAST_CANDIDATES = 3
# A small sample favours smooth models, so no candidate is dropped from a rung that would fit this many rows in all.
FREE_ROWS = 800_000
# Of a task's memory. It holds the sample, its fold, and that fold encoded, scaled and prepared.
SAMPLE_SHARE, MOST_SAMPLE_BYTES = 0.04, 256 << 20
_FINISHED = "finished grid"  # its name in a checkpoint
log = logging.getLogger(__name__)


def search_grid(context: SearchContext, tune: Tune) -> SearchResult:
    recipe, monitor = context.plan.recipe, context.log.monitor
    # Once a search has ended, its winner must stand on workers of any size: the rest of the checkpoint is its fit.
    finished = monitor.saved(_FINISHED)
    rows = int(finished["rows"]) if finished else _sample_rows(context, tune)
    sample = draw_sample(context.data, rows, recipe.seed)
    grid = grid_candidates(recipe, tune.grid or learner_of(recipe.model).grid(recipe.model, _gamma(context, sample)))
    if not finished:
        log.info("searching %d candidate(s) on up to %s rows", len(grid), f"{len(sample):,}")

    candidates, (validation, trials) = grid, _halve(context, tune, sample, grid)
    while not tune.grid and (more := beyond_the_edge(grid, candidates, validation.winner.candidate)):
        log.info("the best setting lies on the grid's edge, so %d candidate(s) are added", len(more))
        candidates = candidates + more
        validation, later = _halve(context, tune, sample, candidates)
        trials += later
    if not finished:
        monitor.offer(_FINISHED, lambda: {"rows": np.array(rows)})
    return SearchResult(context.data, validation.winner.candidate, trials, validation)


def require_folds(context: SearchContext, tune: Tune) -> None:
    """Fails where the search would before its first fit."""
    seed = context.plan.recipe.seed
    sample = draw_sample(context.data, _sample_rows(context, tune), seed)
    make_folds(sample.head(rung_sizes(len(sample))[0]), tune.folds, seed)


def rung_sizes(rows: int) -> list[int]:
    sizes = [rows]
    while sizes[0] / GROWTH >= FIRST_ROWS / 2:
        sizes.insert(0, sizes[0] // GROWTH)
    return sizes


def _halve(
    context: SearchContext, tune: Tune, sample: Sample, candidates: Sequence[Candidate]
) -> tuple[Validation, list[Trial]]:
    """Returns the winner and all the trials. Of equal candidates, the earlier in the grid wins."""
    from pipeline.search.dask_ml_runner import exact_fits  # dask-ml takes seconds to import

    recipe, engine, sizes = context.plan.recipe, context.data.engine, rung_sizes(len(sample))
    metric = context.plan.metric or learner_of(recipe.model).task.default_metric(context.data.target)
    runner = partial(exact_fits, metric, tune.candidate_seconds / tune.folds)
    trials: list[Trial] = []
    ranking: list[Validation] = []
    for rung, rows in enumerate(sizes):
        data = FoldData(part := sample.head(rows), make_folds(part, tune.folds, recipe.seed))
        validator = CrossValidator(f"rung {rung} of {len(sample)} rows", engine, context.log, data, runner)
        if recipe.preprocess.scale == "learned":
            validator = validator.using("learned", validator.by_fold(part.features))
        scorer, own = context.scorer(validator, recipe, metric), list[Trial]()
        for wave in paced(candidates, engine.width, most=8, first=2):
            own += validator.evaluate(recipe, wave, rung, Event("candidate", len(own) + len(wave), {}, len(candidates)))
        trials += own
        if not (fitted := [trial for trial in scorer.ranked(own) if not trial.failure]):
            break
        affordable = FREE_ROWS // (validator.n_folds * rows * GROWTH)
        kept = max(LEAST_CANDIDATES, -(-len(candidates) // GROWTH), affordable)
        ranking = [Validation.of(trial, scorer, validator) for trial in fitted]
        candidates = [trial.candidate for trial in fitted[:kept]]
        context.log.monitor.report(Event("rung", rung + 1, {"best": ranking[0].score}, len(sizes)))

    failed = [own[-1] for own in by_candidate(trials) if own[-1].failure]
    for each in ranking:
        if all(each.winner.candidate != trial.candidate for trial in failed):
            return each, trials
    kind = NotConvergedError if any(trial.failure in (TOO_SLOW, STALLED) for trial in failed) else DataError
    raise kind(f"no candidate in tune.grid could be fitted: {failed[0].failure}")


def _sample_rows(context: SearchContext, tune: Tune) -> int:
    engine = context.data.engine
    room = min(MOST_SAMPLE_BYTES, SAMPLE_SHARE * engine.memory / engine.width)
    return min(tune.max_rows, max(1000, int(room / context.data.rows.row_bytes)))


def _gamma(context: SearchContext, sample: Sample) -> float:
    """Returns scikit-learn's `gamma="scale"`, around which a default grid lies."""
    recipe = context.plan.recipe
    with sample.head(2000).partitions(recipe, context.data.preprocessor(recipe.preprocess)) as (scaled, _):
        return resolve_gamma(scaled, "scale", None)
