"""The candidates of a search."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from pipeline.config.loading import validate
from pipeline.config.schema import Config, ModelSection, Recipe
from pipeline.errors import ConfigError
from pipeline.training.learners import budget, learner_of

NOT_SEARCHED = {"type", "probability", "start_weights"}
MOST_EXTENSIONS = 3  # values, for each key of a default grid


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
                model = with_params(config.recipe, {key: value}).model
                learner_of(model)
                if model.kernel != "linear":  # which has no vectors, and so keeps to any budget
                    budget.require_possible(model)
            except ConfigError as error:
                raise ConfigError(f"in tune.grid: {error}") from None
    if "auto" in map(str.lower, map(str, grid.get("kernel", ()))):
        raise ConfigError("tune.grid.kernel cannot hold auto, which is a search of its own")
    if {"gamma", "sigma"} <= grid.keys():
        raise ConfigError("tune.grid can search sigma or gamma, not both")


def with_params(recipe: Recipe, params: Mapping[str, Any]) -> Recipe:
    """With these values. A key without a section is one of `model`."""
    replaced = {"gamma", "sigma"} if params.keys() & {"gamma", "sigma"} else set()
    own = recipe.model_dump(exclude_unset=True, exclude={"model": replaced, "seed": True})
    values = {f"{section}.{key}": each for section, keys in own.items() for key, each in keys.items()}
    values |= {key if "." in key else f"model.{key}": each for key, each in params.items()}
    return validate(values | {"seed": recipe.seed}).recipe


def candidates(config: Config, typical_gamma: float) -> list[dict[str, Any]]:
    """Typed settings, without those that differ only in a key that their kernel ignores."""
    learner, found = learner_of(config.model), {}
    grid = config.tune.grid or learner.grid(config.model, typical_gamma)
    for values in product(*grid.values()):
        model = with_params(config.recipe, dict(zip(grid, values, strict=True))).model
        params = {key: getattr(model, key) for key in grid if key in learner.keys(model)}
        found[repr(params)] = params
    return list(found.values())


def beyond_the_edge(
    default: list[dict[str, Any]], tried: list[dict[str, Any]], best: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """More candidates, where the best lies on an edge of what was tried. `default` is the grid that it began with."""
    found = []
    for key in (key for key in ("C", "gamma") if key in best):
        values = sorted({params[key] for params in tried})
        if len(values) - len({params[key] for params in default}) >= MOST_EXTENSIONS:
            continue
        for edge, inner in (values[:2], values[:-3:-1]):
            if best[key] == edge:
                further = float(f"{edge * edge / inner:.3g}")
                found += [params | {key: further} for params in tried if params[key] == edge]
    return found
