"""What the automatic model settles without a trial."""

import numpy as np

from pipeline.config.schema import SEARCHED_KEYS, Config, Recipe
from pipeline.prepare.targets import Classes, Target
from pipeline.training.automatic.bench import Params
from pipeline.training.preparing import Prepared
from svm_core.stored.columns import category_name

RARE = 1 / 5  # of the rows. The decisions about such a positive class are tuned for F1
PLAIN: Params = {"kernel": "rbf"}


def named(config: Config) -> set[str]:
    """The keys that the search must leave as they are."""
    keys = config.model.model_fields_set & SEARCHED_KEYS
    keys |= {"gamma"} if "sigma" in keys else set()
    return keys | ({"preprocess.scale"} if config.preprocess.scale != "auto" else set())


def metric(target: Target, recipe: Recipe) -> str:
    """Squared errors of a target that needs its logarithm would be those of a few rows."""
    if isinstance(target, Classes):
        return (
            "roc_auc" if len(target.classes) == 2 else "balanced_accuracy" if recipe.model.class_weight else "accuracy"
        )
    return "mae" if recipe.preprocess.target == "log" else "r2"


def decisions(config: Config, prepared: Prepared) -> Params:
    if _weights_are_set(config) or config.threshold.rule or len(prepared.target.classes) != 2:
        return {}
    return {"threshold.maximize": "f1" if _positives_are_rare(prepared) else "accuracy"}


def class_weights(config: Config, prepared: Prepared) -> list[Params]:
    """The one to search with, then others to try on the winner. Two classes rank best when they weigh about alike."""
    totals = prepared.class_totals
    if _weights_are_set(config) or config.threshold.value is not None or len(totals) != 2 or _even(totals):
        return [{}]
    halfway = np.sqrt(totals.mean() / totals)
    by_name = {
        category_name(each): round(float(w), 3) for each, w in zip(prepared.target.classes, halfway, strict=True)
    }
    return [{"class_weight": "balanced"}, {"class_weight": by_name}]


def plain(config: Config, prepared: Prepared) -> Params:
    """For rows too few to search on."""
    rare = "threshold.maximize" in decisions(config, prepared) and _positives_are_rare(prepared)
    return PLAIN | ({"class_weight": "balanced"} if rare else {})


def for_text(config: Config, prepared: Prepared) -> Params:
    """Where a search starts. Each of many classes has too few rows for a word to tell it from one other class."""
    params: Params = {"kernel": "linear"} | ({} if "C" in named(config) else {"C": 1.0})
    if len(prepared.target.classes) > 2 and "multiclass" not in config.model.model_fields_set:
        params["multiclass"] = "rest"
    return params


def _weights_are_set(config: Config) -> bool:
    return bool(config.model.class_weight or config.data.weight)


def _even(totals: np.ndarray) -> bool:
    return bool(totals.max() < 1.5 * totals.min())


def _positives_are_rare(prepared: Prepared) -> bool:
    assert isinstance(prepared.target, Classes)
    return bool(prepared.class_totals[prepared.target.positive] < RARE * prepared.class_totals.sum())
