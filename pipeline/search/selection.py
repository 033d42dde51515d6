"""The automatic search's last step: leaving out the columns that its winner is better without."""

from dataclasses import replace

from pipeline.features.selection import counters, sets_to_drop, uninformative_columns
from pipeline.search.candidate import Candidate
from pipeline.search.context import SearchContext
from pipeline.search.pattern_search import PatternSearch
from pipeline.search.transforms import LearnedFeatures
from pipeline.search.trials import Trial
from svm_core.stored.inputs import Calendar

MARGIN = 0.02  # of the validation error. By hand: a smaller lead often picked a set that then lost on the test rows
TIME_MARGIN = 0.1  # for a timestamp. Forward folds are noisy, and at 2% a useless one stayed on some nights of a month
# For the column of `data.time`. Folds look weeks ahead, and so understate what it is worth on the day after a refit.
OWN_TIME_MARGIN = 0.03
MANY_ROWS = 30_000  # that validate. On so many, any lead counts


def _margin(search: PatternSearch) -> float:
    return MARGIN if search.scorer.validation_rows < MANY_ROWS else 0.0


def without_a_useless_time(context: SearchContext, search: PatternSearch, winner: Trial) -> Trial:
    """The column of `data.time` stays a feature only if it clearly helps, since every caller must then send it."""
    names = {context.time_input} if context.time_input else set()
    return _dropped_unless_needed(search, winner, names, OWN_TIME_MARGIN)


def _dropped_unless_needed(search: PatternSearch, winner: Trial, names: set[str], margin: float) -> Trial:
    dropped = names.union(winner.candidate.drop or ())
    if not names or len(dropped) == len(search.validator.sample.inputs):
        return winner
    without = search.trial(replace(winner.candidate, drop=sorted(dropped)))
    return winner if search.scorer.beats(winner, without, margin) else without


def select_columns(context: SearchContext, search: PatternSearch, learned: LearnedFeatures, winner: Trial) -> Trial:
    """Drops a set of uninformative columns if the winner does clearly better without them.

    An uninformative counter goes whatever the score says, because all later rows will lie beyond its range. They
    may lie beyond a timestamp's too, so an uninformative one stays only if it clearly helps.
    """
    sample, data = search.validator.sample, context.data
    uninformative = uninformative_columns(learned.final, sample.labelled)
    timestamps = {spec.name for spec in sample.inputs if isinstance(spec, Calendar)} - {context.time_input}
    winner = _dropped_unless_needed(search, winner, uninformative & timestamps, TIME_MARGIN)
    dropped = uninformative & counters(sample.inputs, sample.labelled, data.rows.statistics.columns, len(data))
    dropped |= set(winner.candidate.drop or ())
    if 0 < len(dropped) < len(sample.inputs):
        without = search.trial(replace(winner.candidate, drop=sorted(dropped)))
        winner = winner if without.failure else without
    choices = sets_to_drop(learned.importance, uninformative, dropped)
    return search.improved(winner, [Candidate(drop=each) for each in choices], _margin(search))
