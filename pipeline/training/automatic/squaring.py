"""Whether two classes get the squared hinge, which ranks noisy rows better, and takes about five times as long."""

from pipeline.training.automatic.bench import Params, Score
from pipeline.training.automatic.walking import LEAST_C, Search, rounded
from pipeline.training.preparing import Prepared

C_SHARE = 1 / 4  # of the hinge's C, where its walk begins
MOST_PASS_COST = 2e12  # of all rows against the support vectors, in a score's units. A fit makes about seven passes


def with_the_better_loss(prepared: Prepared, search: Search, favourite: Score) -> Score:
    """It starts from the best model with a kernel, since the linear kernel's own methods take only the hinge."""
    curved = [each for each in search.tried if each.params["kernel"] != "linear" and not each.problem]
    if len(prepared.target.classes) != 2 or "loss" in search.named or search.base.model.max_vectors or not curved:
        return favourite
    hinge = search.yardstick.best(curved)
    if not _affordable(prepared, search, hinge):
        return favourite
    params: Params = hinge.params | {"loss": "squared_hinge"}
    if "C" in params:
        params["C"] = max(rounded(C_SHARE * params["C"]), LEAST_C)
    squared = search.score(params)
    if not search.yardstick.beats(hinge, squared):
        squared = search.walk(squared, favourite)
    wins = search.yardstick.beats(squared, favourite) and _affordable(prepared, search, squared)
    return squared if wins else favourite


def _affordable(prepared: Prepared, search: Search, score: Score) -> bool:
    rows, fitted = prepared.rows.statistics.rows, len(search.bench.folds[0][0])
    return rows * score.cost * rows / fitted <= MOST_PASS_COST
