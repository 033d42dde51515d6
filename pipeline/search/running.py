"""The way in to every search."""

import logging
from dataclasses import replace

from pipeline.learners.training_set import TrainingSet
from pipeline.search import imbalance
from pipeline.search.candidate import Candidate
from pipeline.search.context import SearchContext
from pipeline.search.cross_validation import CrossValidator
from pipeline.search.halving import require_folds, search_grid
from pipeline.search.linear_time import large_validator, reweighted
from pipeline.search.plan import SearchPlan, Strategy
from pipeline.search.result import SearchResult
from pipeline.search.screening import screened_out
from pipeline.search.tables import search_table
from pipeline.search.text_scores import for_text_scores
from pipeline.search.texts import search_with_text
from pipeline.search.transforms import LearnedFeatures, learn_features, starting_features
from pipeline.search.trials import TrialLog
from svm_core.monitor import Monitor

QUICK_FIT_ROWS = 15_000  # any model fits so few in seconds, so an estimate need not wait for the search
logger = logging.getLogger(__name__)


def run_search(data: TrainingSet, plan: SearchPlan, log: TrialLog) -> SearchResult:
    """Settles all that the plan leaves open. For a named model on a fixed scale, that is nothing."""
    context = SearchContext(data.without(plan.hidden_columns, plan.recipe.preprocess), plan, log)
    if context.scores_texts:
        context = for_text_scores(context)
    if plan.strategy is Strategy.AUTOMATIC:
        return _search_automatically(context)
    if plan.learns_preprocessing:
        context, _, _ = with_learned_preprocessing(context)
    return search_grid(context, plan.tune) if plan.tune else SearchResult(context.data)


def _search_automatically(context: SearchContext) -> SearchResult:
    plan, unwanted = context.plan, screened_out(context)
    context = replace(context, data=context.data.without(unwanted, plan.recipe.preprocess))
    has_text = context.data.default_preprocessor.texts and not context.scores_texts
    result = replace(search_with_text(context), searched_text=True) if has_text else search_table(context)
    if more := [*unwanted, *(result.chosen.drop or ())]:
        return replace(result, chosen=replace(result.chosen, drop=sorted({*plan.hidden_columns, *more})))
    return result


def check_search(data: TrainingSet, plan: SearchPlan) -> None:
    """Fails where the search would before its first fit. The automatic one never does, since it has a fallback."""
    if plan.strategy is Strategy.GRID and plan.tune:
        require_folds(SearchContext(data, plan, TrialLog(Monitor())), plan.tune)


def likely_model(data: TrainingSet, plan: SearchPlan) -> SearchResult:
    """Returns a model that costs about what the chosen one will, for `check`. It does not wait for a grid."""
    trial_log = TrialLog(Monitor())
    if plan.strategy is not Strategy.AUTOMATIC:
        return run_search(data, replace(plan, tune=None), trial_log)
    if len(data) > QUICK_FIT_ROWS or plan.recipe.model.grids:
        return run_search(data, plan, trial_log)
    logger.info("on so few rows, the estimate is that of a plain model, and not of the one that `train` will choose")
    kernel, scale = "linear" if data.default_preprocessor.texts else "rbf", "auto" if plan.requires_transforms else None
    plain = Candidate(kernel=kernel, scale=scale, target="plain")
    return SearchResult(data, plain | imbalance.default_threshold(plan, data))  # whose folds are most of the time


def with_learned_preprocessing(
    context: SearchContext, name: str = "table"
) -> tuple[SearchContext, CrossValidator | None, LearnedFeatures | None]:
    """Learns what the plan's named recipe needs. Also returns the last validator that it used, and the features."""
    budget, recipe = context.plan.transform_budget, context.plan.recipe
    context, sample = context.first_sample(budget)
    features, validator = starting_features(context, sample), context.validator(name, sample, budget)
    learned = learn_features(context, validator, recipe, features) if features and validator else None
    context = replace(context, data=replace(context.data, features=learned.final if learned else features))
    large = large_validator(context, budget, name) if features and recipe.model.grids else None
    if large and (learned := reweighted(context, large, recipe)):
        return replace(context, data=replace(context.data, features=learned.final)), large, learned
    return context, validator, learned
