"""The automatic search for a table with text. It chooses among three models.

They are a linear SVM on TF-IDF and the other columns; the best model without the text; and a kernel model that reads
each text as the scores of a linear SVM.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from pipeline.features.initial import can_learn_transforms
from pipeline.features.text_score import predicts_target
from pipeline.search import imbalance, regression
from pipeline.search.candidate import Candidate, rounded
from pipeline.search.context import SearchContext
from pipeline.search.pattern_search import HOPELESS, PatternSearch, StepSize
from pipeline.search.plan import Step
from pipeline.search.result import SearchResult, Validation
from pipeline.search.sample import Sample
from pipeline.search.selection import without_a_useless_time
from pipeline.search.tables import search_table
from pipeline.search.text_scores import TEXT_ROW_BYTES, for_text_scores, rows_for_scores
from pipeline.search.transforms import target_transform
from pipeline.search.trials import TIE, Trial

STEP_SIZES = {"linear": StepSize(2.5, 1.0)}  # set by hand with `make bench SUITE=text`
SCORES_MARGIN = 0.03  # of the loss, as for feature crosses. A smaller lead is often chance, and a kernel is slower
LEARNING_CURVE = 0.16  # a text's loss falls as its rows to this power: clothing_reviews, from 1,500 rows to 18,000


class _Linear(NamedTuple):
    """The best linear model, and which of the other two could match it."""

    result: SearchResult
    text_may_be_useless: bool = False
    others_help: bool = False


def search_with_text(context: SearchContext) -> SearchResult:
    texts = context.data.default_preprocessor.texts
    if context.plan.recipe.model.grids and _can_score_texts(context):  # only scores can be binned
        return _search_on_scores(context)
    sampled, sample = context.first_sample(context.plan.budget, TEXT_ROW_BYTES)
    linear = _search_linear(sampled, sample, texts)
    best = _try_without_text(context, texts, linear.result) if linear.text_may_be_useless else linear.result
    if linear.others_help and _scores_may_help(context, sample):
        return _try_text_scores(context, texts, best)
    return best


def _try_without_text(context: SearchContext, texts: list[str], linear: SearchResult) -> SearchResult:
    other = search_table(replace(context, data=context.data.without(texts, context.plan.recipe.preprocess)))
    trials = [*linear.trials, *other.trials]
    if _beats(linear, other):
        return replace(linear, trials=trials)
    dropped = sorted({*texts, *(other.chosen.drop or ())})
    return replace(other, chosen=replace(other.chosen, drop=dropped), trials=trials)


def _scores_may_help(context: SearchContext, sample: Sample) -> bool:
    """One linear fit tells whether a text is more than noise, which saves a whole search where it is not."""
    if not (context.takes(Step.TEXT_SCORES) and _can_score_texts(context)):
        return False
    texts = [spec for spec in sample.inputs if spec.name in context.data.default_preprocessor.texts]
    return any(predicts_target(spec, sample.labelled) for spec in texts)


def _can_score_texts(context: SearchContext) -> bool:
    return context.takes(Step.LEARNED_TRANSFORMS) and can_learn_transforms(context.data.default_preprocessor)


def _search_on_scores(context: SearchContext) -> SearchResult:
    """Searches as for `preprocess.scale=learned` with the Laplacian kernel."""
    plan, learned = context.plan, Candidate(scale="learned")
    steps, fixed = plan.steps - {Step.RBF_KERNEL, Step.LINEAR_KERNEL}, plan.fixed | {"preprocess.scale"}
    recipe = plan.recipe.model_copy(update={"preprocess": learned.applied_to(plan.recipe).preprocess})
    own_plan = replace(plan, recipe=recipe, fixed=fixed, steps=steps)
    scored = search_table(for_text_scores(replace(context, plan=own_plan)))
    validation = scored.validation and scored.validation._replace(baseline=None)  # which read the scores too
    return replace(scored, chosen=scored.chosen | learned, validation=validation)


def _try_text_scores(context: SearchContext, texts: list[str], best: SearchResult) -> SearchResult:
    """Takes the model on the texts' scores if it clearly wins."""
    plan, data, scored = context.plan, context.data, _search_on_scores(context)
    trials, dropped = [*best.trials, *scored.trials], set(texts).intersection(scored.chosen.drop or ())

    # A linear model will learn the text from all the rows, and the scores from a bounded number of them.
    handicap = (rows_for_scores(data) / len(data)) ** LEARNING_CURVE if best.data.default_preprocessor.texts else 1.0
    keeps_enough = not dropped if plan.keeps_texts else len(dropped) < len(texts)
    if not (scored.validation and keeps_enough and _beats(scored, best, 1 - (1 - SCORES_MARGIN) * handicap)):
        return replace(best, trials=trials)
    return replace(scored, trials=trials)


def _search_linear(context: SearchContext, sample: Sample, texts: list[str]) -> _Linear:
    plan = context.plan
    data, start, aim = context.data, _start(context), regression.default_aim(plan, context.data)
    validator = context.validator("text", sample, plan.budget, linear=True)
    if validator is None:
        return _Linear(SearchResult(data, imbalance.fallback(plan, data) | start | aim))
    settled = aim | target_transform(context, validator, None, [replace(start, scale="auto")])
    settled |= imbalance.default_threshold(plan, data)
    base = settled.applied_to(plan.recipe)
    scorer = context.scorer(validator, base, plan.metric)
    search = PatternSearch(validator, base, plan.fixed, scorer, plan.budget.moves, STEP_SIZES)
    winner = search.climb(search.trial(start | imbalance.class_weights(plan, data)))
    if math.isinf(scorer.loss(winner)):
        return _Linear(SearchResult(data, imbalance.fallback(plan, data) | start | aim, search.trials))

    others = sorted({spec.name for spec in sample.inputs} - set(texts))
    if others and context.takes(Step.FEATURE_SELECTION):
        text_alone = search.trial(replace(winner.candidate, drop=others))
        winner = winner if scorer.beats(winner, text_alone) else text_alone
        winner = without_a_useless_time(context, search, winner)
    chosen = winner.candidate | settled
    if chosen.C:  # a linear model's best C falls about with the square root of its rows
        chosen = replace(chosen, C=rounded(chosen.C * math.sqrt(validator.fit_rows / len(data))))
    if chosen.target == "log":  # fitted on the sample that a config which names this model draws
        named = replace(context, data=data.without(chosen.drop or [], plan.recipe.preprocess))
        data = data.with_target(named.first_sample(plan.transform_budget)[0].data.target)
    result = SearchResult(data, chosen, search.trials, Validation.of(winner, scorer, validator))

    others_help = bool(set(others).difference(winner.candidate.drop or ()))
    if not others or plan.keeps_texts:
        return _Linear(result, others_help=others_help)
    without = search.trial(replace(winner.candidate, drop=texts))
    return _Linear(result, bool(without.failure) or scorer.loss(without) < HOPELESS * scorer.loss(winner), others_help)


def _start(context: SearchContext) -> Candidate:
    """Many classes go one against the rest: a pair of them has too few rows for a word to tell them apart."""
    multiclass = "rest" if len(context.data.target.classes) > 2 else None
    return Candidate(kernel="linear", C=1.0, multiclass=multiclass).without(context.plan.fixed)


def _beats(with_text: SearchResult, other: SearchResult, margin: float = TIE) -> bool:
    assert with_text.validation is not None
    if other.validation is None:
        return True
    scorer = with_text.validation.scorer
    return scorer.beats(_on_first_sample(with_text), _on_first_sample(other), margin)


def _on_first_sample(result: SearchResult) -> Trial:
    """Returns the winner's trial, or the best of the first sample if the search went on to more rows."""
    validation = result.validation
    assert validation is not None
    if validation.larger_sample or validation.winner.rung:
        return validation.scorer.best(trial for trial in result.trials if not trial.rung)
    return validation.winner
