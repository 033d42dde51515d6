"""Whether a refitted model may stand in for the tested one.

No rows are left that could test it, and its scores here are never reported: it has trained on these rows. That makes
them a fair alarm, since a sound refit does at least as well on them as the model that had fewer.
"""

from typing import NamedTuple

from pipeline.columns.targets import Target
from pipeline.evaluate.intervals import parts_of
from pipeline.evaluate.row_scores import RowScores
from pipeline.evaluate.skill import Skill
from pipeline.release.champion import purpose_of
from pipeline.release.comparing import differences, estimates_of
from pipeline.tasks import task_of
from svm_core.stored.model import Model

TOLERANCE = 0.1  # of the tested model's loss. Set by hand


class ScoredBy(NamedTuple):
    """A model's scores, on the same rows as the other's."""

    model: Model
    target: Target
    test_rows: RowScores
    earlier_rows: RowScores | None = None  # which both have trained on


def fault_of_refit(tested: ScoredBy, refitted: ScoredBy, metric: str) -> str:
    """Says what is wrong with it, or nothing."""
    if lost := purpose_of(tested.model).main_classes - purpose_of(refitted.model).classes:
        return f"its rows lack the classes {sorted(lost)[:5]!r:.200}"
    task, rows = task_of(tested.model), refitted.test_rows
    if (
        rows
        and task.skill(refitted.model, task.summarise(refitted.target, rows.scores, rows.truth)) is Skill.DEGENERATE
    ):
        return "on the test rows it is no better than a constant"

    direction, known = task.directions[metric], []
    for part in ("test_rows", "earlier_rows"):
        if not getattr(tested, part):
            continue
        parts = parts_of(getattr(tested, part))
        first, second = (
            estimates_of(each.model, each.target, getattr(each, part), parts) for each in (tested, refitted)
        )
        if scores := differences(task, [metric], first, second, {}, {}).get(metric):
            # As the world moves, the refit fits the earlier rows less well. It must only match the test's result there.
            known.append(scores.first)
            bar = min(known, key=lambda value: direction * value)
            if scores._replace(first=bar).shortfall(direction) > TOLERANCE:
                where = part.replace("_", " ")
                return f"on the {where} its {metric} is {scores.second:.4g}, and the tested model's {scores.first:.4g}"
    return ""
