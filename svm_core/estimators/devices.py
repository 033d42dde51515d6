"""The `device` of an estimator."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from svm_core import rules
from svm_core.errors import NoDeviceError
from svm_core.kernels import cuda


def require_device(estimator: Any) -> None:
    """Raises NoDeviceError. `set_params` may have changed the device since the fit, so its value is checked too."""
    if estimator.device == "cpu":
        return
    rules.check({"device": estimator.device}, type(estimator).__name__)
    try:
        cuda.gpu()
    except NoDeviceError as error:
        raise NoDeviceError(
            f"device='cuda' cannot be used: {error}. To go on with the CPU, call set_params(device='cpu'). "
            "A fitted model needs no new fit for that"
        ) from None


@contextmanager
def holding_device(estimator: Any) -> Iterator[None]:
    """For a fit in this process, after which the GPU's memory is given back."""
    require_device(estimator)
    try:
        yield
    finally:
        if estimator.device != "cpu":
            cuda.gpu().release()


def warn_if_unused(estimator: Any, obstacle: str | None) -> None:
    if estimator.device != "cpu" and obstacle:
        warnings.warn(f"device='cuda' has no effect on this fit: {obstacle}", stacklevel=3)
