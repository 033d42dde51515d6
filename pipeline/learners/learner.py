"""What the job asks of a type of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from pipeline.cluster.devices import LINEAR
from pipeline.config.schema import ModelSection, Recipe
from pipeline.prepare.examples import TrainingRows
from pipeline.tasks import CLASSIFICATION
from pipeline.tasks.task import AnyTask
from svm_core.partitions.interface import Partitions
from svm_core.training import Settings

Grid = dict[str, list[Any]]
CLASS_KEYS = {"type", "class_weight", "probability"}
LINEAR_COSTS = [0.001, 0.01, 0.1, 1, 10, 100]


class ResourceLimits(NamedTuple):
    """What one fit may use."""

    max_rows: int | None = None  # in a node of the cascade. None solves it whole, in memory
    max_seconds: float | None = None  # for a candidate, which shares its worker's memory with others
    device: str = "cpu"  # for kernel values


class Learner(ABC):
    task: AnyTask = CLASSIFICATION
    has_probabilities = False  # of its own, so that it needs no folds to calibrate them

    @abstractmethod
    def keys(self, model: ModelSection) -> set[str]:
        """The keys of `model` that have an effect."""

    @abstractmethod
    def settings(self, recipe: Recipe, partitions: Partitions, limits: ResourceLimits) -> Settings:
        """What does the fit: anything with the method `fit(partitions, weighting, monitor)`."""

    @abstractmethod
    def grid(self, model: ModelSection, typical_gamma: float) -> Grid:
        """What `tune` searches by default."""

    def name(self, model: ModelSection) -> str:
        return model.type

    def resolved(self, settings: Any) -> dict[str, Any]:
        """Those of its settings that the rows have decided, for the run's parameters."""
        return {}

    def require_valid(self, model: ModelSection) -> None:  # noqa: B027
        """Raise ConfigError for settings that no rows could make right."""

    def require_fitting(self, recipe: Recipe, rows: TrainingRows) -> None:  # noqa: B027
        """Raise, before the fit, for settings that these rows rule out."""

    def require_feasible(self, recipe: Recipe, rows: TrainingRows) -> None:  # noqa: B027
        """Raise if this very recipe has no solution on these rows, though other hyperparameters may."""

    def gpu_obstacle(self, model: ModelSection, sparse: bool) -> str | None:
        """Why a GPU cannot fit this model. `sparse` is whether its features are a sparse matrix."""
        return LINEAR

    def device(self, model: ModelSection, sparse: bool, available: str) -> str:
        """The one that this model is fitted on."""
        return "cpu" if self.gpu_obstacle(model, sparse) else available

    def warm_up(self, model: ModelSection) -> Callable[[], None] | None:
        """What each worker should run while a large fit's rows are being read."""
        return None
