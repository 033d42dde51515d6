"""The quick checks that come before any training, and the `check` command that stops after them."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pipeline
from pipeline.cluster.connect import open_engine
from pipeline.cluster.engine import Engine
from pipeline.config.schema import Config
from pipeline.data import fingerprint
from pipeline.data.chunks import WINDOW, plan_chunks
from pipeline.data.dataset import Dataset, File, open_dataset
from pipeline.data.storage import ANSWER_SECONDS, Place, within
from pipeline.errors import ConfigError
from pipeline.prepare.labels import read_labels
from pipeline.prepare.roles import Roles, scoring_roles, training_roles
from pipeline.train.checkpoints import checkpoint_folder

if TYPE_CHECKING:
    from pipeline.track.store import Store


@dataclass(frozen=True)
class Setup:
    config: Config
    datasets: dict[str, Dataset]  # "train", and perhaps "test"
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
def preflight(config: Config) -> Iterator[Setup]:
    """Cheapest first: the config, the footers, storage, MLflow, then the cluster."""
    if not config.data.train:
        raise ConfigError("data.train is not set: give a Parquet file, folder, glob or URL")
    if config.promotion.floors and not (config.data.test or config.holdout):
        raise ConfigError(
            f"promotion.min_{next(iter(config.promotion.floors))} needs test rows: set data.test or data.holdout"
        )
    datasets = {
        role: open_dataset(path) for role, path in (("train", config.data.train), ("test", config.data.test)) if path
    }
    roles = training_roles(datasets["train"], config.data)
    assert roles.label is not None
    for dataset in datasets.values():
        label = dataset.column(dataset.find(roles.label), "data.label").name
        first = next(plan_chunks(dataset, 8 * WINDOW, 8 * WINDOW)[0].batches(dataset.schema([label])))
        first.apply(lambda batch: read_labels(batch.table, batch.table.column_names[0]))
    checkpoints = checkpoint_folder(config.checkpoint.location)
    within(ANSWER_SECONDS, partial(_try_writing, checkpoints), f"{checkpoints} (checkpoint.location)")

    from pipeline.track.store import Store  # MLflow takes seconds to import, which a typo should not wait for

    store = Store(config.mlflow)
    experiment = store.once(store.experiment)
    with open_engine(config.cluster) as engine:
        engine.on_every_worker(partial(_see, [dataset.files[at] for dataset in datasets.values() for at in (0, -1)]))
        yield Setup(config, datasets, roles, engine, store, experiment, checkpoints)


def check(config: Config) -> dict[str, Any]:
    with preflight(config) as setup:
        if test := setup.datasets.get("test"):
            scoring_roles(
                test,
                tuple(spec for spec in setup.roles.inputs if spec.kind != "category" or spec.name in test.columns),
                setup.roles.label,
                [],
            )
        setup.store.once(lambda: _try_logging(setup))
        return {
            "status": "ok",
            "data": {role: {"files": len(each.files), "rows": each.rows} for role, each in setup.datasets.items()},
            "columns": len(setup.roles.inputs),
            "cluster": setup.engine.description,
            "tracking_uri": setup.store.uri,
        }


def _see(files: list[File]) -> None:
    for file in files:
        file.require_unchanged()


def _try_writing(folder: Place) -> None:
    probe = folder / f".probe-{uuid.uuid4().hex}"
    with probe.written_whole():
        pass
    with probe.explained("write", ConfigError):
        probe.filesystem.delete_file(probe.path)


def _try_logging(setup: Setup) -> None:
    """Write to the store and to its artifacts, without leaving a run. A training job's own run does both at once."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    setup.store.client.set_experiment_tag(
        setup.experiment.experiment_id, "svm_pipeline.checked_with", pipeline.__version__
    )
    artifacts, name = get_artifact_repository(setup.experiment.artifact_location), f"probe-{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text("")
        within(ANSWER_SECONDS, lambda: artifacts.log_artifact(str(Path(folder, name))), "MLflow's artifact store")
    artifacts.delete_artifacts(name)
