"""What a run keeps of the automatic model's search."""

import logging
import math
from typing import Any

from pipeline.evaluate.paired import paired_features
from pipeline.evaluate.trials import FoldScores, Trial
from pipeline.report import files
from pipeline.report.choice import ALL_FAILED, TIED, TOO_FEW, choice_in_words, final_in_words, pairs_in_words
from pipeline.report.heat_map import plot_search
from pipeline.training.automatic.bench import Score
from pipeline.training.automatic.trying import Choice
from pipeline.training.journal import Journal
from pipeline.training.search.children import children_of
from pipeline.training.search.grid import with_params

log = logging.getLogger(__name__)


def record_choice(choice: Choice, journal: Journal) -> dict[str, Any]:
    """Returns the result's fields about it."""
    failed = [score for score in (*choice.tried, *(choice.final.tried if choice.final else ())) if score.problem]
    for score in failed:
        log.info("the candidate %s was dropped: %s", Trial(score.params).name, score.problem)
    found: dict[str, Any] = {"best_params": choice.params, "failed_candidates": len(failed)}
    if choice.winner is None:
        log.info("%s", reason := ALL_FAILED if choice.tried else TOO_FEW)
        return found | {"choice_reason": reason}

    metric, direction = choice.metric, choice.prepared.order.learner.task.directions[choice.metric]
    fitted, bests = [each for each in choice.tried if metric in each.metrics], dict[tuple[str, str | None], float]()
    for each in sorted(fitted, key=lambda score: -direction * score.metrics[metric]):
        bests.setdefault(each.form, each.metrics[metric])
    scores = {"winner": choice.winner.metrics[metric]}
    journal.note({f"cv_{metric}": scores["winner"]})
    if choice.plain and metric in choice.plain.metrics:
        scores["plain"] = choice.plain.metrics[metric]
        journal.note({f"cv_plain_{metric}": scores["plain"]})
    reason = choice_in_words(choice.params, metric, scores, bests, len(choice.tried), choice.rows)
    reason += pairs_in_words(_pairs(choice)) + _why_not_the_best(choice, next(iter(bests.values())))
    content: dict[str, Any] = {"candidates": _listed(choice.tried, metric)}
    if choice.final:
        content["final"] = {"rows": choice.final.rows, "candidates": _listed(choice.final.tried, metric)}
    log.info("%s", reason)
    files.write_json(journal.folder / "search.json", {"chosen": choice.params, "why": reason} | content)
    if choice.prepared.order.tuned:
        _show_candidates(choice, choice.winner, direction, journal)
    return found | {"best_score": scores["winner"], "choice_reason": reason}


def _why_not_the_best(choice: Choice, best: float) -> str:
    assert choice.winner is not None
    final, metric = choice.final, choice.metric
    if final and final.winner is not final.favourite:
        return final_in_words(final.rows, final.winner.metrics[metric], final.favourite.metrics.get(metric))
    degenerate = any(each.metrics.get(metric) == best and each.degenerate for each in choice.tried)
    return "" if degenerate or f"{best:.4g}" == f"{choice.winner.metrics[metric]:.4g}" else TIED


def _pairs(choice: Choice) -> list[tuple[str, str]]:
    settings = with_params(choice.prepared.order.config.recipe, choice.params).preprocess
    if choice.prepared.gauges is None or settings.scale != "learned":
        return []
    return [(each.column, each.partner) for each in paired_features(choice.prepared.gauges.preprocessor(settings))]


def _listed(scores: list[Score], metric: str) -> list[dict[str, Any]]:
    return [{"params": each.params, metric: each.metrics.get(metric), "problem": each.problem} for each in scores]


def _show_candidates(choice: Choice, winner: Score, direction: int, journal: Journal) -> None:
    """A child run for each, and a heat map of the winner's kernel and loss."""

    def trial_of(score: Score) -> Trial:
        value = score.metrics.get(choice.metric, math.nan)
        return Trial(score.params, [FoldScores(choice.rows[0], value, math.nan, score.seconds, score.problem, False)])

    journal.run.log_children(choice.key, children_of(map(trial_of, choice.tried), choice.metric))
    alike = [score for score in choice.tried if score.form == winner.form]
    alike.sort(key=lambda score: (score.params.get("C", 0), score.params.get("gamma", 0)))
    path = journal.folder / "plots" / "tuning_heat_map.png"
    plot_search(list(map(trial_of, alike)), trial_of(winner), choice.metric, direction, path)
