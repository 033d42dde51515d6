"""The automatic search where an exact kernel would take too long: it chooses among models whose time is linear.

Those are the Laplacian kernel by random binning, an RBF model on a budget of vectors, and the linear kernel. They are
compared on many more rows than an exact kernel could be.
"""

from dataclasses import replace

from pipeline.config.schema import Recipe
from pipeline.features.transforms import FeatureSet
from pipeline.search.candidate import Candidate, rounded
from pipeline.search.context import SearchContext
from pipeline.search.cross_validation import SQUARED_LOSS_COST, CrossValidator
from pipeline.search.pattern_search import CLOSE, PatternSearch
from pipeline.search.plan import Budget, Step
from pipeline.search.transforms import LearnedFeatures, Probes, learn_weights
from pipeline.search.trials import TIE, Trial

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
SMOOTH, FLEXIBLE = Candidate(C=0.0625, gamma=1.0), Candidate(C=0.25, gamma=4.0)  # for metric learning


def needs_linear_time(context: SearchContext, search: PatternSearch) -> bool:
    """Tells whether the config asks for a binned model, or the best kernel model so far would take too long."""
    model, rows = context.plan.recipe.model, len(context.data)
    if model.grids:
        return True
    kernels = [trial for trial in search.trials if trial.candidate.kernel != "linear" and not trial.failure]
    if not (kernels and context.takes(Step.LINEAR_TIME)) or rows <= EXACT_ROWS:
        return False
    best, laplacian = search.scorer.best(kernels), _best_of(search, "laplacian")
    work = best.cost * rows**2 / search.validator.fit_rows
    if len(context.data.target.classes) == 2 and context.takes(Step.SQUARED_HINGE):  # which is still to be tried
        work *= SQUARED_LOSS_COST
    is_clearly_rbf = laplacian is None or CLOSE * search.scorer.loss(best) < search.scorer.loss(laplacian)
    return work > (MOST_RBF_WORK if is_clearly_rbf else MOST_WORK)


def large_validator(context: SearchContext) -> CrossValidator | None:
    budget = replace(SAMPLE, max_rows=context.plan.transform_budget.max_rows)
    return context.validator("linear time", context.sample(budget, ROW_BYTES), budget, linear=True)


def reweighted(
    context: SearchContext, validator: CrossValidator, base: Recipe, features: FeatureSet
) -> LearnedFeatures:
    """Goes on with metric learning on a binned model. A small sample cannot tell a weak column from a useless one."""
    return learn_weights(
        context, validator, base, features, Probes([[SMOOTH], [FLEXIBLE]], 2, _grids(context, TRIAL_GRIDS))
    )


def search_in_linear_time(
    context: SearchContext, first: PatternSearch, validator: CrossValidator, learned: LearnedFeatures | None
) -> tuple[PatternSearch, Trial]:
    """Returns the search on the large sample, and its winner. `first` is the search of the exact kernels."""
    scorer = first.scorer._replace(validation_rows=validator.validation_rows)
    validator = validator.using("search", learned.by_fold if learned else [])
    search = replace(first, validator=validator, scorer=scorer, moves=min(first.moves, SAMPLE.moves), rung=1, trials=[])
    binned = _binned_start(context, first, learned)
    others = [] if binned and context.plan.recipe.model.grids else _other_starts(first, has_binned=bool(binned))
    top = _most_flexible_tie(context, search, search.climb(search.trial(binned))) if binned else None
    best = scorer.best([*search.evaluate(others), *filter(None, [top])])
    return search, top if top and not scorer.beats(best, top) else best


def at_full_size(context: SearchContext, search: PatternSearch, winner: Trial) -> Candidate:
    """Returns the winner with the grids or the vectors of the last fit."""
    chosen, asked = winner.candidate, context.plan.recipe.model.grids
    if chosen.max_vectors:
        return replace(chosen, max_vectors=VECTORS)
    if not chosen.grids:
        return chosen
    grids = asked if isinstance(asked, int) else _grids(context, GRIDS)
    growth = (len(context.data) / search.validator.fit_rows * grids / chosen.grids) ** GAMMA_GROWTH
    return replace(chosen, grids=grids, gamma=rounded(chosen.gamma * growth) if chosen.gamma else None)


def _grids(context: SearchContext, count: int) -> int:
    return count // MANY_CLASSES_SHARE if len(context.data.target.classes) > 2 else count


def _most_flexible_tie(context: SearchContext, search: PatternSearch, top: Trial) -> Trial:
    """The error is often flat around the top. If the last fit has many more rows, they pay for a narrower kernel."""
    if len(context.data) < 2 * search.validator.fit_rows:
        return top
    loss = search.scorer.loss
    ties = [trial for trial in search.trials if loss(trial) <= loss(top) + TIE * min(loss(top), 0.2)]
    return max(ties, key=lambda trial: (trial.candidate.gamma or 0, trial.candidate.C or 0))


def _binned_start(context: SearchContext, first: PatternSearch, learned: LearnedFeatures | None) -> Candidate | None:
    """Grids need dense rows. Coordinate descent converges far sooner on a squared loss."""
    laplacian = _best_of(first, "laplacian")
    if laplacian is None or context.data.preprocessor(laplacian.candidate.applied_to(first.base).preprocess).sparse:
        return None
    loss = "squared_hinge" if len(context.data.target.classes) > 1 else None
    start = laplacian.candidate | Candidate(grids=_grids(context, TRIAL_GRIDS), loss=loss)
    return start | learned.best.candidate if learned else replace(start, C=start.C and min(start.C, 1.0))


def _other_starts(first: PatternSearch, has_binned: bool) -> list[Candidate]:
    """More rows favour the Laplacian kernel, so another is tried only if it led on few."""
    leader, found = first.leader.candidate.kernel, []
    if (rbf := _best_of(first, "rbf")) and (leader == "rbf" or not has_binned):
        found.append(replace(rbf.candidate, max_vectors=TRIAL_VECTORS))
    if (linear := _best_of(first, "linear")) and (
        leader == "linear" or first.validator.sample.times is not None or not has_binned
    ):
        found.append(linear.candidate)
    return found


def _best_of(search: PatternSearch, kernel: str) -> Trial | None:
    own = [trial for trial in search.trials if trial.candidate.kernel == kernel and not trial.failure]
    return search.scorer.best(own) if own else None
