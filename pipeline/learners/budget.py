"""`model.max_vectors`: which models can take it, and the settings that keep to it."""

import math

from pipeline.config.schema import AUTOMATIC_TYPES, ModelSection
from pipeline.errors import ConfigError
from pipeline.learners.learner import ResourceLimits
from svm_core.budget.fitting import BudgetSettings, driver_bytes
from svm_core.partitions.interface import Partitions
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from svm_core.training import Settings

# On a search's sample, a larger budget costs more than the exact fit, and gives nearly the same model.
SMALL_BUDGET, ROWS_PER_VECTOR = 512, 8


def obstacle(model: ModelSection) -> str | None:
    """Why this model cannot be fitted within a budget."""
    if model.type not in AUTOMATIC_TYPES:
        return f"it is for model.type=svm and svr, not {model.type}"
    if model.kernel == "linear":
        return "a model with the linear kernel has no vectors"
    if model.nu:
        return (
            "it needs model.C and model.epsilon in place of model.nu"
            if model.type == "svr"
            else "it needs model.C in place of model.nu"
        )
    if math.isinf(model.C):
        return "it needs a finite model.C"
    if not Kernel(model.kernel, coef0=model.coef0).definite:
        return "it needs a positive definite kernel: rbf, laplacian, or poly with a coef0 of at least 0"
    return None


def require_possible(model: ModelSection, outputs: int = 1, row_bytes: float = 0) -> None:
    """Raises ConfigError. Before the rows are known, it can only be lenient about the memory."""
    if model.max_vectors is None:
        return
    if reason := obstacle(model):
        raise ConfigError(f"model.max_vectors cannot be used: {reason}")
    from distributed.system import MEMORY_LIMIT  # slow to import

    if (needed := driver_bytes(model.max_vectors, outputs, row_bytes)) > MEMORY_LIMIT:
        most = model.max_vectors
        while most > 1 and driver_bytes(most, outputs, row_bytes) > MEMORY_LIMIT:
            most = int(0.95 * most)
        raise ConfigError(
            f"model.max_vectors={model.max_vectors} needs about {needed / 2**30:,.1f} GiB of memory, and this machine "
            f"has {MEMORY_LIMIT / 2**30:,.1f} GiB: lower it to {most:,} or less"
        )


def within_budget(exact: SvmSettings, model: ModelSection, partitions: Partitions, limits: ResourceLimits) -> Settings:
    """A search may come to a model that has no use for the key, such as a linear one. That is fitted exactly."""
    most, is_candidate = model.max_vectors, limits.max_rows is None
    if most is None or obstacle(model):
        return exact
    if is_candidate and most > SMALL_BUDGET and partitions.total(len) <= ROWS_PER_VECTOR * most:
        return exact
    return BudgetSettings(exact, most, bounded=not is_candidate)
