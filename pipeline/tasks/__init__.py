"""What a model is for: classes, values or outliers."""

from pipeline.tasks.classification import Classification
from pipeline.tasks.outliers import OutlierDetection
from pipeline.tasks.regression import Regression
from pipeline.tasks.task import AnyTask
from svm_core.stored.model import Model

CLASSIFICATION, REGRESSION, OUTLIERS = Classification(), Regression(), OutlierDetection()


def task_of(model: Model) -> AnyTask:
    tasks: tuple[AnyTask, ...] = (CLASSIFICATION, REGRESSION, OUTLIERS)
    return next(task for task in tasks if task.name == model.task)
