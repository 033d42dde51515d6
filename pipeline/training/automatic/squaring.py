"""The squared hinge for two classes. It ranks noisy rows better, and takes about five times as long."""

from pipeline.training.automatic.bench import Params
from pipeline.training.automatic.walking import LEAST_C, Search, rounded
from pipeline.training.preparing import Prepared

C_SHARE = 1 / 4  # of the hinge's C, where its walk begins
MOST_COST = 1e12  # of all the rows against the hinge's support vectors, in a score's units


def try_squared_hinge(prepared: Prepared, search: Search) -> None:
    """From the best model with a kernel, since the linear kernel's quick methods take only the hinge."""
    curved = [each for each in search.tried if each.params["kernel"] != "linear" and not each.problem]
    if len(prepared.target.classes) != 2 or "loss" in search.named or search.base.model.max_vectors or not curved:
        return
    hinge, rows = search.yardstick.best(curved), prepared.rows.statistics.rows
    if rows * hinge.cost * rows / len(search.bench.folds[0][0]) > MOST_COST:
        return
    params: Params = hinge.params | {"loss": "squared_hinge"}
    if "C" in params:
        params["C"] = max(rounded(C_SHARE * params["C"]), LEAST_C)
    leader = search.yardstick.best(search.tried)
    search.walk(search.score(params), leader)
