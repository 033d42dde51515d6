"""From a recipe and some rows to a model. A search's candidates and its winner all come this way."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, Protocol

from pipeline.columns.targets import Target
from pipeline.config.schema import Preprocess, Recipe
from pipeline.jsonable import finite, spelled_infinity
from pipeline.learners import learner_of
from pipeline.learners.learner import ResourceLimits
from pipeline.tasks.task import FitInputs, FitResult
from pipeline.version import __version__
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
    ) -> AbstractContextManager[tuple[Partitions, ResourceLimits]]: ...


@contextmanager
def fit_inputs(recipe: Recipe, rows: Rows) -> Iterator[FitInputs[Any]]:
    """Works a recipe out for some rows, which stay in their partitions while the block runs."""
    learner, target = learner_of(recipe.model), rows.target.prepared_by(recipe.preprocess)
    preprocessor, weighting = (
        rows.preprocessor(recipe.preprocess),
        learner.task.weighting(recipe, target, rows.class_totals),
    )
    with rows.partitions(recipe, preprocessor) as (partitions, limits):
        settings = learner.settings(recipe, partitions, limits)
        resolved = {"partitions": len(partitions), "max_rows": limits.max_rows, "device": limits.device}
        resolved |= learner.resolved(settings)
        yield FitInputs(recipe, target, preprocessor, partitions, settings, weighting, resolved)


def learn(inputs: FitInputs[Any], monitor: Monitor) -> FitResult:
    """The model, with a note of how it was made."""
    recipe, learner = inputs.recipe, learner_of(inputs.recipe.model)
    result, used = learner.task.learn(inputs, monitor), learner.keys(recipe.model)
    settings = {key: spelled_infinity(value) for key, value in recipe.model if key in used}
    about = finite({"version": __version__, "settings": settings, "fit": result.fit.metrics})
    about |= {"threshold": recipe.threshold.rule} if recipe.threshold.rule else {}
    return result._replace(model=replace(result.model, about=about))
