"""A candidate: the hyperparameters that a search changes in a recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pipeline.config.loading import validate
from pipeline.config.schema import Recipe

# The config key of each field. One without a section is a key of `model`.
_KEYS = {
    "kernel": "kernel",
    "scale": "preprocess.scale",
    "C": "C",
    "gamma": "gamma",
    "grids": "grids",
    "max_vectors": "max_vectors",
    "multiclass": "multiclass",
    "class_weight": "class_weight",
    "loss": "loss",
    "epsilon": "epsilon",
    "mean_correction": "mean_correction",
    "non_negative": "non_negative",
    "drop": "preprocess.drop",
    "timestamps": "preprocess.timestamps",
    "target": "preprocess.target",
    "threshold": "threshold.maximize",
}


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A field that is None leaves the recipe's own value."""

    kernel: str | None = None
    scale: str | None = None
    C: float | None = None
    gamma: float | None = None
    grids: int | None = None
    max_vectors: int | None = None
    multiclass: str | None = None
    class_weight: str | None = None
    loss: str | None = None
    epsilon: float | None = None
    mean_correction: bool | None = None
    non_negative: bool | None = None
    drop: list[str] | None = None
    timestamps: str | None = None
    target: str | None = None
    threshold: str | None = None  # the metric that the threshold maximises
    others: dict[str, Any] = field(default_factory=dict)  # a grid may hold any key of `model`

    @classmethod
    def in_grid(cls, params: Mapping[str, Any]) -> "Candidate":
        numbers = {key: params[key] for key in ("C", "gamma") if isinstance(params.get(key), float)}
        return cls(**numbers, others={key: value for key, value in params.items() if key not in numbers})

    @property
    def params(self) -> dict[str, Any]:
        """Its values by config key, as `best_params` shows them."""
        return {key: value for name, key in _KEYS.items() if (value := getattr(self, name)) is not None} | self.others

    @property
    def name(self) -> str:
        return ", ".join(
            f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}" for key, value in self.params.items()
        )

    @property
    def family(self) -> tuple[str | None, str | None]:
        """Its kernel and loss."""
        return self.kernel, self.loss

    def __or__(self, other: "Candidate") -> "Candidate":
        """Merges the two. Where both set a field, `other` wins."""
        changes = {name: value for name in _KEYS if (value := getattr(other, name)) is not None}
        return replace(self, **changes, others=self.others | other.others)

    def without(self, keys: set[str] | frozenset[str]) -> "Candidate":
        cleared: dict[str, Any] = {name: None for name, key in _KEYS.items() if key in keys}
        return replace(self, **cleared)

    def applied_to(self, recipe: Recipe) -> Recipe:
        """Raises ConfigError for a value that the config could not hold."""
        params = self.params
        replaced = {"gamma", "sigma"} if params.keys() & {"gamma", "sigma"} else set()
        replaced |= {"grids"} if recipe.model.kernel == "auto" else set()  # there it only asks the search for some
        own = recipe.model_dump(exclude_unset=True, exclude={"model": replaced, "seed": True})
        values = {f"{section}.{key}": each for section, keys in own.items() for key, each in keys.items()}
        values |= {key if "." in key else f"model.{key}": each for key, each in params.items()}
        return validate(values | {"seed": recipe.seed}).recipe


def rounded(value: float) -> float:
    """Keeps three digits, so that a chosen value is easy to read and to type."""
    return float(f"{value:.3g}")
