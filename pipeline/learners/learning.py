"""From a recipe and some rows to a model. A search's candidates and its winner all come this way."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, Protocol

import pipeline
from pipeline.config.schema import Preprocess, Recipe
from pipeline.jsonable import finite, spelled_infinity
from pipeline.learners import learner_of
from pipeline.learners.learner import Allowance
from pipeline.prepare.targets import Target
from pipeline.tasks.task import Learnt, Lesson
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.stored.matrices import Array
from svm_core.stored.preprocessor import Preprocessor


class Rows(Protocol):
    """What a model can be fitted on: a job's `TrainingSet`, or a fold of a search's `Sample`."""

    @property
    def target(self) -> Target: ...

    @property
    def class_totals(self) -> Array: ...

    def preprocessor(self, settings: Preprocess) -> Preprocessor: ...

    def partitions(
        self, recipe: Recipe, preprocessor: Preprocessor
    ) -> AbstractContextManager[tuple[Partitions, Allowance]]: ...


@contextmanager
def lesson_of(recipe: Recipe, rows: Rows) -> Iterator[Lesson[Any]]:
    """Works a recipe out for some rows, which stay in their partitions while the block runs."""
    learner, target = learner_of(recipe.model), rows.target.prepared_by(recipe.preprocess)
    steps, weighting = rows.preprocessor(recipe.preprocess), learner.task.weighting(recipe, target, rows.class_totals)
    with rows.partitions(recipe, steps) as (partitions, allowance):
        settings = learner.settings(recipe, partitions, allowance)
        resolved = {"partitions": len(partitions), "max_rows": allowance.max_rows} | learner.resolved(settings)
        yield Lesson(recipe, target, steps, partitions, settings, weighting, resolved)


def learn(lesson: Lesson[Any], monitor: Monitor) -> Learnt:
    """The model, with a note of how it was made."""
    recipe, learner = lesson.recipe, learner_of(lesson.recipe.model)
    learnt, used = learner.task.learn(lesson, monitor), learner.keys(recipe.model)
    settings = {key: spelled_infinity(value) for key, value in recipe.model if key in used}
    about = finite({"version": pipeline.__version__, "settings": settings, "fit": learnt.fit.metrics})
    about |= {"threshold": recipe.threshold.rule} if recipe.threshold.rule else {}
    return learnt._replace(model=replace(learnt.model, about=about))
