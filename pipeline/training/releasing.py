"""Step 6: log the model, put it before the gate, and register it."""

import logging
from dataclasses import replace

import numpy as np

from pipeline.columns.profiles import Shift
from pipeline.evaluate.odd_days import odd_days
from pipeline.release.champion import Champion, find_champion
from pipeline.release.comparing import Encounter, criteria_of, meet
from pipeline.release.drift import moved_since
from pipeline.release.evidence import Evidence
from pipeline.release.gate import fails_the_job, judge
from pipeline.release.verifying import log_verified
from pipeline.report import files
from pipeline.report.description import description, run_name
from pipeline.report.drift import announce
from pipeline.report.verdicts import reason_for
from pipeline.results import DriftEntry, TrainResult
from pipeline.track.registry import CHAMPION, Registry
from pipeline.training.assessing import Assessed
from pipeline.training.journal import Journal
from pipeline.training.refitting import Refitted
from pipeline.training.registering import Decision, register
from pipeline.training.renewing import renewal_due
from pipeline.training.reporting import REPORT

log = logging.getLogger(__name__)


def release(refitted: Refitted, journal: Journal, registry: Registry) -> Decision:
    assessed = refitted.assessed
    model, chosen, run = refitted.model or assessed.model, assessed.fitted.chosen, journal.run
    config, rows, learner = chosen.config, chosen.prepared.rows, chosen.prepared.spec.learner
    window = rows.examples.split.window
    name = run_name(config, learner.name(config.model), learner.keys(config.model), window)
    run.describe(name, description(config, rows, model, journal.metrics))
    run.log_folder(journal.folder)  # first, so that a run that fails from here on has its files
    model_id = log_verified(run, model, rows, assessed.model if refitted.model else None)
    may_approximate = config.compact.agreement or config.model.max_vectors
    with registry.lock():
        champion, evidence, met = _gather_evidence(refitted, registry)
        verdict = judge(evidence)
        result = TrainResult(
            run_id=run.id,
            model_uri=None,
            model_version=None,
            promoted=verdict.promotes,
            promotion_reason=reason_for(verdict, evidence),
            converged=assessed.fitted.converged and refitted.converged,
            resumed=journal.checkpoints.resumed,
            metrics=journal.metrics,
            intervals=assessed.intervals,
            comparison=met.comparison,
            drift=_drift(assessed, champion, met.drift),
            plots=f"{run.location}/plots",
            report=f"{run.location}/{REPORT}",
            positive=rows.examples.target.positive_label,
            slices=assessed.slices if config.evaluate.by else None,
            approximation=model.about.get("approximation", False if may_approximate else None),
            skipped_days=model.about.get("refit", {}).get("skipped_days", config.data.skip_days) or None,
            **chosen.search,
        )
        for key in ("drift", "slices"):
            if result.get(key):
                path = journal.folder / f"{key}.json"
                files.write_json(path, result[key])
                run.log_text(path.name, path.read_text("utf-8"))
        journal.log_late_pictures()  # as late as can be: once the decision is saved, no later run draws them
        holder = champion.version if champion else None
        renewal = renewal_due(verdict, config, model, window.newest if window else None, champion, registry)
        decision = Decision(result, fails_the_job(evidence, verdict), model_id, model.task, holder, renewal)
        decision = register(run, registry, decision, journal.folder)
    result = decision.result
    alias = "champion" if result.promoted else "challenger"
    log.info("version %d of %s is the %s: %s", result.model_version, registry.name, alias, result.promotion_reason)
    return decision


def _gather_evidence(refitted: Refitted, registry: Registry) -> tuple[Champion | None, Evidence, Encounter]:
    """Against the present champion: if another machine moves the alias meanwhile, it is gathered again."""
    assessed = refitted.assessed
    prepared = assessed.fitted.chosen.prepared
    while True:
        champion = find_champion(registry)
        criteria = criteria_of(prepared.spec.learner.task, prepared.target, prepared.spec.config.promotion, champion)
        met = meet(champion, assessed.tested, criteria.metric) if champion else Encounter(None)
        if registry.alias(CHAMPION) == (champion.version if champion else None):
            break
    if champion and assessed.on_all_days:  # the gate leaves out broken days, but drift is there to show them
        met = replace(met, drift=meet(champion, assessed.on_all_days, criteria.metric).drift)
    if champion and champion.fault:
        log.warning("the champion cannot be loaded: %s", champion.fault)
    newest = (refitted.model or assessed.model).about.get("trained_up_to")
    challenger = replace(assessed.challenger, newest=newest, refitted=bool(refitted.model), refit_fault=refitted.fault)
    return champion, Evidence(criteria, challenger, met.champion), met


def _drift(assessed: Assessed, champion: Champion | None, in_test_rows: list[Shift]) -> list[DriftEntry]:
    rows, moves = assessed.fitted.chosen.prepared.rows, []
    if champion and champion.model and champion.model.task == assessed.model.task:
        moves = [move._replace(side="training") for move in moved_since(champion.model, rows, assessed.fitted.training)]
    moves += [move._replace(side="test") for move in in_test_rows]
    if assessed.examined and (unrelated := assessed.examined.broken.unrelated):
        moves.append(Shift(assessed.model.label, "unrelated", (list(np.array(unrelated, "M8[D]")),)))
    foreseen = assessed.examined.broken.foreseen if assessed.examined else []
    return announce(moves + odd_days(rows.statistics.days, assessed.model.label, foreseen))
