"""The candidates of a search."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from pipeline.config.loading import validate
from pipeline.config.schema import Config, Model
from pipeline.errors import ConfigError

NOT_SEARCHED = ("type", "probability", "start_weights")


def check_grid(config: Config) -> None:
    for key, values in (config.tune.grid or {}).items():
        if key not in Model.model_fields or key in NOT_SEARCHED:
            known = ", ".join(sorted(config.model.used_keys - set(NOT_SEARCHED)))
            raise ConfigError(f"tune.grid cannot search {key!r}; this model has {known}")
        if key not in config.model.used_keys and "kernel" not in (config.tune.grid or {}):
            raise ConfigError(f"tune.grid.{key} has no effect on this model")
        for value in values:
            try:
                with_params(config.model, {key: value})
            except ConfigError as error:
                raise ConfigError(f"in tune.grid: {error}") from None
    if {"gamma", "sigma"} <= (config.tune.grid or {}).keys():
        raise ConfigError("tune.grid can search sigma or gamma, not both")


def with_params(model: Model, params: Mapping[str, Any]) -> Model:
    replaced = {"gamma", "sigma"} if params.keys() & {"gamma", "sigma"} else set()
    values = model.model_dump(exclude_unset=True, exclude=replaced) | dict(params)
    return validate({f"model.{key}": value for key, value in values.items()}).model


def candidates(config: Config, typical_gamma: float) -> list[dict[str, Any]]:
    """Typed settings, without those that differ only in a key that their kernel ignores."""
    grid, found = config.tune.grid or _default_grid(config.model, typical_gamma), {}
    for values in product(*grid.values()):
        model = with_params(config.model, dict(zip(grid, values, strict=True)))
        params = {key: getattr(model, key) for key in grid if key in model.used_keys}
        found[repr(params)] = params
    return list(found.values())


def _default_grid(model: Model, typical_gamma: float) -> dict[str, list[Any]]:
    """Gamma is searched around scikit-learn's "scale", which follows the data's spread."""
    if model.type == "perceptron":  # from a zero start, the learning rate changes no prediction
        return {"batch_size": [1, 8, 32, 256], "max_epochs": [5, 20, 50]}
    if model.type == "lda":
        return {"class_weight": [None, "balanced"]}
    costs = (
        [0.001, 0.01, 0.1, 1, 10, 100]
        if model.type == "logistic" or model.kernel == "linear"
        else [0.25, 1, 4, 16, 64, 256]
    )
    grid: dict[str, list[Any]] = {"C": costs[:-1] if model.type == "svr" else costs}
    if "C" not in model.used_keys:  # a one-class model's nu is the user's choice of how many rows to flag
        grid = {"nu": [0.05, 0.1, 0.2, 0.35, 0.5, 0.7] if model.type == "svm" else [model.nu]}
    factors = [1 / 64, 1 / 16, 1 / 4, 1, 4, 16] if model.kernel in ("rbf", "laplacian") else [1 / 16, 1 / 4, 1]
    if "gamma" not in model.used_keys:
        return grid
    gammas = {"gamma": [float(f"{typical_gamma * factor:.3g}") for factor in factors]}
    return gammas if model.type == "one_class" else grid | gammas
