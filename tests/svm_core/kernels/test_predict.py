import numpy as np
import pytest

from svm_core import SVC
from svm_core.stored.kernel import Kernel
from svm_core.stored.machines import KernelMachine
from tests import reference


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_signs_are_exact_where_the_vectors_of_one_class_come_first(name, outputs):
    """The sums then grow to thousands before they cancel. The rows are so near the boundary that rounding counts."""
    draw = np.random.default_rng(0)
    vectors, X, beta = draw.normal(size=(6000, 4)), draw.normal(size=(500, 4)) / 100, np.repeat([1.4, -1.4], 3000)
    sums = reference.kernel(X, vectors, name, 0.001) @ beta
    intercepts, index = np.full(outputs, -np.median(sums)), np.tile(np.arange(6000), outputs)
    machine = KernelMachine(
        Kernel(name, 0.001), vectors, np.tile(beta, outputs), index, 6000 * np.arange(outputs + 1), intercepts
    )
    np.testing.assert_array_equal(machine.decide(X, signs_only=True) > 0, sums[:, None] + intercepts > 0)


def test_predict_follows_the_decision_values_on_noisy_rows_that_are_sorted_by_class():
    draw = np.random.default_rng(0)
    y = np.repeat(np.arange(3), 2000)
    X, test = draw.normal(size=(6000, 4)) + 0.1 * y[:, None], draw.normal(size=(20_000, 4))
    model = SVC(gamma=0.01, decision_function_shape="ovo").fit(X, y)
    winners = np.where(model.decision_function(test) > 0, [0, 0, 1], [1, 2, 2])
    votes = (winners[:, :, None] == np.arange(3)).sum(axis=1)
    np.testing.assert_array_equal(model.predict(test), votes.argmax(axis=1))


@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly"])
def test_signs_are_exact_on_wide_rows_in_clusters_far_from_the_centre(name):
    """Each kernel value then comes from a long sum of large terms. Each row in turn is put just beside the boundary."""
    draw, clusters, kernel = np.random.default_rng(0), np.arange(30) % 3, Kernel(name, 1e-4, 3, 1)
    centres = draw.random((3, 80_000)) * [[0], [0.1], [1]]
    vectors = centres[clusters] + draw.normal(size=(30, 80_000)) / 100
    beta = np.tile([0.01, -0.01], 15) * np.where(clusters == 2, 1, 1e-3)
    X = centres[2] + draw.normal(size=(8, 80_000)) / 100
    for row, total in zip(X, reference.kernel(X, vectors, name, 1e-4, 3, 1) @ beta, strict=True):
        for side in (1e-8, -1e-8):
            machine = KernelMachine(kernel, vectors, beta, np.arange(30), np.array([0, 30]), np.array([side - total]))
            assert machine.decide(row[None], signs_only=True)[0, 0] * side > 0


@pytest.mark.parametrize("size", [1e-20, 1, 1e3, 1e15, 1e40])
def test_a_polynomial_gives_the_exact_signs_for_rows_of_any_size(size):
    """Half of the rows lie on a line along which two vectors cancel, but for a billionth."""
    draw = np.random.default_rng(0)
    vectors, beta = np.array([[0.3, 0.7], [0.7, 0.3]]), np.array([1.0, -1.0])
    X = np.vstack([draw.normal(size=(200, 2)), draw.normal(size=(200, 1)) + 1e-9 * draw.normal(size=(200, 2))]) * size
    machine = KernelMachine(Kernel("poly", 1, 3, 0), vectors, beta, np.arange(2), np.array([0, 2]), np.zeros(1))
    np.testing.assert_array_equal(machine.decide(X, signs_only=True)[:, 0] > 0, X[:, 1] > X[:, 0])


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("side", [1e-6, -1e-6])
def test_signs_are_exact_where_repeated_vectors_all_round_the_same_way(side, outputs):
    vectors, beta = np.repeat([[0.0], [0.01]], 48_000, axis=0), np.repeat([1 + 2**-20, -1], 48_000)
    index, starts = np.tile(np.arange(96_000), outputs), 96_000 * np.arange(outputs + 1)
    for x in (0, 0.1, 0.3, 0.7):
        total = 48_000 * ((1 + 2**-20) * np.exp(-(x**2)) - np.exp(-((x - 0.01) ** 2)))
        intercepts = np.full(outputs, side - total)
        machine = KernelMachine(Kernel("rbf", 1), vectors, np.tile(beta, outputs), index, starts, intercepts)
        assert (machine.decide(np.array([[x]]), signs_only=True) * side > 0).all()
