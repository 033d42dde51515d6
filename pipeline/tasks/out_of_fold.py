"""Out-of-fold scores: what a task learns a model's uncertainty from. `search/out_of_fold.py` makes them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model


class FoldRows(NamedTuple):
    """Some of the training rows, before preprocessing."""

    columns: Mapping[str, Column]  # a text that the model reads as scores is those scores already
    truth: Array  # a class's code, or the target in its own unit
    weights: Array  # all above zero: each row's own weight, times the rows of its class that it stands for
    times: Array | None  # with `data.time`

    def scored_by(self, model: Model) -> Any:
        return model.score(model.preprocessor.transform(self.columns))


class FittedFold(NamedTuple):
    model: Model  # a rough fit of the recipe on `train`, without a threshold or probabilities
    train: FoldRows
    validation: FoldRows
    scores: Any  # the model's, of the validation rows
    share: float  # of all the training rows, that `train` is
    # Fits the recipe on this share of `train`, and gives that model's scores of the validation rows, or None.
    scores_on_fewer: Callable[[float], Any]


# Each fold is fitted only when it is asked for. With `data.time`, the latest comes first. Very few rows give none.
OutOfFold = Callable[[], Iterator[FittedFold]]
