"""Drift in what a model predicts, and in the label that it should."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.columns.profiles import FAR, Judge, Shift, number_moves, number_profile
from pipeline.evaluate.class_summary import ClassSummary
from pipeline.evaluate.value_summary import ValueSummary
from svm_core.stored.class_model import ClassModel, OutlierModel
from svm_core.stored.columns import category_name
from svm_core.stored.model import Model

LEAST_TEST_ROWS = 50
FAR_FOR_RARE = 0.005  # a rare class has also moved if it has doubled or halved


def outcome_profile(model: Model, training: Any, test: Any) -> dict[str, Any]:
    """From summaries of both sides. A model treats unseen rows otherwise, so their predictions are the better ones."""
    unseen = test is not None and test.rows >= LEAST_TEST_ROWS
    predicted = test if unseen else training
    if not isinstance(model, ClassModel):
        values = {"predictions": predicted.points[:, 1], "label": training.points[:, 0]}
        return {name: number_profile(np.sort(each)) for name, each in values.items()}
    profile = {"predicted": predicted.predicted.tolist(), "predicted_unseen": unseen}
    return profile if isinstance(model, OutlierModel) else profile | {"label": _by_name(model.classes, training)}


def predictions_of(model: Model, scores: Any) -> ClassSummary | ValueSummary:
    """A summary of rows without labels, of which only the predictions mean anything."""
    if not isinstance(model, ClassModel):
        return ValueSummary.of(scores.score, scores.score)
    counts = np.bincount(scores.codes, minlength=len(model.classes))
    return ClassSummary(counts[None], [], [], np.zeros(2), np.zeros(0), model.classifier.positive)


def moved_predictions(model: Model, summary: Any) -> list[Shift]:
    if model.profile is None or not summary.rows:
        return []
    if not isinstance(model, ClassModel):
        now = np.sort(summary.points[:, 1])
        return list(
            number_moves(
                _judge(model, "prediction", summary), "prediction", "values", model.profile["predictions"], now
            )
        )[:1]
    counts = np.array(model.profile["predicted"])
    then, now = counts / counts.sum(), summary.predicted / summary.rows
    far = np.clip(np.minimum(then, now), FAR_FOR_RARE, FAR) if model.profile["predicted_unseen"] else 2 * FAR
    if (at := _judge(model, "prediction", summary).moved(then, counts.sum(), now, summary.rows, far)) is None:
        return []
    at = model.classifier.positive if len(then) == 2 else at
    return [Shift("prediction", "predicted share", (model.classes[at], then[at], now[at]))]


def moved_label(model: Model, classes: Sequence[Any], summary: Any) -> list[Shift]:
    """Of the truth in a summary, which another model may have made with these `classes`."""
    if model.profile is None or "label" not in model.profile or not summary.rows:
        return []
    if not isinstance(model, ClassModel):
        now = np.sort(summary.points[:, 0])
        return list(number_moves(_judge(model, "label", summary), model.label, "values", model.profile["label"], now))[
            :1
        ]
    sides = (model.profile["label"], _by_name(classes, summary))
    names = sorted(sides[0].keys() | sides[1].keys(), key=lambda name: (sides[0].get(name, 0), name))
    counts = np.array([[side.get(name, 0) for name in names] for side in sides])
    rows = np.maximum(counts.sum(axis=1), 1)
    then, now = counts / rows[:, None]
    at = _judge(model, "label", summary).moved(
        then, rows[0], now, rows[1], np.clip(np.minimum(then, now), FAR_FOR_RARE, FAR)
    )
    if at is None:
        return []
    at = 0 if len(names) == 2 else at  # the rarer
    return [Shift(model.label, "share", (names[at], then[at], now[at]))]


def _judge(model: Model, outcome: str, summary: Any) -> Judge:
    return Judge.of(model, summary.rows).by_day((model.profile or {}).get("days", {}).get(outcome, 0))


def _by_name(classes: Sequence[Any], summary: ClassSummary) -> dict[str, int]:
    return dict(zip(map(category_name, classes), summary.actual.tolist(), strict=True))
