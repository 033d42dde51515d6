"""What a model takes into service beside its weights: a profile of its training rows, for drift and for reasons."""

from typing import Any

from pipeline.columns.targets import Target
from pipeline.evaluate.drift import profile_of
from pipeline.evaluate.outcome_drift import outcome_profile
from pipeline.evaluate.time_profile import with_time
from pipeline.prepare.examples import TrainingRows
from pipeline.tasks import task_of
from pipeline.tasks.task import FitInputs
from svm_core.partitions.partition import Partition
from svm_core.stored.model import Model

# Scoring the training rows is a second kernel pass. Beyond this many multiply-adds, a sample of them is scored.
TRAINING_SCORE_WORK = 1e11
LEAST_SCORED_ROWS = 5000


def summarise_training_rows(model: Model, inputs: FitInputs[Any], rows: TrainingRows) -> Any:
    """Returns the task's summary of the model on its own training rows, or on a sample where that would be slow."""
    return inputs.partitions.total(_summarise, model, inputs.target, _stride(model, rows))


def profile(model: Model, rows: TrainingRows, training: Any, test: Any = None) -> dict[str, Any]:
    """`training` and `test` are the task's summaries of the model on those rows."""
    statistics = rows.statistics
    assert statistics.sample is not None
    found = profile_of(model, statistics.sample, statistics.columns) | outcome_profile(model, training, test)
    return with_time(found, model, statistics.dated, statistics.rows) if statistics.dated else found


def _summarise(partition: Partition, model: Model, target: Target, stride: int) -> Any:
    rows = slice(None, None, stride)
    return task_of(model).summarise(target, model.score(partition.features(rows)), target.truth_in(partition)[rows])


def _stride(model: Model, rows: TrainingRows) -> int:
    count = rows.statistics.rows
    work = count * model.machine.row_work(rows.bytes_of(model.preprocessor) / 8)
    return max(1, min(int(work / TRAINING_SCORE_WORK), count // LEAST_SCORED_ROWS))
