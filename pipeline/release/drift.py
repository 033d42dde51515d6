"""What has moved in a job's training rows since the champion was trained."""

from dataclasses import replace
from typing import Any

from pipeline.columns.profiles import Shift
from pipeline.evaluate.drift import drift_of
from pipeline.evaluate.outcome_drift import moved_label
from pipeline.prepare.examples import TrainingRows
from svm_core.stored.columns import plain_name
from svm_core.stored.model import Model


def moved_since(champion: Model, rows: TrainingRows, summary: Any) -> list[Shift]:
    """`summary` is the new model's, of these rows. A column that the config now leaves out has not moved."""
    sample, target = rows.statistics.sample, rows.examples.target
    assert sample is not None
    ours, moves = {spec.name: spec for spec in rows.examples.roles.inputs}, []
    for spec in champion.preprocessor.inputs:
        column = rows.dataset.columns.get(spec.name)
        if column is None or column.kind == "null":
            moves.append(Shift(spec.name, "gone" if column is None else "blank"))
        elif spec.name in ours and ours[spec.name].noun != spec.noun:
            moves.append(Shift(spec.name, "other kind", (spec.noun, ours[spec.name].noun)))
    changed = {move.column for move in moves}
    alike = {name: column for name, column in sample.columns.items() if name not in changed}
    moves += drift_of(champion, replace(sample, columns=alike))
    if plain_name(champion.label) == plain_name(target.column or ""):
        moves += moved_label(champion, target.classes, summary)
    return moves
