"""What a model is for. A task states its target, its metrics and their direction, its fit and its pictures."""

from pipeline.config.schema import Config
from pipeline.tasks.classification import Classification
from pipeline.tasks.outliers import OutlierDetection
from pipeline.tasks.regression import Regression
from pipeline.tasks.task import AnyTask
from svm_core.stored.model import Model

_TASKS: tuple[AnyTask, ...] = (Classification(), Regression(), OutlierDetection())


def task_for(config: Config) -> AnyTask:
    return next(task for task in _TASKS if config.model.type in task.types)


def task_of(model: Model) -> AnyTask:
    return next(task for task in _TASKS if task.name == model.task)
