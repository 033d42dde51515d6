"""`model.grids`: which models can take it, and the settings that fit the Laplacian kernel by random binning."""

import math

from pipeline.config.schema import AUTOMATIC_TYPES, ModelSection
from pipeline.errors import ConfigError
from svm_core.binned.fitting import BinnedSettings
from svm_core.svm import SvmSettings

# What `model.grids=auto` means in a named model. On nycflights13, so many matched the exact kernel's ROC AUC.
DEFAULT_GRIDS = 1024


def obstacle(model: ModelSection) -> str | None:
    """Why this model cannot be binned."""
    if model.type not in AUTOMATIC_TYPES:
        return f"it is for model.type=svm and svr, not {model.type}"
    if model.kernel not in ("laplacian", "auto"):
        return f"random grids give the laplacian kernel, not {model.kernel}"
    if model.nu:
        return f"it needs model.C{' and model.epsilon' if model.type == 'svr' else ''} in place of model.nu"
    if math.isinf(model.C):
        return "it needs a finite model.C"
    return None


def require_possible(model: ModelSection) -> None:
    """Raises ConfigError."""
    if model.grids is not None and (reason := obstacle(model)):
        raise ConfigError(f"model.grids cannot be used: {reason}")


def grids_of(model: ModelSection) -> int | None:
    """The number of grids that this model is fitted with, or None if it is not binned.

    A search may come to a model that has no use for the key, such as a linear one. And `auto` bins nothing until the
    job has put a number in its place.
    """
    is_binned = model.kernel == "laplacian" and not obstacle(model)
    return model.grids if is_binned and isinstance(model.grids, int) else None


def binned(exact: SvmSettings, model: ModelSection) -> BinnedSettings | None:
    return BinnedSettings(exact, grids) if (grids := grids_of(model)) else None
