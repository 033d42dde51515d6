"""What a search may choose, by which metric and within which budget. It is read from the config once, here."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from pipeline.config.schema import SEARCHED_KEYS, Config, Recipe, Tune
from pipeline.errors import ConfigError


class Strategy(Enum):
    NONE = auto()  # the config names the model
    GRID = auto()
    AUTOMATIC = auto()


class Step(Enum):
    """The parts of a search that can be left out. `make bench SUITE=ablation` measures each by doing so."""

    SCREENING = auto()
    LOG_TARGET = auto()
    LEARNED_TRANSFORMS = auto()
    CATEGORY_ENCODING = auto()
    NUMBER_ENCODING = auto()
    FEATURE_CROSSES = auto()
    FREQUENCY_ENCODING = auto()
    METRIC_LEARNING = auto()
    RBF_KERNEL = auto()
    LINEAR_KERNEL = auto()
    PATTERN_SEARCH = auto()
    GAMMA_BISECTION = auto()
    SQUARED_HINGE = auto()
    LARGER_SAMPLE = auto()
    LINEAR_TIME = auto()
    FEATURE_SELECTION = auto()
    TEXT_SCORES = auto()
    TREND = auto()


@dataclass(frozen=True)
class Budget:
    """The size of the automatic search. It counts rows and moves, not seconds, so any machine finds the same model."""

    sample_rows: int  # of a table of ordinary width. A wider one gets fewer, here and in `fit_rows`
    fit_rows: int  # that a candidate is fitted on
    validation_rows: int  # folds are added until they validate on so many
    moves: int  # of one pattern search
    coarse_grid: bool = False  # whether a second pattern search starts from the best of a coarse grid
    halvings: int = 0  # of the step size, each with another pattern search from the best candidate
    max_rows: int | None = None  # of any sample, in place of `sample_rows`
    folds: int | None = None  # exactly so many. None takes as few as `validation_rows` allows
    oversample: bool = True  # the rarer of two classes


# Set by hand on the quality suite, where `train` then takes about twice the time of one plain RBF fit.
TRAIN_BUDGET = Budget(sample_rows=16_000, fit_rows=6000, validation_rows=5000, moves=4)
TUNE_BUDGET = Budget(
    sample_rows=64_000, fit_rows=16_000, validation_rows=30_000, moves=10, coarse_grid=True, halvings=2
)

_THRESHOLD_METRICS = ("accuracy", "balanced_accuracy", "f1")


@dataclass(frozen=True)
class SearchPlan:
    """All that the config says about a search. No other code of the search reads the config."""

    strategy: Strategy
    recipe: Recipe  # the config's own. A candidate changes some of its keys
    fixed: frozenset[str]  # the keys that no candidate may change
    steps: frozenset[Step]
    metric: str | None  # None leaves it to the task and the target
    gate_metric: str | None  # if the config names only one of the two, that counts for both
    budget: Budget
    # The transforms are always learnt within `train`'s budget, so that any run's config.yaml repeats its model.
    transform_budget: Budget
    finds_time: bool  # a column may be taken for `data.time`
    tune: Tune | None  # the settings of the command `tune`, which also logs a child run for each candidate
    keeps_texts: bool  # the config names the text columns, so the search may not drop them
    from_champion: bool = False  # the automatic search starts from the champion's recipe

    @classmethod
    def of(cls, config: Config, tune: bool = False) -> "SearchPlan":
        """With `tune`, the plan of that command. Else that of `train`."""
        strategy, recipe = _strategy(config, tune), config.recipe
        if strategy is Strategy.GRID and recipe.model.kernel == "auto":
            recipe = config.changed({"model.kernel": recipe.model.default_kernel}).recipe
        if strategy is Strategy.AUTOMATIC and recipe.preprocess.learned_by is not None:  # it makes its own choices
            recipe = config.changed({"preprocess.learned_by": None}).recipe
        metric = None if strategy is Strategy.NONE else config.tune.metric or _shared(config.promotion.metric)
        budget = replace(TUNE_BUDGET, max_rows=config.tune.max_rows) if tune else TRAIN_BUDGET
        folds = config.tune.folds if "folds" in config.tune.model_fields_set else None
        budget = replace(budget, folds=folds, oversample=not metric)  # a metric may depend on the classes' shares
        return cls(
            strategy=strategy,
            recipe=recipe,
            fixed=_fixed_keys(config),
            steps=frozenset(Step) - _steps_ruled_out(config, strategy),
            metric=metric,
            gate_metric=config.promotion.metric or _shared(metric),
            budget=budget,
            transform_budget=TRAIN_BUDGET,
            finds_time=strategy is Strategy.AUTOMATIC and config.data.time is None,
            tune=config.tune if tune else None,
            keeps_texts=bool(config.data.text or config.data.features),
            from_champion=config.tune.from_champion and strategy is Strategy.AUTOMATIC and not tune,
        )

    @property
    def validates(self) -> bool:
        """Whether it compares candidates."""
        return self.strategy is not Strategy.NONE

    @property
    def threshold_metric(self) -> str | None:
        """What the job's metric asks a threshold to maximise, if it depends on one."""
        return next(
            (each for each in map(_shared, (self.metric, self.gate_metric)) if each in _THRESHOLD_METRICS), None
        )

    @property
    def aims_at_median(self) -> bool:
        return (self.metric or self.gate_metric) == "mae"

    @property
    def requires_transforms(self) -> bool:
        """Whether the config asks for learned transforms, so that the job must fail where it cannot have them."""
        return self.recipe.preprocess.scale == "learned"

    @property
    def learns_preprocessing(self) -> bool:
        """Whether a sample must settle the transforms or the target's logarithm, even for a named model."""
        return self.requires_transforms or self.recipe.preprocess.target == "log"

    @property
    def hidden_columns(self) -> list[str]:
        """Those that nothing is learnt from. A pruned column still shapes the transforms, as it did in its search."""
        settings = self.recipe.preprocess
        return [name for name in settings.drop if self.strategy is Strategy.AUTOMATIC or name not in settings.pruned]

    @property
    def timestamps(self) -> str:
        """What `preprocess.timestamps` comes to."""
        if self.recipe.preprocess.timestamps != "auto":
            return self.recipe.preprocess.timestamps
        return "date" if self.strategy is Strategy.AUTOMATIC else "ignore"

    @property
    def identity(self) -> list[Any]:
        """What tells two plans apart whose recipes have the same values."""
        automatic = [sorted(self.fixed), self.metric, self.threshold_metric, self.budget.folds, self.from_champion]
        own = automatic if self.strategy is Strategy.AUTOMATIC else []
        return [self.strategy.name, *own, self.tune and self.tune.model_dump()]


def _shared(metric: str | None) -> str | None:
    """Precision or recall alone would be best with a threshold that flags one row, or all of them."""
    return "f1" if metric in ("precision", "recall") else metric


def _strategy(config: Config, tune: bool) -> Strategy:
    if config.model.kernel != "auto":
        return Strategy.GRID if tune else Strategy.NONE
    if not (tune and config.tune.grid):
        return Strategy.AUTOMATIC
    if "kernel" in config.model.model_fields_set:
        raise ConfigError("model.kernel=auto is a search of its own: leave out tune.grid, or name a kernel")
    return Strategy.GRID


def _fixed_keys(config: Config) -> frozenset[str]:
    keys = config.model.model_fields_set & (SEARCHED_KEYS | {"multiclass"})
    keys -= set() if config.model.loss_suits_type else {"loss"}
    keys |= {"gamma"} if "sigma" in keys else set()
    keys |= {"class_weight"} if config.model.class_weight or config.data.weight else set()
    return frozenset(keys | ({"preprocess.scale"} if config.preprocess.scale != "auto" else set()))


def _steps_ruled_out(config: Config, strategy: Strategy) -> set[Step]:
    automatic, scale = strategy is Strategy.AUTOMATIC, config.preprocess.scale
    ruled_out = {
        Step.LOG_TARGET: not automatic or config.preprocess.target != "auto",
        Step.LEARNED_TRANSFORMS: not (scale == "learned" or (automatic and scale == "auto")),
        Step.SQUARED_HINGE: "loss" in config.model.model_fields_set,
        Step.LINEAR_TIME: config.model.exact
        or config.model.max_vectors
        or config.model.nu
        or math.isinf(config.model.C),
        Step.TREND: config.preprocess.timestamps not in ("auto", "date"),
        Step.SCREENING: config.data.features,
        Step.FEATURE_SELECTION: config.data.features,
    }
    return {step for step, is_out in ruled_out.items() if is_out}
