"""Any two models on the rows that neither trained on, by the gate's own comparison."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.columns.targets import Target
from pipeline.errors import ConfigError, DataError
from pipeline.evaluate.fair_rows import paired
from pipeline.evaluate.intervals import parts_of
from pipeline.evaluate.row_scores import RowScores
from pipeline.evaluate.testing import TestRows
from pipeline.release.champion import purpose_of
from pipeline.release.comparing import comparable, differences, estimates_of, remembers
from pipeline.results import ComparisonEntry
from pipeline.tasks import task_of
from svm_core.stored.class_model import ClassModel
from svm_core.stored.columns import category_name
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model


class NoNewRowsError(DataError):
    """One of the two models has trained on each row."""


@dataclass(frozen=True)
class Side:
    uri: str
    model: Model
    own_test: dict[str, float]  # its metrics on its own test rows


class SideBySide(NamedTuple):
    comparison: ComparisonEntry
    left_out: int  # rows that one of them trained on
    sample: int | None  # how many rows were looked at, if not all
    disagreement: float
    unsure: list[Side]  # those that cannot tell which rows they trained on


def require_comparable(first: Side, second: Side) -> None:
    one, other = purpose_of(first.model), purpose_of(second.model)
    if one.task != other.task:
        raise ConfigError(f"{first.uri} is for {one.task}, and {second.uri} for {other.task}: they cannot be compared")
    if one.label != other.label:
        raise ConfigError(
            f"{first.uri} predicts the label {one.label!r:.100}, and {second.uri} {other.label!r:.100}: "
            "they cannot be compared"
        )
    if one.classes and one.classes.isdisjoint(other.classes):
        raise ConfigError(f"{first.uri} and {second.uri} have no class in common: they cannot be compared")


def side_by_side(first: Side, second: Side, test: TestRows, target: Target) -> SideBySide:
    """`target` is the second's. A model without a record of its rows counts for no more than its own test."""
    task = task_of(second.model)
    first_target, names = task.rival_target(first.model, target)
    sides, targets = (first, second), (first_target, target)
    records = [test.record_of(side.model) for side in sides]
    scored = [
        test.score(side.model, own, partial(task.summarise, own)) for side, own in zip(sides, targets, strict=True)
    ]
    theirs, ours = (each.rows for each in scored)
    count, kept = len(ours), ours.lots
    for one, other in ((0, 1), (1, 0)):  # so that the order of the two does not matter
        kept = np.intersect1d(kept, paired(scored[one].rows, records[one], scored[other].rows, records[other])[0].lots)
    theirs, ours = (rows.take(np.intersect1d(rows.lots, kept, return_indices=True)[1]) for rows in (theirs, ours))
    sample = count if count < scored[1].summary.rows else None
    if not ours:
        where = f"a sample of {sample:,} rows of " if sample else ""
        raise NoNewRowsError(
            f"{where}{test.dataset.location} has no row that is new to both models: give later or held-out rows"
        )

    parts = parts_of(ours)
    estimates = estimates_of(first.model, first_target, theirs, parts), estimates_of(second.model, target, ours, parts)
    caps, unsure = [], []
    for side, record, own, found, own_scored in zip(sides, records, targets, estimates, scored, strict=True):
        own_test = comparable(side.own_test, side.model, own, names)
        metric = task.default_metric(own)
        is_capped = record is None or remembers(side.model, own_test, found, metric, len(ours), own_scored.sample)
        caps.append(own_test if is_capped else {})
        unsure += [side] if is_capped else []
    listed = {name: each._asdict() for name, each in differences(task, names, *estimates, *caps).items()}
    disagreement = float(np.mean(_disagree(first.model, theirs, second.model, ours)))
    return SideBySide(ComparisonEntry(rows=len(ours), metrics=listed), count - len(ours), sample, disagreement, unsure)


def _disagree(first: Model, theirs: RowScores, second: Model, ours: RowScores) -> Array:
    """Two values disagree if they lie farther apart than the better model's mean error."""
    if isinstance(first, ClassModel) and isinstance(second, ClassModel):
        return np.asarray(_predicted(first, theirs.scores) != _predicted(second, ours.scores))
    error = min(np.abs(rows.scores.score - rows.truth).mean() for rows in (theirs, ours))
    return np.asarray(np.abs(theirs.scores.score - ours.scores.score) > error)


def _predicted(model: ClassModel, scores: Any) -> Array:
    return np.asarray(np.array(list(map(category_name, model.classes)), object)[scores.codes])
