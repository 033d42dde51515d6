"""The automatic search where an exact kernel would take too long: it chooses among models whose time is linear.

Those are the Laplacian kernel by random binning, an RBF model on a budget of vectors, and the linear kernel. They are
compared on many more rows than an exact kernel could be.
"""

from dataclasses import replace

from pipeline.config.schema import Recipe
from pipeline.search.candidate import Candidate, rounded
from pipeline.search.context import SearchContext
from pipeline.search.cross_validation import SQUARED_LOSS_COST, CrossValidator
from pipeline.search.pattern_search import CLOSE, NON_LINEAR, PatternSearch
from pipeline.search.plan import Budget, Step
from pipeline.search.transforms import LearnedFeatures, Probes, learn_weights
from pipeline.search.trials import TIE, Trial
from svm_core.binned.drawing import MOST_CUTS

# An exact fit's work is rows x support vectors x the work of a kernel value. A core does about 3e10 of it in a second.
MOST_WORK = 1e11  # from here on, binning is the faster, with its longer search
MOST_RBF_WORK = 1e13  # where RBF clearly wins, as on pixels, a budget of vectors costs quality. So it comes later
EXACT_ROWS = 60_000  # on so few the work is bounded anyway, and a small sample overstates their support vectors

SAMPLE = Budget(sample_rows=160_000, fit_rows=110_000, validation_rows=20_000, moves=3)
ROW_BYTES = 400  # the width that its `sample_rows` are meant for, which makes it 64 MB
# These were set by hand with `make bench SUITE=large`.
TRIAL_GRIDS, GRIDS = 512, 2048
MANY_CLASSES_SHARE = 4  # such a model gets a quarter of the grids, since each cell has a weight for each class
GAMMA_GROWTH = 0.1  # the best gamma grows as this power of rows x grids
TRIAL_VECTORS, VECTORS = 512, 2048
# These are for rows of weight 1. A binned fit's epochs grow with C times the weight, and many rows do with a small C.
C_RANGE = (1 / 256, 1.0)
# C and gamma, for metric learning on noisy rows and on clean ones. Configs hold these names.
PROBES = {"binned_smooth": (1 / 16, 1.0), "binned_flexible": (1 / 4, 4.0)}


def is_needed(context: SearchContext, search: PatternSearch) -> bool:
    """Tells whether the config asks for a binned model, or the best kernel model so far would take too long."""
    model, rows = context.plan.recipe.model, len(context.data)
    if model.grids:
        return True
    best, laplacian = search.best_of(*NON_LINEAR), search.best_of("laplacian")
    if not (best and context.takes(Step.LINEAR_TIME)) or rows <= EXACT_ROWS:
        return False
    work = _exact_work(context, best, search.validator.fit_rows)
    if len(context.data.target.classes) == 2 and context.takes(Step.SQUARED_HINGE):  # which is still to be tried
        work *= SQUARED_LOSS_COST
    is_clearly_rbf = laplacian is None or CLOSE * search.scorer.loss(best) < search.scorer.loss(laplacian)
    return work > (MOST_RBF_WORK if is_clearly_rbf else MOST_WORK)


def may_be_slow(context: SearchContext, trial: Trial, fit_rows: int) -> bool:
    """Tells whether an exact fit of this trial's candidate takes so long that a search might not choose it."""
    is_large = context.takes(Step.LINEAR_TIME) and len(context.data) > EXACT_ROWS
    return is_large and _exact_work(context, trial, fit_rows) > MOST_WORK


def _exact_work(context: SearchContext, trial: Trial, fit_rows: int) -> float:
    return trial.cost * len(context.data) ** 2 / fit_rows


def fallback(context: SearchContext) -> Candidate:
    """Returns what keeps the plain model's time linear, if a search has come to nothing."""
    asked = context.plan.recipe.model.grids
    if not (asked or (context.takes(Step.LINEAR_TIME) and len(context.data) > EXACT_ROWS)):
        return Candidate()
    if context.data.default_preprocessor.sparse:
        return Candidate(kernel="linear")
    C = rounded(PROBES["binned_flexible"][0] / _mean_weight(context))
    return (_binned(context, asked if isinstance(asked, int) else _grids(context, GRIDS)) | Candidate(C=C)).without(
        context.plan.fixed
    )


def large_validator(context: SearchContext, like: Budget, name: str = "table") -> CrossValidator | None:
    """It takes its folds and the shares of the classes from the budget `like`."""
    most_rows = context.plan.transform_budget.max_rows
    budget = replace(SAMPLE, max_rows=most_rows, folds=like.folds, oversample=like.oversample)
    name = f"{name}, linear time, {like.folds} folds, oversampled {like.oversample}"
    return context.validator(name, context.sample(budget, ROW_BYTES), budget, linear=True)


def reweighted(context: SearchContext, validator: CrossValidator, base: Recipe) -> LearnedFeatures | None:
    """Goes on with metric learning on a binned model. A small sample cannot tell a weak column from a useless one."""
    if context.data.features is None:
        return None
    families = [
        {name: Candidate(C=rounded(C / _mean_weight(context)), gamma=gamma)} for name, (C, gamma) in PROBES.items()
    ]
    probes = Probes(families, rounds=2, grids=_grids(context, TRIAL_GRIDS))
    return learn_weights(context, validator, base, context.data.features, probes)


def search_in_linear_time(
    context: SearchContext, first: PatternSearch, validator: CrossValidator, learned: LearnedFeatures | None
) -> tuple[PatternSearch, Trial | None]:
    """Returns the search on the large sample, and its winner unless all fail. `first` is that of the exact kernels."""
    least, most = (each / _mean_weight(context) for each in C_RANGE)
    search = PatternSearch(
        validator.using("search", learned.by_fold if learned else []),
        first.base,
        first.fixed,
        first.scorer._replace(validation_rows=validator.validation_rows),
        min(first.moves, SAMPLE.moves),
        c_range=(least, most),
        rung=1,
    )
    start = _binned_start(context, first, learned, most)
    top = _most_flexible_tie(context, search, search.climb(search.trial(start))) if start else None
    binned = [top] if top and not top.failure else []
    others = [] if binned and context.plan.recipe.model.grids else _other_starts(first, has_binned=bool(binned))
    fitted = [trial for trial in (*binned, *search.evaluate(others)) if not trial.failure]
    if not fitted:
        return search, None
    best = search.scorer.best(fitted)
    return search, best if search.scorer.beats(best, fitted[0]) else fitted[0]


def at_full_size(context: SearchContext, search: PatternSearch, winner: Trial) -> Candidate:
    """Returns the winner with the grids or the vectors of the last fit."""
    chosen, asked = winner.candidate, context.plan.recipe.model.grids
    if chosen.max_vectors:
        return replace(chosen, max_vectors=VECTORS)
    if not chosen.grids:
        return chosen
    grids = asked if isinstance(asked, int) else _grids(context, GRIDS)
    if not (chosen.gamma and chosen.scale == "learned" and context.data.features):  # only their ranges are known
        return replace(chosen, grids=grids)
    growth = (len(context.data) / search.validator.fit_rows * grids / chosen.grids) ** GAMMA_GROWTH
    most = max(chosen.gamma, 0.99 * MOST_CUTS / context.data.features.weights.sum())
    return replace(chosen, grids=grids, gamma=rounded(min(chosen.gamma * growth, most)))


def _mean_weight(context: SearchContext) -> float:
    return float(context.data.class_totals.sum() / len(context.data))


def _binned(context: SearchContext, grids: int) -> Candidate:
    """Coordinate descent converges far sooner on a squared loss, which a regression has already."""
    loss = "squared_hinge" if len(context.data.target.classes) > 1 else None
    return Candidate(kernel="laplacian", grids=grids, loss=loss)


def _grids(context: SearchContext, count: int) -> int:
    return count // MANY_CLASSES_SHARE if len(context.data.target.classes) > 2 else count


def _most_flexible_tie(context: SearchContext, search: PatternSearch, top: Trial) -> Trial:
    """The error is often flat around the top. If the last fit has many more rows, they pay for a narrower kernel."""
    if len(context.data) < 2 * search.validator.fit_rows:
        return top
    loss = search.scorer.loss
    ties = [trial for trial in search.trials if loss(trial) <= loss(top) + TIE * min(loss(top), 0.2)]
    return max(ties, key=lambda trial: (trial.candidate.gamma or 0, trial.candidate.C or 0))


def _binned_start(
    context: SearchContext, first: PatternSearch, learned: LearnedFeatures | None, most_c: float
) -> Candidate | None:
    """Returns None for sparse rows, which grids cannot take."""
    laplacian = first.best_of("laplacian")
    if laplacian is None or context.data.preprocessor(laplacian.candidate.applied_to(first.base).preprocess).sparse:
        return None
    start = laplacian.candidate | _binned(context, _grids(context, TRIAL_GRIDS))
    return start | learned.best.candidate if learned else replace(start, C=rounded(most_c / 4))


def _other_starts(first: PatternSearch, has_binned: bool) -> list[Candidate]:
    """More rows favour the Laplacian kernel, so another is tried only if it led on few."""
    leader, found = first.leader.candidate.kernel, []
    if (rbf := first.best_of("rbf")) and (leader == "rbf" or not has_binned):
        found.append(replace(rbf.candidate, max_vectors=TRIAL_VECTORS))
    if (linear := first.best_of("linear")) and (
        leader == "linear" or first.validator.sample.times is not None or not has_binned
    ):
        found.append(linear.candidate)
    return found
