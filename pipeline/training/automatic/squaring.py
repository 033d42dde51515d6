"""The squared hinge for two classes. It ranks noisy rows better, and takes several times as long."""

from dataclasses import replace

from pipeline.training.automatic.bench import Params
from pipeline.training.automatic.walking import LEAST_C, Search, rounded
from pipeline.training.preparing import Prepared

C_SHARE = 1 / 4  # of the hinge's C, where its walk begins
MOST_COST = 6e12  # of a fit on all the rows: their number, times the cost of a score that had been fitted on them


def try_squared_hinge(prepared: Prepared, search: Search) -> None:
    """From the best model with a kernel, since the linear kernel's quick methods take only the hinge."""
    curved = [each for each in search.tried if each.params["kernel"] != "linear" and not each.problem]
    if len(prepared.target.classes) != 2 or search.base.model.max_vectors or not curved:
        return
    params: Params = search.free(search.yardstick.best(curved).params | {"loss": "squared_hinge"})
    if "loss" not in params:
        return
    if "C" in params:
        params["C"] = max(rounded(C_SHARE * params["C"]), LEAST_C)
    start, rows = replace(search, tried=[]).score(params), prepared.rows.statistics.rows  # it cannot yet win
    if rows * start.cost * rows / len(search.bench.folds[0][0]) <= MOST_COST:
        leader = search.yardstick.best(search.tried)
        search.walk(search.score(params), leader)
