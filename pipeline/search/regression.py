"""The automatic model's answer to a regression: a loss that aims where the job's metric does, and a lower limit."""

from pipeline.columns.targets import Values
from pipeline.learners.training_set import TrainingSet
from pipeline.search.candidate import Candidate
from pipeline.search.plan import SearchPlan

SQUARED = Candidate(loss="squared_epsilon_insensitive", epsilon=0.0)  # which aims at the mean
ABSOLUTE = Candidate(epsilon=0.0)  # at the median. With a tube, a target that is mostly zero is predicted at its edge


def default_aim(plan: SearchPlan, data: TrainingSet) -> Candidate:
    """Returns what every candidate of a regression shares, unless the config sets it."""
    if not isinstance(data.target, Values):
        return Candidate()
    values, model = data.rows.statistics.labels.values, plan.recipe.model
    assert values is not None
    if plan.aims_at_median:
        aim = Candidate() if model.nu else ABSOLUTE
    elif model.nu:  # which has no squared loss
        aim = Candidate(mean_correction=True)
    else:
        aim = SQUARED if model.has_squared_loss or "loss" not in plan.fixed else Candidate()
    return (aim | Candidate(non_negative=True if values.least[0] >= 0 else None)).without(plan.fixed)


def logarithm(plan: SearchPlan) -> Candidate:
    """Returns the change that fits a model on the target's logarithm."""
    return Candidate(target="log", mean_correction=None if plan.aims_at_median else True).without(plan.fixed)
