"""Step 5: the tested recipe, fitted again on the test rows too. That model is the one to serve."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pipeline.columns.targets import Target
from pipeline.data.times import day_text
from pipeline.errors import DataError
from pipeline.evaluate.daily_scores import daily_scores
from pipeline.evaluate.fair_rows import on_the_same_rows
from pipeline.evaluate.row_scores import RowScores
from pipeline.evaluate.skill import Skill
from pipeline.release.refit_check import ScoredBy, fault_of_refit
from pipeline.report.activity import begin_step
from pipeline.search.plan import SearchPlan
from pipeline.search.running import run_search
from pipeline.search.trials import TrialLog
from pipeline.tasks import task_of
from pipeline.training.assessing import Assessed
from pipeline.training.fitting import Fitted, fit
from pipeline.training.journal import Journal
from pipeline.training.preparing import Prepared, prepare_again
from pipeline.training.profiling import profile
from pipeline.training.searching import Chosen
from svm_core.stored.model import Model

REFIT = "refit"  # the run's folder for it, and the prefix of its metrics
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Refitted:
    assessed: Assessed
    model: Model | None = None  # None if the tested model is the one to register
    converged: bool = True
    fault: str = ""  # why a refit that was due cannot serve


def refit(assessed: Assessed, journal: Journal) -> Refitted:
    chosen, tested = assessed.fitted.chosen, assessed.tested
    if not chosen.config.refits or tested is None or assessed.challenger.skill is not Skill.CLEAR:
        return Refitted(assessed)

    begin_step("reading the newest rows")
    broken = assessed.examined.broken.all if assessed.examined else []
    own_journal = journal.part(REFIT)
    try:
        fitted = _fit_on_all_rows(chosen, tested.model, list(map(day_text, broken)), own_journal)
        fault = fitted.shortfall or _check(assessed, fitted)
    except DataError as error:  # such as a null weight, which only a training row needs
        fault = str(error)
    if fault:
        log.warning("the refitted model is not registered, but the tested one: %s", fault)
        return Refitted(assessed, fault=fault)
    own_journal.note({"rows": fitted.chosen.prepared.rows.statistics.rows})
    return Refitted(assessed, _to_serve(fitted, tested.model), fitted.converged)


def _fit_on_all_rows(chosen: Chosen, tested: Model, broken_days: list[str], journal: Journal) -> Fitted:
    """This is the job that the run's config.yaml describes, without test rows. A window keeps its length."""
    skipped = sorted({*chosen.config.data.skip_days, *broken_days})
    config = chosen.config.changed({"data.test_last": None, "data.holdout": 0.0, "data.skip_days": skipped})
    journal.checkpoints.rest_on("days to refit on", skipped)
    plan = SearchPlan.of(config)
    prepared = prepare_again(chosen.prepared, replace(chosen.prepared.spec, config=config, plan=plan), tested)
    _announce(prepared, broken_days)
    with journal.watching(prepared.engine):
        prepared = replace(prepared, data=run_search(prepared.data, plan, TrialLog(journal)).data)
    fitted = fit(Chosen(prepared, config), journal)
    for dataset in prepared.spec.datasets.values():
        dataset.require_unchanged()
    return fitted


def _announce(prepared: Prepared, broken_days: list[str]) -> None:
    window = prepared.rows.examples.split.window
    text = f"refitting on {prepared.rows.statistics.rows:,} rows" + (f", {window.training_text}" if window else "")
    log.info("%s%s", text, f", without the broken day(s) {', '.join(broken_days)}" if broken_days else "")


def _check(assessed: Assessed, fitted: Fitted) -> str:
    tested, prepared = assessed.tested, assessed.fitted.chosen.prepared
    assert tested is not None
    task, window = task_of(tested.model), tested.test.split.window
    target = task.rival_target(fitted.model, tested.target)[0]
    metric = fitted.chosen.config.promotion.metric or task.default_metric(tested.target)
    if assessed.examined is None or window is None:
        rows = replace(tested.test, by=()).score(fitted.model, target, partial(task.summarise, target)).rows
        theirs, ours = on_the_same_rows(tested.rows, rows)
        return fault_of_refit(
            ScoredBy(tested.model, tested.target, theirs), ScoredBy(fitted.model, target, ours), metric
        )

    learnt_days = list({day for day, _ in fitted.chosen.prepared.rows.statistics.days.rows})

    def by_part(model: Model, own_target: Target, rows: RowScores) -> ScoredBy:
        learnt, newest = np.isin(rows.groups, learnt_days), rows.groups >= window.first_test_day
        return ScoredBy(model, own_target, rows.take(learnt & newest), rows.take(learnt & ~newest))

    rows = daily_scores(fitted.model, target, tested.test, prepared.rows.statistics.days)
    theirs, ours = on_the_same_rows(assessed.examined.rows, rows)
    return fault_of_refit(by_part(tested.model, tested.target, theirs), by_part(fitted.model, target, ours), metric)


def _to_serve(fitted: Fitted, tested: Model) -> Model:
    """It has its own record of rows, profile and certificate, and repeats what the test found of the tested model."""
    rows = fitted.chosen.prepared.rows
    about = {key: value for key, value in tested.about.items() if key != "approximation"} | fitted.model.about
    about |= {"refit": {"rows": rows.statistics.rows, "skipped_days": fitted.chosen.config.data.skip_days}}
    found = profile(fitted.model, rows, fitted.training)
    return replace(fitted.model, seen_rows=rows.seen.stored(), profile=found, about=about)
