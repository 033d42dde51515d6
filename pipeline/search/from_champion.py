"""The automatic search of a job that has a champion: it keeps the champion's recipe unless another is clearly better.

On most nights it validates that recipe and the best candidate of each other kernel, and stops. With a reason for a
full search it runs one, in which the champion's recipe wins ties. Only hyperparameters come from the champion. All
that is learnt comes from today's rows, in the way that a config which names the recipe would learn it.
"""

import logging
import math
from dataclasses import replace
from typing import NamedTuple

from pipeline.features.initial import can_learn_transforms
from pipeline.search import linear_time, regression
from pipeline.search.context import SearchContext
from pipeline.search.cross_validation import CrossValidator
from pipeline.search.noise import error_by_folds, error_by_rows
from pipeline.search.plan import Step, Strategy
from pipeline.search.result import SearchResult, Validation
from pipeline.search.running import run_search, with_learned_preprocessing
from pipeline.search.start import Rival, Start
from pipeline.search.text_scores import TEXT_ROW_BYTES, for_text_scores
from pipeline.search.transforms import learn_weights
from pipeline.search.trials import Trial

# These were set by hand. A model's best C and gamma move by about one step of the search when its rows double.
RESIZED = 2.0  # the factor in the training rows that calls for a full search
GROWN = 1.1  # the same, where an exact kernel's fit has become slow
WORSE = 2.0  # standard errors of the validation error

logger = logging.getLogger(__name__)


class Champion(NamedTuple):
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


def search_from(champion: Champion, context: SearchContext) -> Outcome:
    start, why, own = champion.start, champion.why_in_full, None
    if start:
        start = _as_allowed_today(start, context)
        why = why or _resized(start, len(context.data))
        own = _validate(context, start, "the champion's recipe", [] if why else start.rivals)
        why = why or _why_in_full(context, start, own)
        if own and not why:
            today = Start.of(own)
            assert today is not None
            first = replace(start, loss=today.loss, fold_error=today.fold_error, rows=today.rows)
            return Outcome(own, first if start.loss is None else start, "", kept=True)
    if why:
        logger.info("searching in full, since %s", why)

    full = run_search(context.data, context.plan, context.log)
    if context.plan.strategy is not Strategy.AUTOMATIC or (found := Start.of(full)) is None:
        return Outcome(full, None, why, kept=False)
    if start and own and _may_stay(start, own, full):
        if new := champion.new_columns.intersection(found.chosen.drop or ()):
            own = _validate(context, start.dropping([*(start.chosen.drop or ()), *new]), "without new columns") or own
        if not _clearly_beats(full, own):
            return _outcome(own, full, why, kept=True)
    for number, compromise in enumerate(_nearer_the_champion(champion, found, context)):
        if (result := _validate(context, compromise, f"compromise {number}")) and not _clearly_beats(full, result):
            return _outcome(result, full, why, kept=False)
    return Outcome(full, found, why, kept=False)


def _outcome(result: SearchResult, full: SearchResult, why: str, kept: bool) -> Outcome:
    """Joins a result that has won a tie to the trials of the full search."""
    result = replace(result, trials=[*full.trials, *result.trials], searched_text=full.searched_text)
    return Outcome(result, Start.of(result), why, kept)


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


def _may_stay(start: Start, own: SearchResult, full: SearchResult) -> bool:
    """False where the full search chose for a reason that a validation error on one sample does not show."""
    validation = full.validation
    assert validation is not None
    if start.chosen.kernel != "linear":
        needs_linear_time = validation.winner.rung and not start.on_large_sample
        if needs_linear_time or validation.extrapolates:
            return False
    depends_on_size = validation.larger_sample or validation.winner.rung or start.on_large_sample
    return not (depends_on_size and _resized(start, len(own.data)))


def _nearer_the_champion(champion: Champion, found: Start, context: SearchContext) -> list[Start]:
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


def _validate(
    context: SearchContext, start: Start, name: str, rivals: list[Rival] | None = None
) -> SearchResult | None:
    """Learns the recipe's preprocessing, and scores it and its rivals. Returns None if it cannot be fitted."""
    plan, others = context.plan, [replace(each.candidate, drop=start.validated.drop) for each in rivals or ()]
    if {spec.name for spec in context.data.default_preprocessor.inputs}.issubset(start.chosen.drop or ()):
        return None
    data = context.data.without(sorted({*plan.hidden_columns, *start.hidden}), plan.recipe.preprocess)
    recipe = start.chosen.applied_to(plan.recipe)
    is_learned = "learned" in (recipe.preprocess.scale, *(each.scale for each in others))
    if is_learned and not can_learn_transforms(data.default_preprocessor):
        return None
    steps = plan.steps if is_learned else plan.steps - {Step.LEARNED_TRANSFORMS}
    named = SearchContext(data, replace(plan, recipe=recipe, steps=steps), context.log)
    named, validator = _with_validator(for_text_scores(named) if named.scores_texts else named, start, name)
    if validator is None:
        return None
    base = start.settled.applied_to(plan.recipe)
    scorer = named.scorer(validator, base, plan.metric)
    trials = validator.evaluate(base, [start.validated, *others], rung=int(start.on_large_sample))
    if math.isinf(scorer.loss(trials[0])) or trials[0].degenerate:
        return None
    return SearchResult(named.data, start.chosen, trials, Validation.of(trials[0], scorer, validator))


def _with_validator(context: SearchContext, start: Start, name: str) -> tuple[SearchContext, CrossValidator | None]:
    """Learns the preprocessing, and cuts the folds on which a full search would score this recipe."""
    plan = context.plan
    if context.data.default_preprocessor.texts and not context.scores_texts:
        context, sample = context.first_sample(plan.budget, TEXT_ROW_BYTES)
        return context, context.validator(name, sample, plan.budget, linear=True)
    context, validator, learned = with_learned_preprocessing(context, name)
    has_own_folds = plan.budget != plan.transform_budget
    if start.on_large_sample and (has_own_folds or not start.chosen.grids or not learned):
        validator = linear_time.large_validator(context, plan.budget, name)
        by_fold = validator.by_fold(context.data.features) if validator else []
        return context, validator and validator.using("search", by_fold)
    if has_own_folds and (own := context.validator(f"{name}, own budget", context.sample(plan.budget), plan.budget)):
        validator, learned = own, learned and learn_weights(context, own, plan.recipe, learned.initial)
    return context, validator and validator.using("search", learned.by_fold if learned else [])
