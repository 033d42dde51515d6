"""Step 2: choosing the recipe. It is the config's own, the automatic model's, or the best of a grid."""

import logging
import time
from dataclasses import dataclass, field, replace
from typing import Any

from pipeline.config.schema import Config
from pipeline.errors import JobError
from pipeline.search.context import SearchContext
from pipeline.search.from_champion import search_from
from pipeline.search.trials import TrialLog
from pipeline.training.journal import Journal
from pipeline.training.preparing import Prepared
from pipeline.training.search_record import log_child_runs, record_search
from pipeline.training.starting import champion_for, named_record, recipe_record, rows_record, search_record

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chosen:
    prepared: Prepared
    config: Config  # with the chosen recipe in it, so that it repeats the fit
    search: dict[str, Any] = field(default_factory=dict)  # the result's fields about a search
    about: dict[str, Any] = field(default_factory=dict)  # what the model keeps of it, for the next job's search


def search(prepared: Prepared, journal: Journal) -> Chosen:
    plan = prepared.spec.plan
    config = prepared.spec.config.changed({"data.text": prepared.data.default_preprocessor.texts})
    _note_sizes(prepared, journal)
    if not (plan.validates or plan.learns_preprocessing):
        return Chosen(prepared, config, about=named_record(prepared, config))

    champion, drifting = champion_for(prepared)
    began, trial_log = time.perf_counter(), TrialLog(journal)
    try:
        with journal.watching(prepared.engine):
            outcome = search_from(champion, SearchContext(prepared.data, plan, trial_log))
    except JobError:  # but not a signal, which must not wait for hundreds of child runs
        if plan.tune:
            metric = plan.metric or prepared.spec.learner.task.default_metric(prepared.target)
            log_child_runs(trial_log.id, trial_log.trials.values(), metric, journal)
        raise
    journal.note({"search_seconds": (seconds := time.perf_counter() - began)})
    result = outcome.result
    about: dict[str, Any] = {"search": search_record(prepared, outcome, drifting)} if outcome.start else {}
    prepared = replace(prepared, data=result.data, began=prepared.began + seconds)
    if not plan.validates:
        return Chosen(prepared, config, about=named_record(prepared, config))

    config = config.model_copy(update=dict(result.recipe(plan.recipe)))
    if plan.tune and result.validation:
        config = config.changed({"tune.metric": result.validation.scorer.metric})
    about |= {"recipe": recipe_record(config), "rows": rows_record(config)}
    return Chosen(prepared, config, record_search(outcome, plan, trial_log.id, journal), about)


def _note_sizes(prepared: Prepared, journal: Journal) -> None:
    statistics, classes = prepared.rows.statistics, len(prepared.target.classes)
    journal.note({"train_rows": statistics.rows, "null_label_rows": statistics.labels.nulls})
    text = f"{statistics.rows:,} training rows, {prepared.data.default_preprocessor.width:,} features"
    if classes > 1:
        journal.note({"n_classes": classes})
        text += f", {classes:,} classes"
    log.info("%s", text)
