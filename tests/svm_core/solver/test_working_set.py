"""Choosing the worst violators, against a stable sort."""

import numpy as np
import pytest

from svm_core.solver.variables import _best


@pytest.mark.parametrize("size", [300, 5000, 200_000])
@pytest.mark.parametrize("able_share", [0.0, 0.001, 0.05, 1.0])
@pytest.mark.parametrize("shape", ["distinct", "tied", "equal", "rising", "periodic"])
def test_the_largest_merits_are_taken_and_the_first_of_equal_ones(size, able_share, shape):
    draw, places = np.random.default_rng(0), np.arange(size)
    noise = draw.normal(size=size)
    shapes = {"tied": noise.round(), "equal": 0 * noise, "rising": places, "periodic": noise + 9 * (places % 16 == 0)}
    merits = np.where(draw.random(size) < able_share, shapes.get(shape, noise), -np.inf)
    expected = np.argsort(-merits, kind="stable")[:256]
    assert sorted(_best(merits, 256)) == sorted(expected[merits[expected] > -np.inf])
