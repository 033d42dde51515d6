"""Finding `data.time`: a time column that orders the rows, along which a model does not carry over.

A model serves rows that come after its own. Where those are clearly harder than shuffled ones, shuffled folds would
reward a model for remembering its neighbours in time.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.learners.training_set import TrainingSet
from pipeline.search.candidate import Candidate
from pipeline.search.context import LEAST_ROWS, SearchContext
from pipeline.search.cross_validation import CrossValidator, FoldData
from pipeline.search.folds import Fold, trimmed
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
# The forward error must exceed the shuffled one by this share, plus three standard errors, and by this much. By hand.
LEAST_EXCESS, LEAST_LEAD = 0.1, 0.01


class FoundTime(NamedTuple):
    column: str
    seconds: Array  # of a sample's rows
    metric: str
    shuffled: float  # a probe's score on later rows, when it has trained on their neighbours too
    forward: float  # and when it has trained on earlier rows alone

    def newest_span(self, share: float) -> str:
        """Returns the `data.test_last` that holds about this share of the rows."""
        hours = math.ceil((self.seconds.max() - np.quantile(self.seconds, 1 - share)) / 3600)
        return f"{min(hours // 24, 99_999)}d" if hours >= 10 * 24 else f"{max(hours, 1)}h"


def find_time(data: TrainingSet, plan: SearchPlan, first_tested: Callable[[str], float | None]) -> FoundTime | None:
    """`first_tested` gives a column's earliest time in `data.test`, in seconds, or None without such files.

    Those files show what service looks like, so with them a column counts if they come later, whatever the rows' order.
    """
    preprocessor, summaries = data.default_preprocessor, data.rows.statistics.columns
    dated = (spec.name for spec in preprocessor.inputs if isinstance(spec, Calendar) and spec.has_date)
    names = [name for name in dated if name not in plan.hidden_columns and summaries[name].count.min() == len(data)]
    if not names or len(data) < LEAST_ROWS / LATER_SHARE:
        return None
    unwanted = [*plan.hidden_columns, *preprocessor.texts]
    context = SearchContext(data.without(unwanted, plan.recipe.preprocess), plan, TrialLog(Monitor()))
    context, sample = context.first_sample(plan.transform_budget)
    ordering = {name: _ordering(sample, name, first_tested(name)) for name in names}
    name = max(names, key=ordering.__getitem__)
    seconds = sample.columns[name][:, Calendar.DATE]
    if ordering[name] < ORDERED or len(np.unique(seconds)) < LEAST_TIMES:
        return None
    return _compare(context, sample, name, seconds)


def _ordering(sample: Sample, name: str, first_tested: float | None) -> float:
    seconds = sample.columns[name][:, Calendar.DATE]
    if first_tested is not None:
        return float(np.mean(seconds <= first_tested))
    return float(abs(pd.Series(seconds).rank().corr(pd.Series(sample.row_ids).rank()))) if np.ptp(seconds) else 0.0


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
    excess = LEAST_EXCESS + 3 / math.sqrt(_deciding_rows(sample[validates]))
    is_clearly_worse = shuffled - forward > max(LEAST_LEAD, excess * (1 - shuffled))
    return FoundTime(name, seconds, scorer.metric, shuffled, forward) if is_clearly_worse else None


def _deciding_rows(validation: Sample) -> int:
    """A ROC AUC is only as certain as the rarer class allows."""
    is_binary = len(validation.target.classes) == 2
    return max(1, np.bincount(validation.codes, minlength=2).min() if is_binary else len(validation))
