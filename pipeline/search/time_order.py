"""Finding `data.time`: a time column that orders the rows, along which a model does not carry over.

A model serves rows that come after its own. Where those are clearly harder than shuffled ones, shuffled folds would
reward a model for remembering its neighbours in time.
"""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.learners.training_set import TrainingSet
from pipeline.search.candidate import Candidate
from pipeline.search.context import LEAST_ROWS, SearchContext
from pipeline.search.cross_validation import CrossValidator, FoldData
from pipeline.search.folds import Fold, trimmed
from pipeline.search.noise import sampling_error
from pipeline.search.pattern_search import PatternSearch
from pipeline.search.plan import SearchPlan
from pipeline.search.sample import Sample
from pipeline.search.transforms import probe_recipe
from pipeline.search.trials import TrialLog
from svm_core.monitor import Monitor
from svm_core.stored.inputs import Calendar
from svm_core.stored.matrices import Array

ORDERED = 0.9  # the rank correlation with the rows' places, either way. Late rows and unsorted files still pass it
LATER_SHARE = 0.25  # of the rows, as about a holdout
LEAST_TIMES = 10  # distinct ones, so that five folds in time can be cut
# The forward error must exceed the shuffled one by this share, plus two standard errors, and by this much. By hand.
LEAST_EXCESS, LEAST_LEAD = 0.1, 0.01
RISES = 0.5  # the rank correlation from which one time rises with another, as a delivery's with its order's. By hand
BIRTH = re.compile(r"birth|geburt|naissance|nacimiento|(?<![a-z])(dob|born|bday)(?![a-z])")


class FoundTime(NamedTuple):
    column: str
    seconds: Array  # of a sample's rows, on the column's own clock
    metric: str = ""  # empty if the column was `known`, so that no probe was fitted
    shuffled: float = math.nan  # a probe's score on later rows, when it has trained on their neighbours too
    forward: float = math.nan  # and when it has trained on earlier rows alone


def find_time(
    data: TrainingSet,
    plan: SearchPlan,
    first_tested: Callable[[str], float | None],
    known: Callable[[], str | None] = lambda: None,
) -> FoundTime | None:
    """`first_tested` gives a column's earliest time in `data.test`, in seconds, or None without such files.

    Those files show what service looks like, so with them a column counts if they come later, whatever the rows' order.
    `known` gives the column that was found for the champion. It is taken again as long as it orders the rows.
    """
    preprocessor, summaries = data.default_preprocessor, data.rows.statistics.columns
    dated = (spec.name for spec in preprocessor.inputs if isinstance(spec, Calendar) and spec.has_date)
    names = [name for name in dated if name not in plan.hidden_columns]
    if not names or len(data) < LEAST_ROWS / LATER_SHARE:
        return None
    unwanted = [*plan.hidden_columns, *preprocessor.texts]
    context = SearchContext(data.without(unwanted, plan.recipe.preprocess), plan, TrialLog(Monitor()))
    context, sample = context.first_sample(plan.transform_budget)
    times = pd.DataFrame({name: sample.columns[name][:, Calendar.DATE] for name in names}, index=sample.row_ids)
    ordering = {name: _ordering(times, name, first_tested(name)) for name in names}
    ordered = [name for name in names if ordering[name] >= ORDERED]
    if not ordered:
        return None
    held = known()
    name = max(ordered, key=lambda name: (name == held, summaries[name].count.min(), ordering[name]))  # few nulls first
    rows = np.flatnonzero(_is_usual(times[name]))
    if len(rows) < min(LEAST_ROWS / LATER_SHARE, len(sample) / 2):
        return None
    seconds = times[name].to_numpy()[rows]
    return FoundTime(name, seconds) if name == held else _compare(context, sample[rows], name, seconds)


def _ordering(times: pd.DataFrame, name: str, first_tested: float | None) -> float:
    """Returns how well the column orders the rows that have a time, from 0 to 1. The index holds the rows' places."""
    seconds = times[name].dropna()
    if seconds.nunique() < LEAST_TIMES:
        return 0.0
    if first_tested is not None:
        return float(np.mean(seconds <= first_tested))
    if _names_a_birth(name) or any(_is_long_before(times[name], times[other]) for other in times if other != name):
        return 0.0
    return abs(_rank_correlation(seconds.to_numpy(), seconds.index.to_numpy()))


def _names_a_birth(name: str) -> bool:
    return bool(BIRTH.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _is_long_before(seconds: pd.Series, other: pd.Series) -> bool:
    """Whether the other time is always later and does not rise with this one, as a visit's beside a date of joining."""
    both = (seconds.notna() & other.notna()).to_numpy()
    first, second = seconds.to_numpy()[both], other.to_numpy()[both]
    if 2 * len(first) < seconds.count() or min(len(np.unique(each)) for each in (first, second)) < LEAST_TIMES:
        return False
    return bool((second >= first).all()) and _rank_correlation(first, second) < RISES


def _rank_correlation(first: Array, second: Array) -> float:
    return float(pd.Series(first).rank().corr(pd.Series(second).rank()))


def _is_usual(seconds: pd.Series) -> Array:
    """False for nulls, and for far dates such as 9999-12-31, beside which a probe could not tell the others apart."""
    low, high = seconds.quantile([0.05, 0.95])
    return np.asarray(seconds.between(2 * low - high, 2 * high - low))


def _compare(context: SearchContext, sample: Sample, name: str, seconds: Array) -> FoundTime | None:
    """Validates twice on half of the later rows: after a fit on earlier rows, and on as many from all times."""
    assert sample.groups is not None
    is_later = seconds > np.quantile(seconds, 1 - LATER_SHARE)
    validates = is_later & (sample.groups % 2 == 0)
    rows = min(context.plan.transform_budget.fit_rows // 2, int(np.sum(~is_later)))
    sides = (Fold(np.flatnonzero(trains), np.flatnonzero(validates)) for trains in (~validates, ~is_later))
    folds = [fold for each in sides if (fold := trimmed(each, sample, rows))]
    if len(folds) < 2:
        return None
    validator = CrossValidator("time", context.data.engine, context.log, FoldData(sample, folds))
    base = Candidate(target="plain").applied_to(probe_recipe(context, context.plan.recipe))
    scorer = context.scorer(validator, base)
    search = PatternSearch(validator, base, frozenset(), scorer, moves=0)
    trial = search.trial(search.start("laplacian", "minmax"))
    shuffled, forward = (score.metrics.get(scorer.metric, math.nan) for score in trial.scores)
    error = 1 - shuffled
    is_clearly_worse = shuffled - forward > max(LEAST_LEAD, LEAST_EXCESS * error + _chance(sample[validates], error))
    return FoundTime(name, seconds, scorer.metric, shuffled, forward) if is_clearly_worse else None


def _chance(validation: Sample, error: float) -> float:
    """Returns about two standard errors of this error. A ROC AUC is only as certain as the rarer class allows."""
    classes = len(validation.target.classes)
    rows = np.bincount(validation.codes, minlength=2).min() if classes == 2 else len(validation)
    return 2 * sampling_error(error, rows, of_classes=classes > 1)
