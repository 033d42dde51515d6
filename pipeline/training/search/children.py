"""The child runs of a search, one for each candidate that was tried."""

import math
from collections.abc import Iterable

from pipeline.evaluate.trials import Trial
from pipeline.track.run import Child


def children_of(trials: Iterable[Trial], metric: str) -> list[Child]:
    """Each rung is a step of the child's metrics. A spread that is not known is left out."""
    children = []
    for trial in (trial for trial in trials if trial.results):
        steps = []
        for rung, each in enumerate(trial.results):
            values = {f"cv_{metric}": each.mean, "cv_fit_seconds": each.seconds, "cv_rows": each.rows}
            if not math.isnan(each.spread):
                values[f"cv_{metric}_std"] = each.spread
            steps += [(name, float(value), rung) for name, value in values.items()]
        params = {key if "." in key else f"model.{key}": value for key, value in trial.params.items()}
        children.append(Child(trial.name, params, steps, trial.problem))
    return children
