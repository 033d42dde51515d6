"""`cluster.device=cuda`: checking that every process that runs tasks has a GPU, and giving its memory back."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from pipeline.cluster.engine import Engine, Threads
from pipeline.config.schema import Cluster
from pipeline.errors import ConfigError, JobError
from svm_core.errors import DeviceFaultError, NoDeviceError
from svm_core.kernels import cuda
from svm_core.kernels.gpu import obstacle
from svm_core.stored.machines import BinnedMachine, KernelMachine
from svm_core.stored.matrices import is_sparse
from svm_core.stored.model import Model

BINNED, LINEAR = "a binned model computes no kernel values", "a linear model computes no kernel values"
RELEASE_SECONDS = 5.0  # the longest wait for the workers to free their GPUs. A slow worker still does so afterwards
log = logging.getLogger(__name__)


def require_local_device(cluster: Cluster, client: Any) -> None:
    """Raises ConfigError before anything starts, if the tasks will run on this machine and it lacks their device."""
    if cluster.device == "cuda" and client is None and not cluster.address:
        with as_job_errors():
            cuda.gpu()


def local_environment(device: str) -> dict[str, str]:
    """The environment that names this machine's GPUs to its workers. In `preload`, each puts its own first."""
    return {"CUDA_VISIBLE_DEVICES": ",".join(cuda.gpu().visible)} if device == "cuda" else {}


@contextmanager
def as_job_errors() -> Iterator[None]:
    try:
        yield
    except NoDeviceError as error:
        raise ConfigError(f"cluster.device=cuda cannot be used: {error}", getattr(error, "result", None)) from None
    except DeviceFaultError as error:
        raise JobError(f"{error} (cluster.device)", getattr(error, "result", None)) from None


@contextmanager
def on_device(engine: Engine, device: str) -> Iterator[Engine]:
    """Raises NoDeviceError unless each worker has the device. The driver of workers may do without."""
    if device == "cpu":
        yield engine
        return
    with ExitStack() as stack:
        if isinstance(engine, Threads):
            names = Counter([cuda.gpu().name])
        else:
            names = Counter(engine.on_every_worker(_name_of_gpu))
            stack.callback(_release_workers, engine)
        engine.device = device
        engine.description += ", with " + ", ".join(f"{count} x {name}" for name, count in sorted(names.items()))
        try:
            stack.callback(cuda.gpu().release)
        except NoDeviceError as error:
            log.info("the driver cannot use a GPU, so the cascade's root is solved on its CPU. The cause: %s", error)
            stack.enter_context(cuda.cpu_fallback())
        yield engine


def say_if_unused(device: str, reason: str | None) -> None:
    if device != "cpu" and reason:
        log.warning("the GPU is not used for this model (cluster.device): %s", reason)


def obstacle_to_scoring(model: Model) -> str | None:
    """Why a GPU cannot compute this model's predictions."""
    machine = model.machine
    if isinstance(machine, KernelMachine):
        return obstacle(machine.kernel, is_sparse(machine.vectors))
    return BINNED if isinstance(machine, BinnedMachine) else LINEAR


def _name_of_gpu(dask_worker: Any = None) -> str:
    """Dask passes its worker to a parameter of this name."""
    try:
        return cuda.gpu().name
    except NoDeviceError as error:
        raise NoDeviceError(f"on worker {dask_worker.address}, {error}") from None


def _release_workers(engine: Any) -> None:
    """Ask whichever workers are left. Unlike `on_every_worker`, it does not wait for a cluster that has none."""
    from pipeline.cluster.calls import ask  # it imports `distributed`, which a fit on threads does not need

    with suppress(Exception):  # the job's own outcome matters more, whatever has become of the cluster
        ask(engine.client, lambda: engine.client.run(_release, on_error="ignore"), RELEASE_SECONDS)


def _release() -> None:
    cuda.gpu().release()
