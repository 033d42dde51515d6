"""Target leakage: columns that alone predict the label.

Such a column is either filled in after the outcome, or it identifies a group of rows with one label, as a customer's
id does. The first must be excluded. For the second, the split must keep each group together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.columns.hashing import column_hashes, count_distinct
from pipeline.columns.kinds import kind_for
from pipeline.columns.targets import Target, Values
from pipeline.duplicates.rule import DuplicateRule
from pipeline.duplicates.survey import Survey
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

MOST_ROWS = 20_000
MOST_DISAGREEMENT = 0.03  # between neighbours in the column's order, as a share of that between any two rows
LEAST_EXPECTED = 20  # changes of class, in a random order
# A code of the outcome has a few values, and an id has many. Fewer will do if several columns identify the same groups.
LEAST_GROUPS, LEAST_GROUPS_OF_SEVERAL = 100, 30
LEAST_REPEATS = 0.3  # the share of the rows that must repeat an earlier row's id
NEARLY = 1.1  # a column is constant within groups if it splits them into at most so many times as many


@dataclass(frozen=True)
class Leakage:
    columns: list[str] = field(default_factory=list)  # that may be known only after the outcome
    group_id: str | None = None  # the column that looks like the id of groups with one label


@dataclass(frozen=True, eq=False)
class _Predictor:
    """One column, in the rows that are judged."""

    spec: Input
    keys: Array  # by which the rows are sorted
    hashes: Array
    groups: float  # of rows with one value, counted as if all were of one size (the inverse Simpson index)
    predicts: bool  # the label, from a row's neighbours in that order
    only_by_ties: bool  # the rows of one value share their label, but the order of the values says nothing


def find_leakage(survey: Survey, rule: DuplicateRule, features: Sequence[Input], target: Target) -> Leakage:
    """Only the `features` can leak, but any column may be the id of their groups."""
    if target.trains_unlabelled:
        return Leakage()
    truth, known = target.truth(survey.labels)
    values = survey.hashes(rule.inputs)
    counted = rule.is_common(values)
    clusters = rule.clusters(survey.columns) if rule.near else values
    counted[np.unique(clusters, return_index=True)[1]] = True  # a duplicate is its original's neighbour in any column
    rows = np.random.default_rng(0).permutation(np.flatnonzero(counted & known))[:MOST_ROWS]
    if len(rows) < 2 * LEAST_EXPECTED:
        return Leakage()
    follows = _values_follow if isinstance(target, Values) else _classes_follow
    truth = np.sort(truth[rows]).searchsorted(truth[rows])  # ranks, so that no outlier decides

    found = [each for spec in survey.inputs if (each := _predictor(spec, survey, rows, truth, follows))]
    used = {spec.name for spec in features}
    if rule.splits_by_id and not rule.ids_name_rows:  # the split keeps the groups of these ids together
        found = [each for each in found if not _identifies_groups(each, survey.ids[rows])]
    group_id = _group_id([each for each in found if each.only_by_ties], used)
    if group_id:
        found = [each for each in found if not _identifies_groups(each, group_id.hashes)]
    leaking = [each.spec.name for each in found if each.predicts and each.spec.name in used]
    return Leakage(leaking, group_id.spec.name if group_id else None)


def _predictor(
    spec: Input, survey: Survey, rows: Array, truth: Array, follows: Callable[[Array, Array], bool]
) -> _Predictor | None:
    """None if the column does not tell the label."""
    column = survey.columns[spec.name]
    if (keys := kind_for(spec).sort_keys(spec, column)) is None:
        return None
    keys = keys[rows]
    order = np.argsort(keys, kind="stable")
    steps, tied = np.diff(truth[order]), keys[order][1:] == keys[order][:-1]
    # Ties are judged against their own labels: a rare class may lie where values are too sparse to tie.
    ties_agree = tied.mean() > LEAST_REPEATS and follows(truth[order][1:][tied], steps[tied])
    predicts = follows(truth, steps) or (tied.mean() > 0.8 and ties_agree)  # the latter for codes
    if not predicts and (trend := kind_for(spec).trend_keys(column)) is not None:
        predicts = _follows_trend(trend[rows], truth, follows)
    if not (predicts or ties_agree):
        return None
    hashes = column_hashes(kind_for(spec).compared(column), spec.name)[rows]
    shares = np.unique(hashes, return_counts=True)[1] / len(rows)
    only_by_ties = ties_agree and not follows(truth, steps[~tied])
    return _Predictor(spec, keys, hashes, float(1 / (shares @ shares)), predicts, only_by_ties)


def _follows_trend(keys: Array, truth: Array, follows: Callable[[Array, Array], bool]) -> bool:
    """Whether the label follows the keys' order, and not only their ties, as the rows of one day may."""
    order = np.argsort(keys, kind="stable")
    steps = np.diff(truth[order])
    return follows(truth, steps) and follows(truth, steps[np.diff(keys[order]) != 0])


def _group_id(candidates: Sequence[_Predictor], used: set[str]) -> _Predictor | None:
    """The one that looks most like an id: a category before whole numbers, and those before a measurement."""

    def rank(each: _Predictor) -> tuple[bool, bool, float]:
        return kind_for(each.spec).is_categorical, bool((each.keys % 1 == 0).all()), each.groups

    for candidate in sorted(candidates, key=rank, reverse=True):
        identifying = [each for each in candidates if _identifies_groups(each, candidate.hashes)]
        enough = LEAST_GROUPS_OF_SEVERAL if len(identifying) > 1 else LEAST_GROUPS
        is_finest = not any(
            _identifies_groups(candidate, each.hashes) for each in candidates if each not in identifying
        )
        if candidate.groups >= enough and is_finest and any(each.spec.name in used for each in identifying):
            return candidate
    return None


def _identifies_groups(column: _Predictor, ids: Array) -> bool:
    """Whether it tells the label only by telling apart the groups of rows that share one of these `ids`."""
    groups = count_distinct(ids)
    constant_in_groups = count_distinct(ids + column.hashes) <= NEARLY * groups
    names_groups = column.groups >= LEAST_GROUPS_OF_SEVERAL and groups <= 2 * count_distinct(column.hashes)
    return column.only_by_ties and constant_in_groups and names_groups


def _classes_follow(codes: Array, steps: Array) -> bool:
    """`steps` are the differences between neighbours."""
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    expected, unavoidable = len(steps) * (1 - shares @ shares), len(shares) - 1
    return bool(expected >= LEAST_EXPECTED and np.count_nonzero(steps) - unavoidable <= MOST_DISAGREEMENT * expected)


def _values_follow(ranks: Array, steps: Array) -> bool:
    """A tenth of the classes' allowance, since one honest column may well explain 97% of a number."""
    return bool(len(steps) and np.mean(steps**2) < 0.1 * MOST_DISAGREEMENT * 2 * ranks.var())
