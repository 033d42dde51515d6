"""Step 2: choosing the recipe. It is the config's own, the automatic model's, or the best of a grid."""

import logging
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pipeline.config.schema import Config
from pipeline.errors import JobError
from pipeline.evaluate.trials import Trial, Trials
from pipeline.jsonable import spelled_infinity
from pipeline.report.heat_map import plot_search
from pipeline.training.automatic.choosing import choose, needs_sample
from pipeline.training.automatic.recording import record_choice
from pipeline.training.journal import Journal
from pipeline.training.preparing import Prepared
from pipeline.training.search.children import children_of
from pipeline.training.search.folds import splitter_for
from pipeline.training.search.grid import beyond_the_edge, candidates, with_params
from pipeline.training.search.halving import TRIALS, halve, rung_sizes
from pipeline.training.search.sample import Sample, draw_sample
from svm_core.training import resolve_gamma

# A task holds the sample, its fold, and that fold encoded, scaled and prepared.
SAMPLE_SHARE, MOST_SAMPLE_BYTES = 0.04, 256 << 20
WINNER = "winner"  # its name in a checkpoint
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chosen:
    prepared: Prepared
    config: Config  # with the chosen recipe in it
    search: dict[str, Any] = field(default_factory=dict)  # the result's fields about a search


def search(prepared: Prepared, journal: Journal) -> Chosen:
    config, task = prepared.order.config, prepared.order.learner.task
    texts = prepared.rows.examples.preprocessor.texts
    config = config.changed({"data.text": texts})  # so that the run's config repeats the fit
    _note_sizes(prepared, journal)
    if needs_sample(config.recipe):
        began = time.perf_counter()
        with journal.watching(prepared.engine):
            choice = choose(prepared, journal)
        journal.note({"search_seconds": (seconds := time.perf_counter() - began)})
        prepared = replace(choice.prepared, began=prepared.began + seconds)
        if config.model.kernel == "auto":
            return Chosen(prepared, _with(config, choice.params), record_choice(choice, journal))
    if not prepared.order.tuned:
        return Chosen(prepared, config)

    metric = config.tune.metric or task.default_metric(prepared.target)
    config = config.changed({"tune.metric": metric})
    trials, best = _resumed_winner(journal) or _search(prepared, config, journal)
    journal.run.log_children(trials.key, children_of(trials.all, metric))
    plot_search(trials.all, best, metric, task.directions[metric], journal.folder / "plots" / "tuning_heat_map.png")
    params, score = {key: spelled_infinity(value) for key, value in best.params.items()}, best.results[-1].mean
    journal.run.log_metrics({f"cv_{metric}": score})
    log.info("the best setting is %s, with a cross-validated %s of %.4g", params, metric, score)
    found = {
        "best_params": params,
        "best_score": score,
        "failed_candidates": sum(bool(each.problem) for each in trials.all),
    }
    return Chosen(prepared, _with(config, best.params), found)


def check_search(prepared: Prepared) -> None:
    """Fail where a search would before its first fit."""
    config = prepared.order.config
    if config.model.kernel == "auto":  # which falls back on the plain model
        return
    sample = _sample(prepared)
    splitter_for(sample.head(rung_sizes(len(sample))[0]), config.tune.folds, config.seed)


def _with(config: Config, params: dict[str, Any]) -> Config:
    return config.model_copy(update=dict(with_params(config.recipe, params)))


def _note_sizes(prepared: Prepared, journal: Journal) -> None:
    statistics, classes = prepared.rows.statistics, len(prepared.target.classes)
    features = prepared.rows.examples.preprocessor.width
    journal.note({"train_rows": statistics.rows, "null_label_rows": statistics.labels.nulls})
    text = f"{statistics.rows:,} training rows, {features:,} features"
    if classes > 1:
        journal.note({"n_classes": classes})
        text += f", {classes:,} classes"
    log.info("%s", text)


def _resumed_winner(journal: Journal) -> tuple[Trials, Trial] | None:
    """Once there is one it must stand, since the rest of the checkpoint is its fit."""
    trials, winner = journal.saved(TRIALS), journal.saved(WINNER)
    if trials is None or winner is None:
        return None
    found = Trials.from_state(trials)
    return found, found.all[int(winner["place"])]


def _search(prepared: Prepared, config: Config, journal: Journal) -> tuple[Trials, Trial]:
    sample, saved = _sample(prepared), journal.saved(TRIALS)
    trials = Trials.from_state(saved) if saved else None
    with sample.head(2000).partitions(config.recipe, prepared.preprocessor(config.preprocess)) as (scaled, _):
        grid = candidates(config, resolve_gamma(scaled, "scale", None))
    if trials is None or trials.rows != len(sample):
        trials = Trials(len(sample), list(map(Trial, grid)))
    log.info("searching %d candidate(s) on up to %s rows", len(trials.all), f"{len(sample):,}")
    try:
        with journal.watching(prepared.engine):
            best = halve(prepared.engine, config, sample, trials, journal)
            while not config.tune.grid and (more := beyond_the_edge(grid, [t.params for t in trials.all], best.params)):
                log.info("the best setting lies on the grid's edge, so %d candidate(s) are added", len(more))
                trials.all.extend(map(Trial, more))
                best = halve(prepared.engine, config, sample, trials, journal)
            journal.offer(WINNER, lambda: {"place": np.array(trials.all.index(best))})
    except JobError:  # but not a signal, which must not wait for hundreds of child runs
        journal.run.log_children(trials.key, children_of(trials.all, str(config.tune.metric)))
        raise
    return trials, best


def _sample(prepared: Prepared) -> Sample:
    config, engine = prepared.order.config, prepared.engine
    room = min(MOST_SAMPLE_BYTES, SAMPLE_SHARE * engine.memory / engine.width)
    rows = min(config.tune.max_rows, max(1000, int(room / prepared.rows.row_bytes)))
    return draw_sample(engine, prepared.rows, rows, config.seed).with_gauges(prepared.gauges)
