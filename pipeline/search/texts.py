"""The automatic search for a table with text: a linear SVM, which must beat the best model without the text."""

import math
from dataclasses import replace

from pipeline.search import imbalance
from pipeline.search.candidate import Candidate, rounded
from pipeline.search.context import SearchContext
from pipeline.search.pattern_search import HOPELESS, PatternSearch, StepSize
from pipeline.search.plan import Step
from pipeline.search.result import SearchResult, Validation
from pipeline.search.tables import search_table
from pipeline.search.transforms import target_transform

TEXT_ROW_BYTES = 10_000  # the width that a budget's `sample_rows` are meant for: the n-grams of 400 characters
STEP_SIZES = {"linear": StepSize(2.5, 1.0)}  # set by hand with `make bench SUITE=text`


def search_with_text(context: SearchContext) -> SearchResult:
    texts, plan = context.data.default_preprocessor.texts, context.plan
    linear, text_may_be_useless = _search_linear(context, texts)
    if not text_may_be_useless:
        return linear
    other = search_table(replace(context, data=context.data.without(texts, plan.recipe.preprocess)))
    trials = [*linear.trials, *other.trials]
    if _beats(linear, other):
        return replace(linear, trials=trials)
    dropped = sorted({*texts, *(other.chosen.drop or ())})
    return replace(other, chosen=replace(other.chosen, drop=dropped), trials=trials)


def _search_linear(context: SearchContext, texts: list[str]) -> tuple[SearchResult, bool]:
    """Returns the best linear model, and whether one without the texts could match it."""
    plan = context.plan
    context, sample = context.first_sample(plan.budget, TEXT_ROW_BYTES)
    data, start = context.data, _start(context)
    validator = context.validator("text", sample, plan.budget, linear=True)
    if validator is None:
        return SearchResult(data, imbalance.fallback(plan, data) | start), False
    settled = target_transform(context, validator, None, replace(start, scale="auto"))
    settled |= imbalance.default_threshold(plan, data)
    base = settled.applied_to(plan.recipe)
    scorer = context.scorer(validator, base, plan.metric)
    search = PatternSearch(validator, base, plan.fixed, scorer, plan.budget.moves, STEP_SIZES)
    winner = search.climb(search.trial(start | imbalance.class_weights(plan, data)[0]))
    if math.isinf(scorer.loss(winner)):
        return SearchResult(data, imbalance.fallback(plan, data) | start, search.trials), False

    others = sorted({spec.name for spec in sample.inputs} - set(texts))
    if others and context.takes(Step.FEATURE_SELECTION):
        text_alone = search.trial(replace(winner.candidate, drop=others))
        winner = winner if scorer.beats(winner, text_alone) else text_alone
    chosen = winner.candidate | settled
    if chosen.C:  # a linear model's best C falls about with the square root of its rows
        chosen = replace(chosen, C=rounded(chosen.C * math.sqrt(validator.fit_rows / len(data))))
    result = SearchResult(data, chosen, search.trials, Validation.of(winner, scorer, validator))

    if not others or plan.keeps_texts:
        return result, False
    without = search.trial(replace(winner.candidate, drop=texts))
    return result, bool(without.failure) or scorer.loss(without) < HOPELESS * scorer.loss(winner)


def _start(context: SearchContext) -> Candidate:
    """Many classes go one against the rest: a pair of them has too few rows for a word to tell them apart."""
    multiclass = "rest" if len(context.data.target.classes) > 2 else None
    return Candidate(kernel="linear", C=1.0, multiclass=multiclass).without(context.plan.fixed)


def _beats(with_text: SearchResult, other: SearchResult) -> bool:
    assert with_text.validation is not None
    if other.validation is None:
        return True
    scorer = with_text.validation.scorer
    # The winner of a round on more rows need not be the best on these.
    rival = scorer.best(other.trials) if other.validation.larger_sample else other.validation.winner
    return scorer.beats(with_text.validation.winner, rival)
