"""The quick checks that come before any training."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pipeline.cluster.connect import open_engine
from pipeline.cluster.engine import Engine
from pipeline.config.schema import Config
from pipeline.data import fingerprint
from pipeline.data.chunks import WINDOW, Batch, plan_chunks
from pipeline.data.dataset import Dataset, File
from pipeline.data.storage import ANSWER_SECONDS, Place, within
from pipeline.errors import ConfigError
from pipeline.prepare.roles import Roles, training_roles
from pipeline.prepare.sources import open_for_training
from pipeline.prepare.split import Split
from pipeline.prepare.targets import Target
from pipeline.tasks import task_for
from pipeline.tasks.task import AnyTask
from pipeline.training.checkpoints import checkpoint_folder

if TYPE_CHECKING:
    from pipeline.track.store import Store

KEPT_BYTES = 200 << 20  # data that decodes to no more is read only once by a job on threads


@dataclass(frozen=True)
class Setup:
    config: Config  # as the task has settled it
    task: AnyTask
    datasets: dict[str, Dataset]  # "train", and perhaps "test"
    labels: dict[str, str]  # the column in each that has one
    roles: Roles
    engine: Engine
    store: "Store"
    experiment: Any
    checkpoints: Place

    def fingerprints(self) -> dict[str, str]:
        ranges = {role: list(fingerprint.byte_ranges(dataset)) for role, dataset in self.datasets.items()}
        return {
            role: fingerprint.combine(self.engine.stream(fingerprint.digest_ranges, each))
            for role, each in ranges.items()
        }


@contextmanager
def preflight(config: Config, client: Any = None) -> Iterator[Setup]:
    """Cheapest first: the config, the footers, storage, MLflow, then the cluster."""
    config = (task := task_for(config)).settled(config)
    if not config.data.train:
        raise ConfigError("data.train is not set: give a Parquet file, folder, glob or URL")
    judged = [
        *(f"promotion.{floor.key}" for floor in config.promotion.floors),
        *["evaluate.by"] * bool(config.evaluate.by),
    ]
    if judged and not config.has_test_rows:
        raise ConfigError(f"{judged[0]} needs test rows: set data.test, data.test_last or data.holdout")
    datasets = open_for_training(config.data.train, config.data)
    labelled, calendar = task.labelled(datasets, config.data), config.preprocess.timestamps == "calendar"
    roles = training_roles(datasets["train"], config.data, "train" in labelled, calendar)
    small = sum(dataset.rows for dataset in datasets.values()) * roles.row_bytes <= KEPT_BYTES
    for file in (file for dataset in datasets.values() for file in dataset.files):
        file.decoded.enabled = small
    labels = {
        role: datasets[role].column(datasets[role].find(config.data.label), "data.label").name for role in labelled
    }
    for role, label in labels.items():
        dataset = datasets[role]
        chunk = plan_chunks(dataset, 8 * WINDOW, 8 * WINDOW)[0]
        first = next(Split.for_scoring(dataset, config.data).batches(chunk, dataset.schema([label])))
        first.apply(partial(_try_labels, task.target(label)))
    checkpoints = checkpoint_folder(config.checkpoint.location)
    within(ANSWER_SECONDS, partial(_try_writing, checkpoints), f"{checkpoints} (checkpoint.location)")

    from pipeline.track.store import Store  # MLflow takes seconds to import, which a typo should not wait for

    store = Store(config.mlflow)
    experiment = store.once(store.experiment)
    with open_engine(config.cluster, client) as engine:
        engine.on_every_worker(partial(_see, [dataset.files[at] for dataset in datasets.values() for at in (0, -1)]))
        yield Setup(config, task, datasets, labels, roles, engine, store, experiment, checkpoints)


def _try_labels(target: Target, batch: Batch) -> None:
    target.labels(batch.table)


def _see(files: list[File]) -> None:
    for file in files:
        file.require_unchanged()


class _Enough(Exception):
    """Ends a write that was only a trial."""


def _try_writing(folder: Place) -> None:
    """The probe never takes its name, so nothing stays of it."""
    with suppress(_Enough), (folder / "probe").written_whole() as stream:
        stream.write(b"probe")
        stream.close()
        raise _Enough
