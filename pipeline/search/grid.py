"""The candidates of a grid search: those of `tune.grid`, or the learner's default grid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from pipeline.config.schema import ModelSection, Recipe
from pipeline.errors import ConfigError
from pipeline.learners import budget, learner_of
from pipeline.search.candidate import Candidate, rounded

NOT_SEARCHED = {"type", "probability", "start_weights"}
MOST_EXTENSIONS = 3  # values, for each key of a default grid


def check_grid(recipe: Recipe, grid: Mapping[str, Sequence[Any]]) -> None:
    """Raises ConfigError for a key or a value that no rows could make right."""
    used = learner_of(recipe.model).keys(recipe.model)
    for key, values in grid.items():
        if key not in ModelSection.model_fields or key in NOT_SEARCHED:
            raise ConfigError(
                f"tune.grid cannot search {key!r}; this model has {', '.join(sorted(used - NOT_SEARCHED))}"
            )
        if key not in used and "kernel" not in grid:
            raise ConfigError(f"tune.grid.{key} has no effect on this model")
        for value in values:
            try:
                model = Candidate.in_grid({key: value}).applied_to(recipe).model
                learner_of(model)
                if model.kernel != "linear":  # which has no vectors, and so keeps to any budget
                    budget.require_possible(model)
            except ConfigError as error:
                raise ConfigError(f"in tune.grid: {error}") from None
    if "auto" in map(str.lower, map(str, grid.get("kernel", ()))):
        raise ConfigError("tune.grid.kernel cannot hold auto, which is a search of its own")
    if {"gamma", "sigma"} <= grid.keys():
        raise ConfigError("tune.grid can search sigma or gamma, not both")


def grid_candidates(recipe: Recipe, grid: Mapping[str, Sequence[Any]]) -> list[Candidate]:
    """Leaves out the candidates that differ from another only in a key that their kernel ignores."""
    learner, found = learner_of(recipe.model), {}
    for values in product(*grid.values()):
        model = Candidate.in_grid(dict(zip(grid, values, strict=True))).applied_to(recipe).model
        params = {key: getattr(model, key) for key in grid if key in learner.keys(model)}
        found[repr(params)] = Candidate.in_grid(params)
    return list(found.values())


def beyond_the_edge(default: Sequence[Candidate], tried: Sequence[Candidate], best: Candidate) -> list[Candidate]:
    """Returns another row or column of the grid, where the best lies on an edge. `default` is the grid as it began."""
    found = []
    for key in (key for key in ("C", "gamma") if getattr(best, key) is not None):
        values = sorted({getattr(each, key) for each in tried})
        if len(values) - len({getattr(each, key) for each in default}) >= MOST_EXTENSIONS:
            continue
        for edge, inner in (values[:2], values[:-3:-1]):
            if getattr(best, key) == edge:
                further: dict[str, Any] = {key: rounded(edge * edge / inner)}
                found += [replace(each, **further) for each in tried if getattr(each, key) == edge]
    return found
