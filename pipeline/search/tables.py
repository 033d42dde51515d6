"""The automatic search for a table without text. `search_table` lists its steps in order."""

import math
from dataclasses import replace

from pipeline.columns.targets import Classes
from pipeline.search import imbalance, linear_time, regression
from pipeline.search.candidate import Candidate, rounded
from pipeline.search.context import SearchContext
from pipeline.search.extrapolation import linear_if_tied
from pipeline.search.larger_sample import compare_on_larger_sample
from pipeline.search.pattern_search import LEAST_C, NON_LINEAR, PatternSearch
from pipeline.search.plan import Step
from pipeline.search.result import SearchResult, Validation
from pipeline.search.selection import select_columns, without_a_useless_time
from pipeline.search.transforms import (
    PROBES,
    LearnedFeatures,
    learn_features,
    learn_weights,
    starting_features,
    target_transform,
)
from pipeline.search.trials import Trial
from svm_core.stored.inputs import Vector

BASELINE = Candidate(kernel="rbf", scale="auto")  # scikit-learn's SVC, on standardised columns
SQUARED_HINGE_C = 1 / 4  # times the hinge's C, where its search starts. Set by hand on the quality suite


def search_table(context: SearchContext) -> SearchResult:
    plan = context.plan
    context, sample = context.first_sample(plan.transform_budget)
    aim = regression.default_aim(plan, context.data)
    fallback = imbalance.fallback(plan, context.data) | linear_time.fallback(context) | aim
    initial = starting_features(context, sample)
    validator = context.validator("table", sample, plan.transform_budget)
    if validator is None:
        return SearchResult(replace(context.data, features=initial), fallback)

    settled = aim | target_transform(context, validator, initial, PROBES.first if initial else [BASELINE])
    base = settled.applied_to(plan.recipe)
    learned = learn_features(context, validator, base, initial) if initial else None
    context = replace(context, data=replace(context.data, features=learned.final if learned else None))
    if plan.budget != plan.transform_budget:  # other folds need features that their own validation rows did not weight
        validator = context.validator("own budget", context.sample(plan.budget), plan.budget) or validator
        learned = learn_weights(context, validator.using("again", []), base, learned.initial) if learned else None

    settled |= imbalance.default_threshold(plan, context.data)
    base, validator = settled.applied_to(plan.recipe), validator.using("search", learned.by_fold if learned else [])
    search = PatternSearch(validator, base, plan.fixed, context.scorer(validator, base, plan.metric), _moves(context))
    weights = imbalance.class_weights(plan, context.data)
    baseline, *starts = search.evaluate([BASELINE, *(each | weights for each in _starts(context, search, learned))])
    tops = _climb_each_kernel(search, starts or [baseline], plan.budget.coarse_grid)
    if math.isinf(search.scorer.loss(search.leader)):
        return SearchResult(context.data, fallback, search.trials)

    if linear_time.is_needed(context, search):
        result = _finish_in_linear_time(context, search)
    else:
        result = _finish_exactly(context, search, tops, baseline, learned)
    return replace(result, chosen=result.chosen | settled if result.validation else fallback)


def _finish_exactly(
    context: SearchContext, search: PatternSearch, tops: list[Trial], baseline: Trial, learned: LearnedFeatures | None
) -> SearchResult:
    if context.takes(Step.GAMMA_BISECTION):
        search.bisect_gamma(tops)
    if context.takes(Step.SQUARED_HINGE):
        _try_squared_hinge(context, search)
    search.refine(context.plan.budget.halvings)
    winner, larger_sample = compare_on_larger_sample(context, search, search.leader)
    validation = _last_steps(context, search, learned, winner)
    validation = validation._replace(
        baseline=baseline, larger_sample=None if validation.extrapolates else larger_sample
    )
    return SearchResult(context.data, validation.winner.candidate, search.trials, validation)


def _finish_in_linear_time(context: SearchContext, first: PatternSearch) -> SearchResult:
    plan, validator = context.plan, linear_time.large_validator(context, context.plan.transform_budget)
    if validator is None:
        return SearchResult(context.data, trials=first.trials)
    learned = linear_time.reweighted(context, validator, first.base)
    if plan.budget.folds or not plan.budget.oversample:
        validator = linear_time.large_validator(context, plan.budget) or validator
        learned = learned and learned._replace(by_fold=validator.by_fold(learned.final))
    search, winner = linear_time.search_in_linear_time(context, first, validator, learned)
    if winner is None:
        return SearchResult(context.data, trials=[*first.trials, *search.trials])
    if learned and winner.candidate.grids:  # a config without grids would not learn these weights again
        context = replace(context, data=replace(context.data, features=learned.final))
    validation = _last_steps(context, search, learned, winner)
    chosen = linear_time.at_full_size(context, search, validation.winner)
    return SearchResult(context.data, chosen, [*first.trials, *search.trials], validation)


def _last_steps(
    context: SearchContext, search: PatternSearch, learned: LearnedFeatures | None, favourite: Trial
) -> Validation:
    winner = linear_if_tied(search, favourite)
    extrapolates = winner is not favourite
    if context.takes(Step.FEATURE_SELECTION):
        winner = without_a_useless_time(context, search, winner)
        winner = select_columns(context, search, learned, winner) if learned else winner
    return Validation.of(winner, search.scorer, search.validator)._replace(extrapolates=extrapolates)


def _moves(context: SearchContext) -> int:
    return context.plan.budget.moves if context.takes(Step.PATTERN_SEARCH) else 0


def _starts(context: SearchContext, search: PatternSearch, learned: LearnedFeatures | None) -> list[Candidate]:
    """Returns a starting point for each kernel and each scale that suits it."""
    preprocessor = context.data.default_preprocessor
    if "preprocess.scale" in context.plan.fixed:
        laplacian = rbf = linear = [str(context.plan.recipe.preprocess.scale)]
    else:
        laplacian, rbf = ["learned" if learned else "minmax"], ["auto", "minmax"]
        if all(isinstance(spec, Vector) for spec in preprocessor.inputs) and isinstance(context.data.target, Classes):
            rbf.append("none")  # the parts of an embedding share a unit
        linear = rbf if preprocessor.sparse else ["auto"]
    starts = [search.start("laplacian", scale) for scale in laplacian]
    if learned:
        starts[0] |= learned.best.candidate
    starts += [search.start("rbf", scale) for scale in rbf if context.takes(Step.RBF_KERNEL)]
    starts += [search.start("linear", scale) for scale in linear if context.takes(Step.LINEAR_KERNEL)]
    if context.takes(Step.TREND) and context.time_input:  # only forward validation can support a trend
        starts += [replace(each, timestamps="trend") for each in starts if each.kernel != "laplacian"]
    return starts


def _climb_each_kernel(search: PatternSearch, starts: list[Trial], coarse_grid: bool) -> list[Trial]:
    """Returns the best trial of each kernel. The most promising kernel goes first, so that others can stop early."""
    scorer, tops = search.scorer, dict[str | None, Trial]()
    for start in scorer.ranked(starts):
        if (kernel := start.candidate.kernel) not in tops:
            rival = scorer.best(tops.values()) if tops else None
            tops[kernel] = search.climb(start, rival)
            if coarse_grid:
                tops[kernel] = scorer.best([tops[kernel], search.climb(search.coarse_grid(start), rival)])
    return list(tops.values())


def _try_squared_hinge(context: SearchContext, search: PatternSearch) -> None:
    """Climbs on from the best non-linear trial with the squared hinge, which ranks two noisy classes better."""
    best = search.best_of(*NON_LINEAR)
    if len(context.data.target.classes) != 2 or best is None:
        return
    start = search.allowed(replace(best.candidate, loss="squared_hinge"))
    if start.loss is None:  # the model has no hinge
        return
    if start.C:
        start = replace(start, C=max(rounded(SQUARED_HINGE_C * start.C), LEAST_C))
    rival = search.leader
    search.climb(search.trial(start), rival)
