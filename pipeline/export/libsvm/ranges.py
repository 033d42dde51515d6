"""The scaling, as the file that `svm-scale -r` restores."""

from collections.abc import Iterator

import numpy as np

from svm_core.stored.preprocessor import Preprocessor


def range_lines(preprocessor: Preprocessor) -> Iterator[str]:
    """For each feature, the values that become -1 and 1. `svm-scale` does not clip, and drops an empty range."""
    centre, reach = np.zeros(preprocessor.width), np.ones(preprocessor.width)
    if scaling := preprocessor.scaling:
        centre = centre if preprocessor.sparse else scaling.shift
        reach = np.divide(1, scaling.factor, out=np.zeros(preprocessor.width), where=scaling.factor != 0)
    yield from ("x", "-1 1")
    for index, (low, high) in enumerate(zip((centre - reach).tolist(), (centre + reach).tolist(), strict=True), 1):
        yield f"{index} {low!r} {high!r}"
