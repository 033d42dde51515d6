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
