"""What a run keeps of its search: metrics, `search.json`, and for `tune` the child runs and a heat map."""

import logging
import math
from collections.abc import Iterable
from typing import Any

from pipeline.jsonable import finite, spelled_infinity
from pipeline.report import files
from pipeline.report.choice import choice_reason, with_champion
from pipeline.report.heat_map import plot_search
from pipeline.search.candidate import Candidate
from pipeline.search.from_champion import Outcome
from pipeline.search.plan import SearchPlan, Strategy
from pipeline.search.result import Validation
from pipeline.search.trials import Trial, by_candidate
from pipeline.track.run import Child
from pipeline.training.journal import Journal

log = logging.getLogger(__name__)


def record_search(outcome: Outcome, plan: SearchPlan, search_id: str, journal: Journal) -> dict[str, Any]:
    """Returns the fields of the job's result that are about the search."""
    result = outcome.result
    validation, params = result.validation, _params(result.chosen)
    reason = with_champion(choice_reason(result, plan), outcome)
    larger = validation.larger_sample if validation else None
    trials = [*result.trials, *(larger.trials if larger else ())]
    failed = [own[-1] for own in by_candidate(trials) if own[-1].failure]
    level = logging.WARNING if plan.strategy is Strategy.GRID else logging.INFO  # the user may have asked for it
    for trial in failed:
        log.log(level, "the candidate %s was dropped: %s", trial.candidate.name, trial.failure)
    log.info("%s", reason)
    fields = {"best_params": params, "failed_candidates": len(failed), "choice_reason": reason}
    if validation is None:
        return fields

    metric = validation.scorer.metric
    journal.note({f"cv_{metric}": validation.score, "cv_folds": validation.n_folds})
    if validation.baseline and not math.isnan(baseline := validation.baseline.mean(metric)):
        journal.note({f"cv_plain_{metric}": baseline})
    content = {"chosen": params, "why": reason, "candidates": _listed(result.trials, metric)}
    if larger:
        content["final"] = {"rows": larger.fit_rows, "candidates": _listed(larger.trials, metric)}
    files.write_json(journal.folder / "search.json", content)
    if plan.tune:
        log_child_runs(search_id, trials, metric, journal)
        _draw_heat_map(result.trials, validation, journal)
    return fields | {"best_score": validation.score}


def log_child_runs(search_id: str, trials: Iterable[Trial], metric: str, journal: Journal) -> None:
    """Logs one for each candidate. Each rung is a step of its metrics."""
    children = []
    for own in by_candidate(trials):
        steps = []
        for trial in own:
            values = {f"cv_{metric}": trial.mean(metric), "cv_fit_seconds": trial.seconds, "cv_rows": trial.rows}
            if not math.isnan(trial.std(metric)):
                values[f"cv_{metric}_std"] = trial.std(metric)
            steps += [(name, float(value), trial.rung or 0) for name, value in values.items()]
        candidate = own[0].candidate
        params = {key if "." in key else f"model.{key}": value for key, value in candidate.params.items()}
        children.append(Child(candidate.name, params, steps, own[-1].failure))
    journal.run.log_children(search_id, children)


def _draw_heat_map(trials: list[Trial], validation: Validation, journal: Journal) -> None:
    """Shows the candidates with the winner's kernel and loss, or all those of a grid."""
    alike = [trial for trial in trials if trial.candidate.family == validation.winner.candidate.family]
    alike.sort(key=lambda trial: (trial.candidate.C or 0, trial.candidate.gamma or 0))
    plot_search(alike, validation, journal.folder / "plots" / "tuning_heat_map.png")


def _params(candidate: Candidate) -> dict[str, Any]:
    return {key: spelled_infinity(value) for key, value in candidate.params.items()}


def _listed(trials: list[Trial], metric: str) -> list[dict[str, Any]]:
    """Lists each candidate once, with its score on the largest sample that it reached."""
    last = [own[-1] for own in by_candidate(trials)]
    return [
        {"params": _params(each.candidate), metric: finite(each.mean(metric)), "problem": each.failure} for each in last
    ]
