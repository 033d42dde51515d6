"""The automatic search's second round: its best candidates on more rows, which can pay for a more flexible model."""

import math
from dataclasses import replace

from pipeline.search.candidate import Candidate
from pipeline.search.context import SearchContext
from pipeline.search.cross_validation import CrossValidator
from pipeline.search.pattern_search import CLOSE, PatternSearch
from pipeline.search.plan import Budget, Step
from pipeline.search.result import LargerSample
from pipeline.search.trials import Trial

MOST_SHARE = 0.4  # of the training rows. A fit's time grows with their square, so a trial costs a sixth of the last fit
# These were set by hand on the quality suite.
LEAST_GROWTH, MOST_GROWTH = 1.8, 4  # of the rows that a candidate is fitted on
LEAST_ACTUAL_GROWTH = 1.5  # once wide rows have shrunk the sample
VALIDATION_ROWS, LEAST_CLASS_ROWS, MOVES = 3000, 200, 3
MARGIN = 0.03  # of the loss, to replace the leader. A smaller lead is often chance


def compare_on_larger_sample(
    context: SearchContext, search: PatternSearch, favourite: Trial
) -> tuple[Trial, LargerSample | None]:
    """Returns the new winner, as its trial on the first sample, and the record of this round.

    If the table has too few rows for a larger sample, it returns the `favourite` and None.
    """
    leader, rivals = favourite.candidate, _rivals(search, favourite)
    is_open = context.takes(Step.LARGER_SAMPLE) and (rivals or search.more_flexible(leader))
    larger = _search_on_more_rows(context, search) if is_open else None
    if larger is None:
        return favourite, None
    few, more = search.validator.fit_rows, larger.validator.fit_rows
    # We extrapolate each candidate's learning curve at half its measured slope, but never by more than was measured.
    reach = min(1.0, math.log(len(context.data) / more) / math.log(more / few) / 2)
    if search.base.model.max_vectors:  # such a model cannot grow with its rows
        reach = 0.0

    def extrapolated_loss(candidate: Candidate) -> float:
        """One row's worth is added, so that chance does not decide among nearly perfect models."""
        if (small := search.trial(candidate)).failure or small.degenerate:
            return math.inf
        slack = 1 / larger.scorer.validation_rows if larger.scorer.direction > 0 else 1e-300
        before, after = search.scorer.loss(small) + slack, larger.scorer.loss(larger.trial(candidate)) + slack
        return float(after * (after / before) ** reach) if math.isfinite(before) else math.inf

    for _ in range(MOVES):
        candidates, rivals = [leader, *rivals, *search.more_flexible(leader)], []
        for each in (search, larger):  # in one batch, for the workers to share
            each.evaluate(candidates)
        best = min(candidates, key=extrapolated_loss)
        if not extrapolated_loss(best) < (loss := extrapolated_loss(leader)) - MARGIN * _at_stake(search, loss):
            break
        leader = best
    found = LargerSample(more, larger.trial(favourite.candidate), larger.trial(leader), larger.trials)
    return search.trial(leader), found


def _at_stake(search: PatternSearch, loss: float) -> float:
    """Returns the error, or on a noisy table the score, which is then the smaller: an R² of 0.25 has little to gain."""
    if math.isinf(loss):
        return 0.0
    return min(loss, max(1 - loss, 0.1)) if search.scorer.direction > 0 else loss


def _search_on_more_rows(context: SearchContext, search: PatternSearch) -> PatternSearch | None:
    first = context.plan.budget
    rows = min(MOST_GROWTH * first.fit_rows, MOST_SHARE * len(context.data), (first.max_rows or math.inf) / 1.5)
    if rows < LEAST_GROWTH * first.fit_rows:
        return None
    budget = Budget(int(1.5 * rows), int(rows), VALIDATION_ROWS, MOVES, oversample=first.oversample)
    validator = context.validator("larger sample", context.sample(budget), budget)
    if validator is None or not _tells_more(validator, search.validator):
        return None
    features = validator.by_fold(context.data.features)
    scorer = search.scorer._replace(validation_rows=validator.validation_rows)
    return replace(search, validator=validator.using("search", features), scorer=scorer, rung=1, trials=[])


def _tells_more(validator: CrossValidator, first: CrossValidator) -> bool:
    """A sample of wide rows can hardly grow, and a few rows of a rare class would leave the round to chance."""
    if len(validator.sample.target.classes) == 2 and validator.telling_rows < LEAST_CLASS_ROWS:
        return False
    return validator.fit_rows >= LEAST_ACTUAL_GROWTH * first.fit_rows


def _rivals(search: PatternSearch, favourite: Trial) -> list[Candidate]:
    """Returns the best candidate of each other non-linear kernel and loss, if it came close."""
    loss, best = search.scorer.loss, dict[tuple[str | None, str | None], Candidate]()
    for trial in search.scorer.ranked(search.trials):
        other = trial.candidate
        if (
            other.family != favourite.candidate.family
            and other.kernel != "linear"
            and loss(trial) < CLOSE * loss(favourite)
        ):
            best.setdefault(other.family, other)
    return list(best.values())
