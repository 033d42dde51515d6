"""The automatic model's answer to two classes of unequal size: class weights, and a threshold."""

import numpy as np

from pipeline.columns.targets import Classes
from pipeline.learners.training_set import TrainingSet
from pipeline.search.candidate import Candidate
from pipeline.search.plan import SearchPlan
from svm_core.stored.columns import category_name

RARE = 1 / 5  # of the rows. Accuracy says little about such a positive class. A convention, as is the next
EVEN = 1.5  # the ratio of two classes' sizes up to which they get no weights


def default_threshold(plan: SearchPlan, data: TrainingSet) -> Candidate:
    """Chooses the metric that the threshold maximises: the job's own, or else one that suits the classes' sizes.

    A config with weights has said what errors cost, so it gets a threshold only for a metric that it names.
    """
    if plan.recipe.threshold.rule or len(data.target.classes) != 2:
        return Candidate()
    if plan.threshold_metric or "class_weight" in plan.fixed:
        return Candidate(threshold=plan.threshold_metric)
    return Candidate(threshold="f1" if _positives_are_rare(data) else "accuracy")


def class_weights(plan: SearchPlan, data: TrainingSet) -> list[Candidate]:
    """Returns the weights to search with, then others to try on the winner. Balanced classes are ranked best."""
    totals, is_fixed = data.class_totals, "class_weight" in plan.fixed or plan.recipe.threshold.value is not None
    if is_fixed or len(totals) != 2 or totals.max() < EVEN * totals.min():
        return [Candidate()]
    halfway = zip(data.target.classes, np.sqrt(totals.mean() / totals), strict=True)
    by_name = {category_name(label): round(float(weight), 3) for label, weight in halfway}
    return [Candidate(class_weight="balanced"), Candidate(class_weight=by_name)]


def fallback(plan: SearchPlan, data: TrainingSet) -> Candidate:
    """Returns the model for rows that are too few to search on. They are too few for a threshold too."""
    rare = "class_weight" not in plan.fixed and default_threshold(plan, data).threshold and _positives_are_rare(data)
    return Candidate(kernel="rbf", class_weight="balanced" if rare else None)


def _positives_are_rare(data: TrainingSet) -> bool:
    assert isinstance(data.target, Classes)
    return bool(data.class_totals[data.target.positive] < RARE * data.class_totals.sum())
