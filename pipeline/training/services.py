"""The services that a job runs with: storage for checkpoints, MLflow and the workers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pipeline.cluster.connect import open_engine
from pipeline.cluster.devices import require_local_device
from pipeline.cluster.engine import Engine
from pipeline.data.file import File
from pipeline.data.storage import ANSWER_SECONDS, Place, within
from pipeline.training.checkpoints import checkpoint_folder
from pipeline.training.spec import JobSpec

if TYPE_CHECKING:
    from pipeline.track.experiment import Experiment
    from pipeline.track.registry import Registry


@dataclass(frozen=True)
class Services:
    engine: Engine
    experiment: "Experiment"
    registry: "Registry"
    checkpoints: Place


@contextmanager
def open_services(spec: JobSpec, client: Any = None) -> Iterator[Services]:
    """Cheapest first: this machine's GPU, storage, MLflow, then the cluster."""
    require_local_device(spec.config.cluster, client)
    config, checkpoints = spec.config, checkpoint_folder(spec.config.checkpoint.location)
    within(ANSWER_SECONDS, partial(_try_writing, checkpoints), f"{checkpoints} (checkpoint.location)")

    from pipeline.track.experiment import Experiment  # MLflow takes seconds to import, which a typo should not wait for
    from pipeline.track.registry import Registry
    from pipeline.track.store import Store

    store = Store(config.mlflow)
    experiment, registry = Experiment(store), Registry(store, config.mlflow.model_name)
    with open_engine(config.cluster, client) as engine:
        engine.on_every_worker(partial(_see, [each.files[at] for each in spec.datasets.values() for at in (0, -1)]))
        yield Services(engine, experiment, registry, checkpoints)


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
