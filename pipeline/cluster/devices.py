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
log = logging.getLogger(__name__)


def require_local_device(cluster: Cluster, client: Any) -> None:
    """Raises ConfigError before anything starts, if the tasks will run on this machine and it lacks their device."""
    if cluster.device == "cuda" and client is None and not cluster.address:
        with as_job_errors():
            cuda.gpu()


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
        is_local = isinstance(engine, Threads)
        names = Counter([cuda.gpu().name] if is_local else engine.on_every_worker(_name_of_gpu))
        engine.device = device
        engine.description += ", with " + ", ".join(f"{count} x {name}" for name, count in sorted(names.items()))
        try:
            stack.callback(cuda.gpu().release)
        except NoDeviceError:
            log.info("the workers have GPUs and the driver has none, so the cascade's root is solved on its CPU")
            stack.enter_context(cuda.excused())
        yield engine
        if not is_local:
            with suppress(JobError, NoDeviceError):  # the work is done, whatever has become of the workers
                engine.on_every_worker(_release)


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


def _release() -> None:
    cuda.gpu().release()
