"""The scaling, as the file that `svm-scale -r` restores."""

from collections.abc import Iterator

import numpy as np

from svm_core.stored.preprocessor import Preprocessor


def range_lines(steps: Preprocessor) -> Iterator[str]:
    """For each feature, the values that become -1 and 1. `svm-scale` does not clip, and drops an empty range."""
    centre, reach = np.zeros(steps.width), np.ones(steps.width)
    if scaling := steps.scaling:
        centre = centre if steps.sparse else scaling.shift
        reach = np.divide(1, scaling.factor, out=np.zeros(steps.width), where=scaling.factor != 0)
    yield from ("x", "-1 1")
    for index, (low, high) in enumerate(zip((centre - reach).tolist(), (centre + reach).tolist(), strict=True), 1):
        yield f"{index} {low!r} {high!r}"
