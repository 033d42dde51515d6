"""The automatic model's answer to two classes of unequal size: class weights, and a threshold."""

from pipeline.columns.targets import Classes
from pipeline.learners.training_set import TrainingSet
from pipeline.search.candidate import Candidate
from pipeline.search.plan import SearchPlan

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


def class_weights(plan: SearchPlan, data: TrainingSet) -> Candidate:
    """Balances two classes of unequal size, which ranks their rows best."""
    totals, is_fixed = data.class_totals, "class_weight" in plan.fixed or plan.recipe.threshold.value is not None
    if is_fixed or len(totals) != 2 or totals.max() < EVEN * totals.min():
        return Candidate()
    return Candidate(class_weight="balanced")


def fallback(plan: SearchPlan, data: TrainingSet) -> Candidate:
    """Returns the model for rows that are too few to search on. They are too few for a threshold too."""
    rare = "class_weight" not in plan.fixed and default_threshold(plan, data).threshold and _positives_are_rare(data)
    return Candidate(kernel="rbf", class_weight="balanced" if rare else None)


def _positives_are_rare(data: TrainingSet) -> bool:
    assert isinstance(data.target, Classes)
    return bool(data.class_totals[data.target.positive] < RARE * data.class_totals.sum())
