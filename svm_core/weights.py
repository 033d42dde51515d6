"""Class weights, fixed once over all rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from svm_core.errors import UnsolvableError
from svm_core.stored.matrices import Array

MOST_CLASSES = 1000


def require_weight(totals: Array) -> None:
    if not totals.any():  # in the words that programs written for scikit-learn look for
        raise UnsolvableError("Invalid input - all samples have zero or negative weights: no row is left to fit")


def class_weights(choice: Mapping[Any, float] | str | None, classes: Sequence[Any], totals: Array) -> Array:
    """`totals` is each class's sum of row weights. "balanced" makes them all count the same."""
    require_weight(totals)
    if choice == "balanced":
        weights = np.divide(
            totals.sum() / np.count_nonzero(totals), totals, out=np.zeros(len(totals)), where=totals > 0
        )
    elif isinstance(choice, Mapping):
        unknown = [label for label in choice if label not in classes]
        if unknown and any(label not in choice for label in classes):
            raise UnsolvableError(
                f"class_weight names {unknown[0]!r}, which is not among the classes {list(classes)[:20]}"
            )
        weights = np.array([choice.get(label, 1.0) for label in classes], float)
    else:
        weights = np.ones(len(classes))
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UnsolvableError("class_weight must hold finite numbers that are not negative")
    if np.count_nonzero(weights * totals) < 2:
        raise UnsolvableError("only one class, or none, has rows with a weight above zero; at least two are needed")
    return weights
