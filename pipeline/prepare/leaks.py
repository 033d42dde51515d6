"""Columns that alone give the label away, as one does that is only filled in after the outcome."""

from collections.abc import Sequence

import numpy as np

from pipeline.prepare.hashing import column_hashes
from pipeline.prepare.likeness import Likeness
from pipeline.prepare.survey import Survey
from pipeline.prepare.targets import Target, Values
from svm_core.stored.inputs import Calendar, Category, Input, Number
from svm_core.stored.matrices import Array

MOST_ROWS = 20_000
MOST_DISAGREEMENT = 0.03  # between neighbours in the column's order, as a share of that between any two rows
LEAST_EXPECTED = 20  # changes of class, in a random order


def leaking_columns(survey: Survey, likeness: Likeness, inputs: Sequence[Input], target: Target) -> list[str]:
    """Those by which the rows can be sorted so that each one has nearly always its neighbour's label."""
    if target.trains_unlabelled:
        return []
    truth, known = target.truth(survey.labels)
    values = survey.hashes(likeness.inputs)
    counted = likeness.is_common(values)
    counted[np.unique(values, return_index=True)[1]] = True  # a copy would be its original's neighbour in any column
    rows = np.random.default_rng(0).permutation(np.flatnonzero(counted & known))[:MOST_ROWS]
    follows = _values_follow if isinstance(target, Values) else _classes_follow
    truth = np.sort(truth[rows]).searchsorted(truth[rows])  # ranks, so that no outlier decides

    def gives_away(spec: Input) -> bool:
        column = survey.columns[spec.name]
        keys = (column_hashes(column, spec.name) if isinstance(spec, Category) else column[:, 0])[rows]
        order = np.argsort(keys, kind="stable")
        steps, tied = np.diff(truth[order]), keys[order][1:] == keys[order][:-1]
        return follows(truth, steps) or (tied.mean() > 0.8 and follows(truth, steps[tied]))  # the latter for codes

    if len(rows) < 2 * LEAST_EXPECTED:
        return []
    return [spec.name for spec in inputs if isinstance(spec, Number | Category | Calendar) and gives_away(spec)]


def _classes_follow(codes: Array, steps: Array) -> bool:
    """`steps` are the differences between neighbours."""
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    expected, unavoidable = len(steps) * (1 - shares @ shares), len(shares) - 1
    return bool(expected >= LEAST_EXPECTED and np.count_nonzero(steps) - unavoidable <= MOST_DISAGREEMENT * expected)


def _values_follow(ranks: Array, steps: Array) -> bool:
    """A tenth of the classes' allowance, since one honest column may well explain 97% of a number."""
    return bool(np.mean(steps**2) < 0.1 * MOST_DISAGREEMENT * 2 * ranks.var())
