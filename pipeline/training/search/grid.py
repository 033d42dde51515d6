"""The candidates of a search."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from pipeline.config.loading import validate
from pipeline.config.schema import Config, ModelSection, Recipe
from pipeline.errors import ConfigError
from pipeline.training.learners import learner_of

NOT_SEARCHED = {"type", "probability", "start_weights"}


def check_grid(config: Config) -> None:
    grid, used = config.tune.grid or {}, learner_of(config.model).keys(config.model)
    for key, values in grid.items():
        if key not in ModelSection.model_fields or key in NOT_SEARCHED:
            raise ConfigError(
                f"tune.grid cannot search {key!r}; this model has {', '.join(sorted(used - NOT_SEARCHED))}"
            )
        if key not in used and "kernel" not in grid:
            raise ConfigError(f"tune.grid.{key} has no effect on this model")
        for value in values:
            try:
                learner_of(with_params(config.recipe, {key: value}).model)
            except ConfigError as error:
                raise ConfigError(f"in tune.grid: {error}") from None
    if {"gamma", "sigma"} <= grid.keys():
        raise ConfigError("tune.grid can search sigma or gamma, not both")


def with_params(recipe: Recipe, params: Mapping[str, Any]) -> Recipe:
    """With these values for keys of `model`."""
    replaced = {"gamma", "sigma"} if params.keys() & {"gamma", "sigma"} else set()
    values = recipe.model.model_dump(exclude_unset=True, exclude=replaced) | dict(params)
    return recipe.model_copy(update={"model": validate({f"model.{key}": each for key, each in values.items()}).model})


def candidates(config: Config, typical_gamma: float) -> list[dict[str, Any]]:
    """Typed settings, without those that differ only in a key that their kernel ignores."""
    learner, found = learner_of(config.model), {}
    grid = config.tune.grid or learner.grid(config.model, typical_gamma)
    for values in product(*grid.values()):
        model = with_params(config.recipe, dict(zip(grid, values, strict=True))).model
        params = {key: getattr(model, key) for key in grid if key in learner.keys(model)}
        found[repr(params)] = params
    return list(found.values())
