import numpy as np
import pytest
from scipy import sparse

from svm_core.kernels import swaps
from svm_core.stored.kernel import KERNELS, Kernel
from svm_core.stored.machines import KernelMachine, LinearMachine
from tests import reference

SPANS = [slice(0, 1), slice(1, 2), slice(2, 9), slice(9, 10), slice(10, 20)]


def machine_of(name, vectors, weights):
    used, intercepts = sparse.csr_array(weights), np.arange(len(weights), dtype=float)
    return KernelMachine(Kernel(name, 0.1, 3, 0.5), vectors, used.data, used.indices, used.indptr, intercepts)


def gathered(machine, X, given, threads=1):
    out = np.full((len(SPANS), X.shape[0], len(machine.intercepts)), np.nan)
    for rows, columns, decisions in swaps.swapped_decisions(machine, X, given, SPANS, threads):
        out[columns, rows] = decisions
    return out


def by_formula(name, X, given, Z, weights):
    changed = [np.hstack([X[:, : at.start], given[:, at].repeat(len(X), 0), X[:, at.stop :]]) for at in SPANS]
    return [reference.kernel(each, Z, name, 0.1, 3, 0.5) @ weights.T + np.arange(len(weights)) for each in changed]


@pytest.mark.parametrize("room", [50, 1 << 20])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("density", [0.15, 1.0, np.where(np.arange(20) < 3, 1, 0.05)])
@pytest.mark.parametrize("name", [*KERNELS, "hyperplane"])
def test_swaps_equal_the_formula_on_changed_rows(monkeypatch, name, density, stored, room):
    monkeypatch.setattr(swaps, "BLOCK_VALUES", room)
    draw = np.random.default_rng(0)
    X, Z, given = (draw.normal(size=(rows, 20)) * (draw.random((rows, 20)) < density) for rows in (45, 60, 1))
    weights = draw.normal(size=(3, 60)) * (draw.random((3, 60)) < 0.7)
    machine = machine_of(name, stored(Z), weights)
    if name == "hyperplane":
        name, machine = "linear", LinearMachine(stored(weights @ Z), machine.intercepts)
    found = gathered(machine, stored(X), stored(given), threads=2)
    np.testing.assert_allclose(found, by_formula(name, X, given, Z, weights), atol=1e-10)


@pytest.mark.parametrize("density", [0.15, 1.0])
@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_a_huge_value_leaves_no_trace_once_it_is_swapped(name, density):
    draw = np.random.default_rng(0)
    X, Z, given = (draw.normal(size=(rows, 20)) * (draw.random((rows, 20)) < density) for rows in (5, 60, 1))
    X[:, 1], weights = 1e17, draw.normal(size=(1, 60))
    found = gathered(machine_of(name, Z, weights), X, given)
    np.testing.assert_allclose(found, by_formula(name, X, given, Z, weights), atol=1e-12)


def test_no_rows_and_no_vectors():
    X = np.ones((3, 20))
    assert gathered(machine_of("rbf", X, np.ones((2, 3))), X[:0], X[:1]).shape == (5, 0, 2)
    assert (gathered(machine_of("rbf", X[:0], np.ones((2, 0))), X, X[:1]) == [0, 1]).all()
