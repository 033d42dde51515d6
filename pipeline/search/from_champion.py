"""The automatic search of a job that has a champion: it keeps the champion's recipe unless another is clearly better.

On most nights it validates that recipe and the best candidate of each other kernel, and stops. With a reason for a
full search it runs one, in which the champion's recipe wins ties. Only hyperparameters come from the champion. All
that is learnt comes from today's rows, in the way that a config which names the recipe would learn it.
"""

import logging
from dataclasses import replace
from typing import NamedTuple

from pipeline.search import linear_time, regression
from pipeline.search.context import SearchContext
from pipeline.search.noise import error_by_folds, error_by_rows
from pipeline.search.one_recipe import has_quick_check, validate_recipe
from pipeline.search.plan import Step, Strategy
from pipeline.search.result import SearchResult
from pipeline.search.running import run_search
from pipeline.search.start import Start
from pipeline.search.trials import Trial

# These were set by hand. A model's best C and gamma move by about one step of the search when its rows double.
RESIZED = 2.0  # the factor in the training rows that calls for a full search
GROWN = 1.1  # the same, where an exact kernel's fit has become slow
WORSE = 2.0  # standard errors of the validation error
OWN = "the champion's recipe"  # the name of its trials in the log

logger = logging.getLogger(__name__)


class Precedent(NamedTuple):
    """What a job knows of its champion before any fit. The default is a job that has none."""

    start: Start | None = None
    why_in_full: str = ""  # a full search must run, if it must
    kernel: str | None = None  # these two win ties, of a champion that has no record of its search
    drop: list[str] | None = None
    new_columns: frozenset[str] = frozenset()  # its recipe drops those of them that the full search does


class Outcome(NamedTuple):
    result: SearchResult
    start: Start | None  # for the next job
    why_in_full: str  # empty if no full search ran, or if there was nothing else to do
    kept: bool  # the champion's recipe


def search_from(champion: Precedent, context: SearchContext) -> Outcome:
    start, why, own = champion.start and _as_allowed_today(champion.start, context), champion.why_in_full, None
    if start and not (why := why or _resized(start, len(context.data))):
        own = validate_recipe(context, start, OWN, start.rivals, quick=True)
        why = _why_in_full(context, start, own)
        if own and not why:
            return Outcome(own, _measured_by(own, start) if start.loss is None else start, "", kept=True)
    if why:
        logger.info("searching in full, since %s", why)
    full = run_search(context.data, context.plan, context.log)
    if context.plan.strategy is not Strategy.AUTOMATIC or (found := Start.of(full)) is None:
        return Outcome(full, None, why, kept=False)

    champion = champion._replace(start=start, why_in_full=why)
    outcome = _tie_winner(champion, context, full, found, own) or Outcome(full, found, why, kept=False)
    if outcome.start and has_quick_check(context, outcome.start):  # the next job compares with a score on as few rows
        is_wanted = context.plan.from_champion
        quick = validate_recipe(context, outcome.start, "the winner", quick=True) if is_wanted else None
        return outcome._replace(start=_measured_by(quick, outcome.start))
    return outcome


def _measured_by(result: SearchResult | None, start: Start) -> Start:
    if result is None or (today := Start.of(result)) is None:
        return replace(start, loss=None)
    return replace(start, loss=today.loss, fold_error=today.fold_error, rows=today.rows)


def _tie_winner(
    champion: Precedent, context: SearchContext, full: SearchResult, found: Start, own: SearchResult | None
) -> Outcome | None:
    """Returns the champion's recipe, or else the nearest to it, unless the full search's winner is clearly better.

    `own` is the validation of the champion's recipe, if there has been one.
    """
    start, why = champion.start, champion.why_in_full
    if start and _may_stay(start, full):
        if own is None or has_quick_check(context, start):
            new = champion.new_columns.intersection(found.chosen.drop or ())
            own = validate_recipe(context, start.dropping([*(start.chosen.drop or ()), *new]), OWN)
        if own and not _clearly_beats(full, own):
            return _outcome(own, full, why, kept=True)
    for number, compromise in enumerate(_nearer_the_champion(champion, found, context)):
        result = validate_recipe(context, compromise, f"compromise {number}")
        if result and not _clearly_beats(full, result):
            return _outcome(result, full, why, kept=False)
    return None


def _outcome(result: SearchResult, full: SearchResult, why: str, kept: bool) -> Outcome:
    """Joins a result that has won a tie to the trials of the full search."""
    result = replace(result, trials=[*full.trials, *result.trials], searched_text=full.searched_text)
    start = Start.of(result)
    if start and start.learned_by is None:  # for the rival that needs them
        start = replace(start, learned_by=full.learned_by)
    return Outcome(result, start, why, kept)


def _as_allowed_today(start: Start, context: SearchContext) -> Start:
    """Predictions stay clipped at zero only as long as no training target is negative."""
    if regression.default_aim(context.plan, context.data).non_negative:
        return start
    return replace(start, chosen=replace(start.chosen, non_negative=None))


def _resized(start: Start, rows: int) -> str:
    if 1 / RESIZED < rows / start.rows < RESIZED:
        return ""
    return f"the training rows have gone from {start.rows:,} to {rows:,}"


def _why_in_full(context: SearchContext, start: Start, own: SearchResult | None) -> str:
    """Returns what today's validation of the champion's recipe says against it, if anything."""
    if own is None or own.validation is None:
        return "the champion's recipe cannot be validated on these rows"
    validation, target = own.validation, own.data.target
    scorer, loss = validation.scorer, _loss(own)
    is_exact = not start.on_large_sample and start.chosen.kernel != "linear"
    has_grown = is_exact and len(context.data) > GROWN * start.rows
    if has_grown and linear_time.may_be_slow(context, validation.winner, validation.fit_rows):
        return "the table has grown, and an exact kernel may now be too slow"
    if start.loss is not None and loss - start.loss > WORSE * max(
        start.fold_error, error_by_rows(start.loss, validation, target)
    ):
        return f"the validation error of the champion's recipe has risen from {start.loss:.3g} to {loss:.3g}"
    for rival, trial in zip(start.rivals, own.trials[1:], strict=False):
        if loss - scorer.loss(trial) - rival.lead > _noise(own, trial):
            return f"the {trial.candidate.kernel} kernel has overtaken the champion's"
    return ""


def _may_stay(start: Start, full: SearchResult) -> bool:
    """False where the full search chose for a reason that a validation error on one sample does not show."""
    validation = full.validation
    assert validation is not None
    if start.chosen.kernel != "linear":
        needs_linear_time = validation.winner.rung and not start.on_large_sample
        if needs_linear_time or validation.extrapolates:
            return False
    depends_on_size = validation.larger_sample or validation.winner.rung or start.on_large_sample
    return not (depends_on_size and _resized(start, len(full.data)))


def _nearer_the_champion(champion: Precedent, found: Start, context: SearchContext) -> list[Start]:
    """Returns the full search's recipe with the champion's columns, and before it that with its kernel too."""
    if champion.start:
        drop = [*(champion.start.chosen.drop or ()), *champion.new_columns.intersection(found.chosen.drop or ())]
    elif champion.drop is not None and context.takes(Step.FEATURE_SELECTION):
        drop = [*champion.drop, *context.plan.hidden_columns]
    else:
        drop = found.chosen.drop or []
    wanted, others = set(drop), set(found.chosen.drop or ())
    if (wanted ^ others).intersection([*found.hidden, *context.data.default_preprocessor.texts]):
        wanted = others  # with or without those, it would be another kind of model
    same_columns = found.dropping(list(wanted))
    rivals = [each.candidate for each in found.rivals if each.candidate.kernel == champion.kernel]
    same_kernel = [
        replace(found, chosen=each | found.settled, validated=each).dropping(list(wanted)) for each in rivals
    ]
    return [*same_kernel, *([same_columns] if wanted != others else [])]


def _loss(result: SearchResult) -> float:
    assert result.validation is not None
    return result.validation.scorer.loss(result.validation.winner)


def _noise(own: SearchResult, other: Trial) -> float:
    """Returns the lead over `own` that chance could give: a standard error from the rows, and one from the folds.

    Two models err on much the same rows, so the first is about two standard errors of their difference.
    """
    validation = own.validation
    assert validation is not None
    by_folds = error_by_folds(validation.scorer.metric, validation.winner, other)
    return error_by_rows(_loss(own), validation, own.data.target) + by_folds


def _clearly_beats(result: SearchResult, own: SearchResult) -> bool:
    assert result.validation is not None
    return _loss(own) - _loss(result) > _noise(own, result.validation.winner)
