"""What is said of a model's skill and limits, for each task."""

import math

from pipeline.config.schema import Recipe
from pipeline.evaluate.skill import Skill
from svm_core.stored.class_model import ClassModel, OutlierModel
from svm_core.stored.machines import BinnedMachine
from svm_core.stored.model import Model
from svm_core.stored.regression_model import RegressionModel

# What a model does that is degenerate, that has no skill, and that has clear skill.
_SKILLS = {
    ClassModel.task: (
        "predicts one class for every row",
        "does no better than a constant",
        "does better than a constant",
    ),
    RegressionModel.task: (
        "predicts one value for every row",
        "does no better than their {centre}",
        "does better than their {centre}",
    ),
    OutlierModel.task: (
        "flags a share of the rows that is far from model.nu",
        "ranks the labelled outliers no better than chance",
        "is sound",
    ),
}


def skill_in_words(task: str, skill: Skill, metric: str | None = None) -> str:
    """The end of a sentence that begins "the model". `metric` is the job's."""
    degenerate, none, clear = (each.format(centre="median" if metric == "mae" else "mean") for each in _SKILLS[task])
    return (degenerate, none, f"perhaps {none}, but there are too few rows to tell", clear)[skill]


def advice(model: Model, recipe: Recipe) -> str:
    """For a model without skill."""
    if isinstance(model, OutlierModel):
        return "try another model.gamma, most often a lower one"
    if isinstance(model, RegressionModel):
        scaling = "scale the data, since C and epsilon are in its unit; " if recipe.preprocess.scale == "none" else ""
        tube = "lower model.epsilon, or " if model.epsilon and not recipe.model.nu else ""
        if model.about.get("metric") == "mae":
            mean = "try promotion.metric=r2, which predicts the mean; if most targets are equal, so are the medians"
            return f"{scaling}{tube}{mean}"
        return f"{scaling}{tube or 'check the target, or '}`tune`"
    if recipe.model.class_weight or recipe.threshold.rule:
        return "check the labels, or `tune`"
    return "try model.class_weight=balanced, a threshold, or `tune`"


def approximation(vectors: int, exact_vectors: int, agreement: float) -> str:
    share = f"{vectors:,} of the exact model's {exact_vectors:,} vectors"
    return f"an approximation with {share}, and an agreement of {agreement:.4g}"


def approximation_within_budget(vectors: int, gap: float) -> str:
    """`gap` is how far the exact optimum may lie below its objective, as a share of that."""
    rounded_up = math.ceil(1000 * gap) / 1000
    return (
        f"an approximation with {vectors:,} vectors, and a gap of at most {rounded_up:.1%} to the exact optimum "
        "(on many rows, a bound from a sample)"
    )


def approximation_by_binning(grids: int) -> str:
    return f"a binned model, whose {grids:,} random grids approximate the Laplacian kernel"


def limits_of(model: Model) -> list[str]:
    """What a reader of its outputs must know."""
    limits = []
    if "approximation" in model.about:
        is_compacted = "kkt_gap" in model.about.get("fit", {})
        proof = ", and the certificate is the exact model's" if is_compacted else ""
        if isinstance(model.machine, BinnedMachine):
            proof = ", and its certificate proves the optimum for the kernel of those grids, with the intercept fixed"
        limits.append(f"it is {model.about['approximation']}{proof}")
    limits.append("it holds for rows like its training rows, and `drift` tells when they differ")
    if model.about.get("skill") not in (None, "clear"):
        words = skill_in_words(model.task, Skill[model.about["skill"].upper()], model.about.get("metric"))
        limits.append(f"on the test rows it {words}")
    if isinstance(model, RegressionModel) and model.epsilon:
        tube = model.epsilon * model.scale
        limits.append(f"errors within {f'about {tube:.0%}' if model.logarithm else f'{tube:.4g}'} cost the fit nothing")
    if isinstance(model, ClassModel) and model.classifier.threshold is not None:
        limits.append(f"it predicts the positive class where `score` is above {model.classifier.threshold:.6g}")
    if isinstance(model, ClassModel) and not model.classifier.has_probabilities:
        limits.append("`score` is not a probability")
    return limits
