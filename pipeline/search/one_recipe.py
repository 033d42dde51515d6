"""Validating a known recipe: its preprocessing is learnt as for a named model, and it is scored as in a search."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pipeline.features.initial import can_learn_transforms
from pipeline.search import linear_time
from pipeline.search.context import SearchContext
from pipeline.search.cross_validation import CrossValidator
from pipeline.search.plan import Step
from pipeline.search.result import SearchResult, Validation
from pipeline.search.running import with_learned_preprocessing
from pipeline.search.start import Rival, Start
from pipeline.search.text_scores import TEXT_ROW_BYTES, for_text_scores
from pipeline.search.transforms import learn_weights

# Reading a sample's texts takes longer than all of the linear model's search. So a quick check reads a share of them.
QUICK_TEXT_SHARE, LEAST_QUICK_ROWS = 0.2, 500  # by hand: the error of a ROC AUC on so many is about 0.02


def has_quick_check(context: SearchContext, start: Start) -> bool:
    """Tells whether the recipe is the linear model of a text, which `quick` validates on fewer rows."""
    texts = set(context.data.default_preprocessor.texts).difference(start.hidden)
    return bool(texts) and start.chosen.scale != "learned" and not context.plan.requires_transforms


def validate_recipe(
    context: SearchContext, start: Start, name: str, rivals: Sequence[Rival] = (), quick: bool = False
) -> SearchResult | None:
    """Learns the recipe's preprocessing, and scores it and its rivals. Returns None if it cannot be fitted."""
    plan, others = context.plan, [replace(each.candidate, drop=start.validated.drop) for each in rivals]
    if {spec.name for spec in context.data.default_preprocessor.inputs}.issubset(start.chosen.drop or ()):
        return None
    data = context.data.without(sorted({*plan.hidden_columns, *start.hidden}), plan.recipe.preprocess)
    recipe = start.chosen.applied_to(plan.recipe)
    preprocess = recipe.preprocess.model_copy(update={"learned_by": start.learned_by})
    recipe = recipe.model_copy(update={"preprocess": preprocess})
    is_learned = "learned" in (recipe.preprocess.scale, *(each.scale for each in others))
    if is_learned and not can_learn_transforms(data.default_preprocessor):
        return None
    steps = plan.steps if is_learned else plan.steps - {Step.LEARNED_TRANSFORMS}
    named = SearchContext(data, replace(plan, recipe=recipe, steps=steps), context.log)
    if has_quick_check(context, start):
        named, validator = _with_text_validator(named, name, quick)
    else:
        named, validator = _with_validator(for_text_scores(named) if named.scores_texts else named, start, name)
    if validator is None:
        return None
    base = start.settled.applied_to(plan.recipe)
    scorer = named.scorer(validator, base, plan.metric)
    trials = validator.evaluate(base, [start.validated, *others], rung=int(start.on_large_sample))
    if math.isinf(scorer.loss(trials[0])) or trials[0].degenerate:
        return None
    return SearchResult(named.data, start.chosen, trials, Validation.of(trials[0], scorer, validator))


def _with_text_validator(context: SearchContext, name: str, quick: bool) -> tuple[SearchContext, CrossValidator | None]:
    budget = context.plan.budget
    if context.plan.learns_preprocessing:
        context, _ = context.first_sample(context.plan.transform_budget)
    rows = min(context.sample_rows(budget, TEXT_ROW_BYTES), len(context.data))
    if quick and (fewer := max(int(QUICK_TEXT_SHARE * rows), LEAST_QUICK_ROWS)) < rows:
        budget = replace(budget, max_rows=fewer, fit_rows=min(budget.fit_rows, fewer // 2))
        name += ", on fewer rows"
    return context, context.validator(name, context.sample(budget, TEXT_ROW_BYTES), budget, linear=True)


def _with_validator(context: SearchContext, start: Start, name: str) -> tuple[SearchContext, CrossValidator | None]:
    """Learns the preprocessing, and cuts the folds on which a full search would score this recipe."""
    plan = context.plan
    context, validator, learned = with_learned_preprocessing(context, name)
    has_own_folds = plan.budget != plan.transform_budget
    if start.on_large_sample and (has_own_folds or not start.chosen.grids or not learned):
        validator = linear_time.large_validator(context, plan.budget, name)
        by_fold = validator.by_fold(context.data.features) if validator else []
        return context, validator and validator.using("search", by_fold)
    if has_own_folds and (own := context.validator(f"{name}, own budget", context.sample(plan.budget), plan.budget)):
        validator, learned = own, learned and learn_weights(context, own, plan.recipe, learned.initial)
    return context, validator and validator.using("search", learned.by_fold if learned else [])
