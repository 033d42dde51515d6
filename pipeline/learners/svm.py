"""The SVMs: for classes, for values and for outliers."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pipeline.cluster.devices import BINNED
from pipeline.config.schema import ModelSection, Recipe
from pipeline.errors import ConfigError, DataError
from pipeline.learners import binning, budget
from pipeline.learners.learner import CLASS_KEYS, LINEAR_COSTS, Grid, Learner, ResourceLimits
from pipeline.prepare.examples import TrainingRows
from pipeline.tasks import OUTLIERS, REGRESSION
from svm_core import training
from svm_core.binned.fitting import BinnedSettings
from svm_core.budget.fitting import BudgetSettings
from svm_core.errors import UnsolvableError
from svm_core.kernels import gpu
from svm_core.partitions.interface import Partitions
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings

_SHAPES = {"linear": set(), "poly": {"gamma", "sigma", "degree", "coef0"}, "sigmoid": {"gamma", "sigma", "coef0"}}


class _Svm(Learner):
    def keys(self, model: ModelSection) -> set[str]:
        limit = set() if budget.obstacle(model) else {"max_vectors"}
        limit |= set() if binning.obstacle(model) else {"grids"}
        return {"type", "kernel", "nu", "tol", "max_iter"} | limit | _SHAPES.get(model.kernel, {"gamma", "sigma"})

    def settings(self, recipe: Recipe, partitions: Partitions, limits: ResourceLimits) -> training.Settings:
        model = recipe.model
        kernel, problem = training.resolve_kernel(partitions, model), self.task.problem(model)
        settings = SvmSettings(kernel, problem, model.tol, limits.max_rows, model.max_iter, device=limits.device)
        settings = replace(settings, against_rest=model.multiclass == "rest" and "multiclass" in self.keys(model))
        if limits.max_seconds is not None:
            settings = replace(settings, max_seconds=limits.max_seconds, cache_bytes=settings.cache_bytes / 4)
        return binning.binned(settings, model) or budget.within_budget(settings, model, partitions, limits)

    def name(self, model: ModelSection) -> str:
        """Such as "rbf svm"."""
        name = f"{model.kernel} {'nu-' if model.nu and self.task is not OUTLIERS else ''}{model.type}"
        name = f"binned {name}" if binning.grids_of(model) else name
        return name + (
            f" with the {'squared hinge' if model.type == 'svm' else 'squared loss'}" * self._is_squared(model)
        )

    def require_valid(self, model: ModelSection) -> None:
        if self._is_squared(model) and not Kernel(model.kernel, coef0=model.coef0).definite:
            raise ConfigError(
                f"model.loss={model.loss} has no optimum unless the kernel is positive definite: "
                "use rbf, laplacian, linear, or poly with a coef0 of at least 0"
            )

    def _is_squared(self, model: ModelSection) -> bool:
        return model.has_squared_loss and "loss" in self.keys(model)

    def resolved(self, settings: SvmSettings | BudgetSettings | BinnedSettings) -> dict[str, Any]:
        kernel = settings.kernel if isinstance(settings, SvmSettings) else settings.exact.kernel
        return {} if kernel.name == "linear" else {"gamma": kernel.gamma}

    def require_fitting(self, recipe: Recipe, rows: TrainingRows) -> None:
        budget.require_possible(recipe.model, max(1, math.comb(len(rows.class_totals), 2)), rows.row_bytes)

    def gpu_obstacle(self, model: ModelSection, sparse: bool) -> str | None:
        if binning.grids_of(model):
            return f"{BINNED}; for an exact kernel, set model.exact=true and leave out model.grids"
        if model.max_vectors and not budget.obstacle(model):
            return "a fit with model.max_vectors runs on the CPU"
        return gpu.obstacle(Kernel(model.kernel), sparse)

    def warm_up(self, model: ModelSection) -> Callable[[], None] | None:
        return None if model.kernel == "linear" or binning.grids_of(model) else training.warm_up


class ClassSvm(_Svm):
    def keys(self, model: ModelSection) -> set[str]:
        against_rest = {"multiclass"} if model.kernel in ("linear", "auto") else set()
        slack = {"loss"} if math.isfinite(model.C) and model.loss_suits_type else set()
        classes = CLASS_KEYS | (set() if model.probability is False else {"calibration"})
        return super().keys(model) | classes | (set() if model.nu else {"C"} | slack | against_rest)

    def grid(self, model: ModelSection, typical_gamma: float) -> Grid:
        prices: Grid = {"nu": [0.05, 0.1, 0.2, 0.35, 0.5, 0.7]} if model.nu else {"C": _costs(model)}
        return prices | _gammas(model, typical_gamma)

    def require_feasible(self, recipe: Recipe, rows: TrainingRows) -> None:
        weights = self.task.weighting(recipe, rows.examples.target, rows.class_totals).classes
        try:
            self.task.problem(recipe.model).require_feasible(weights * rows.class_totals)
        except UnsolvableError as error:
            raise DataError(f"{rows.dataset.location}: {error} (model.nu, model.class_weight)") from None


class ValueSvm(_Svm):
    task = REGRESSION

    def keys(self, model: ModelSection) -> set[str]:
        tube = set() if model.nu else {"epsilon", "loss"} if model.loss_suits_type else {"epsilon"}
        return super().keys(model) | tube | {"C", "mean_correction", "non_negative"}

    def grid(self, model: ModelSection, typical_gamma: float) -> Grid:
        return {"C": _costs(model)[:-1]} | _gammas(model, typical_gamma)

    def require_valid(self, model: ModelSection) -> None:
        super().require_valid(model)
        if math.isinf(model.C):
            raise ConfigError("model.C=inf is the SVM's hard margin; svr needs a finite model.C")


class OutlierSvm(_Svm):
    task = OUTLIERS

    def settings(self, recipe: Recipe, partitions: Partitions, limits: ResourceLimits) -> training.Settings:
        """Wild values are not clipped here, so they must not widen the kernel until it tells nothing apart."""
        model = recipe.model
        if recipe.preprocess.scale == "auto" and model.gamma == "scale" and model.sigma is None:
            gamma = max(training.resolve_gamma(partitions, each, None) for each in ("scale", "auto"))
            recipe = recipe.model_copy(update={"model": model.model_copy(update={"gamma": gamma})})
        return super().settings(recipe, partitions, limits)

    def grid(self, model: ModelSection, typical_gamma: float) -> Grid:
        """Its nu is the user's choice of how many rows to flag, so that is not searched."""
        return _gammas(model, typical_gamma) or {"nu": [model.nu]}


def _costs(model: ModelSection) -> list[float]:
    return LINEAR_COSTS if model.kernel == "linear" else [0.25, 1, 4, 16, 64, 256]


def _gammas(model: ModelSection, typical: float) -> Grid:
    """Around scikit-learn's "scale", which follows the data's spread."""
    if model.kernel == "linear":
        return {}
    factors = [1 / 64, 1 / 16, 1 / 4, 1, 4, 16] if model.kernel in ("rbf", "laplacian") else [1 / 16, 1 / 4, 1]
    return {"gamma": [float(f"{typical * factor:.3g}") for factor in factors]}
