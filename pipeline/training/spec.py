"""What a job is asked to do, and the quick checks of that which come before any training."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from pipeline.columns.roles import Roles, training_roles
from pipeline.columns.targets import Target
from pipeline.config.loading import flat
from pipeline.config.schema import Config
from pipeline.data.chunks import WINDOW, plan_chunks
from pipeline.data.dataset import Dataset
from pipeline.errors import ConfigError
from pipeline.learners import learner_of
from pipeline.learners.binning import DEFAULT_GRIDS
from pipeline.learners.learner import Learner
from pipeline.search.grid import check_grid
from pipeline.search.plan import SearchPlan
from pipeline.splitting.sources import Frames, open_for_training
from pipeline.splitting.split import Split
from pipeline.tasks import REGRESSION

KEPT_BYTES = 200 << 20  # data that decodes to no more is read only once by a job on threads
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobSpec:
    """What a job is asked to do, as far as the config and the files' footers tell."""

    config: Config  # without the keys that mean nothing to the learner
    plan: SearchPlan
    learner: Learner
    datasets: dict[str, Dataset]  # "train", and perhaps "test"
    labels: dict[str, str]  # the column in each that has one
    roles: Roles


def job_spec(config: Config, tune: bool, frames: Frames | None = None) -> JobSpec:
    """With `tune`, the job is that command, and else `train`."""
    learner, plan = learner_of(config.model), SearchPlan.of(config, tune)
    if plan.tune and plan.tune.grid:
        check_grid(plan.recipe, plan.tune.grid)
    config = _settled(config, learner, plan)
    if not config.data.train:
        raise ConfigError("data.train is not set: give a Parquet file, folder, glob or URL")
    judging = [f"promotion.{floor.key}" for floor in config.promotion.floors]
    judging += ["evaluate.by"] if config.evaluate.by else []
    if judging and not config.has_test_rows:
        raise ConfigError(f"{judging[0]} needs test rows: set data.test, data.test_last or data.holdout")

    datasets = open_for_training(config.data.train, config.data, frames)
    labelled = learner.task.labelled(datasets, config.data)
    config = _with_drop_as_spelled(config, datasets["train"])
    with_time = _time_is_feature(config, datasets)
    roles = training_roles(datasets["train"], config.data, "train" in labelled, config.preprocess, with_time)
    small = sum(dataset.rows for dataset in datasets.values()) * roles.row_bytes <= KEPT_BYTES
    for file in (file for dataset in datasets.values() for file in dataset.files):
        file.decoded.enabled = small
    labels = {role: _try_label(datasets[role], config, learner.task.target(roles)) for role in labelled}
    return JobSpec(config, SearchPlan.of(config, tune), learner, datasets, labels, roles)


def _settled(config: Config, learner: Learner, plan: SearchPlan) -> Config:
    """Clears the keys that mean nothing to this job, and fills in those that follow from others."""
    config = config.model_copy(update={"model": plan.recipe.model})
    task, kind, values = learner.task, config.model.type, flat(config)
    probabilities = _probabilities(config, learner)
    floors = [f"promotion.{each.key}" for each in config.promotion.floors if each.metric not in task.directions]
    changes: dict[str, Any] = {key: None for key in (*task.ignored, *floors) if values[key] is not None}
    for key in changes:
        log.warning("%s has no effect on model.type=%s", key, kind)
    for key in ("promotion.metric", "tune.metric"):
        if values[key] not in (None, *task.directions):
            raise ConfigError(f"{key}={values[key]} does not suit {kind}, which has {', '.join(task.directions)}")
    changes |= probabilities
    if config.model.grids == "auto" and config.model.kernel != "auto":
        changes["model.grids"] = DEFAULT_GRIDS
    changes |= {"preprocess.timestamps": plan.timestamps, "tune.metric": plan.metric}
    changes["promotion.metric"] = plan.gate_metric
    if config.preprocess.target == "log" and "mean_correction" not in config.model.model_fields_set:
        changes["model.mean_correction"] = not plan.aims_at_median
    if config.preprocess.target == "log" and task is not REGRESSION:
        raise ConfigError(f"preprocess.target=log is for model.type=svr, not {kind}")
    if plan.requires_transforms and not task.learns_label:
        raise ConfigError(f"preprocess.scale=learned needs a label to learn from, which {kind} does not")
    return config.changed(changes)


def _probabilities(config: Config, learner: Learner) -> dict[str, Any]:
    """Settles whether and how the model is calibrated. Where the number of classes decides, it leaves None."""
    model, cuts = config.model, config.threshold.probability is not None
    has_key = "probability" in learner.keys(model)
    if cuts and (not has_key or model.probability is False):
        cause = "model.probability=false" if has_key else f"model.type={model.type}"
        raise ConfigError(f"{config.threshold.rule} needs probabilities, and {cause} gives none")
    if not has_key:
        return {"model.probability": False}
    is_automatic, calibration = model.kernel == "auto", model.calibration if model.type == "svm" else "platt"
    if is_automatic and "calibration" not in model.model_fields_set:
        calibration = "curve"
    probability = True if cuts else model.probability
    if probability is None and not is_automatic and calibration == "platt":
        probability = False
    return {"model.probability": probability, "model.calibration": calibration}


def _time_is_feature(config: Config, datasets: dict[str, Dataset]) -> bool:
    """The test files must have the column too. A partition key does not count, since callers' rows seldom have it."""
    if not config.preprocess.uses_date or not (name := config.data.time_column):
        return False
    if datasets["train"].is_partition_key(name):
        return False
    columns = [dataset.columns.get(dataset.find(name)) for dataset in datasets.values()]
    return all(column and (column.holds_times or column.kind == "category") for column in columns)


def _with_drop_as_spelled(config: Config, dataset: Dataset) -> Config:
    names = [dataset.column(dataset.find(name), "preprocess.drop").name for name in config.preprocess.drop]
    return config.changed({"preprocess.drop": names}) if names else config


def _try_label(dataset: Dataset, config: Config, target: Target) -> str:
    """The label's column, of which the first rows are read."""
    name = dataset.column(dataset.find(config.data.label), "data.label").name
    chunk = plan_chunks(dataset, 8 * WINDOW, 8 * WINDOW)[0]
    first = next(Split.for_scoring(dataset, config.data).batches(chunk, dataset.schema([name])))
    first.apply(lambda batch: replace(target, column=name).labels(batch.table))
    return name
