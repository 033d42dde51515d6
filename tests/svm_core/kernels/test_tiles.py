import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from svm_core.kernels.form import KernelForm
from svm_core.kernels.groups import alike_together, regroup
from svm_core.kernels.sources import gram_between, kernel_matrix
from svm_core.stored.kernel import KERNELS, Kernel
from tests import reference


@given(
    name=st.sampled_from(KERNELS),
    shape=st.tuples(st.integers(1, 150), st.integers(1, 110), st.integers(1, 40)),
    density=st.sampled_from([0.0, 0.1, 1.0]),
    as_csr=st.booleans(),
)
def test_tiles_and_plain_numpy_equal_the_formula(name, shape, density, as_csr):
    draw = np.random.default_rng(shape)
    X, Z = (draw.normal(size=(rows, shape[2])) * (draw.random((rows, shape[2])) < density) for rows in shape[:2])
    expected, kernel = reference.kernel(X, Z, name, 0.3, 3, 0.5), Kernel(name, 0.3, 3, 0.5)
    X, Z = (sparse.csr_array(each) if as_csr else each for each in (X, Z))
    np.testing.assert_allclose(kernel_matrix(kernel, X, Z), expected, rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(kernel(X, Z), expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("form", [{}, {"direct": True}, {"sparse": True}, {"sparse": True, "grouped": True}])
def test_every_form_gives_the_same_product_on_any_number_of_threads(form, dtype, error):
    draw = np.random.default_rng(0)
    X, weights = draw.normal(size=(3000, 30)) * (draw.random((3000, 30)) < 0.3), draw.normal(size=701)
    form = KernelForm(Kernel("rbf", 0.05), None, **{"sparse": False, "dtype": dtype} | form)
    rows, at, columns = form.rows(X), draw.permutation(3000)[:2500], draw.permutation(3000)[:701]
    one, two = (gram_between(form, rows, rows, threads).product(at, columns, weights) for threads in (1, 2))
    np.testing.assert_allclose(one, reference.kernel(X[at], X[columns], gamma=0.05) @ weights, atol=error)
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("spread", [0, 1e7])
@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_a_radial_kernel_keeps_its_digits_far_from_the_origin(name, spread):
    X = np.random.default_rng(0).normal(size=(60, 3)) + 1e7 + spread * (np.arange(60) % 3)[:, None]
    for found in (kernel_matrix(Kernel(name), X, X), Kernel(name)(X, X)):
        np.testing.assert_allclose(found, reference.kernel(X, X, name), atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gamma", [0.25, 4, 100])
@pytest.mark.parametrize("categories", [0, 7])
def test_laplacian_overlaps_round_as_the_form_says(categories, gamma, dtype):
    draw = np.random.default_rng(0)
    X = np.hstack([draw.random((300, 30)), *(np.eye(10)[draw.integers(10, size=300)] for _ in range(categories))]) / 15
    form = replace(KernelForm.of(Kernel("laplacian", gamma), X), dtype=dtype)
    assert form.sparse == bool(categories)
    found = gram_between(form, form.rows(X), form.rows(X)).tile(np.arange(300))[:, :300]
    expected = np.exp(-gamma * np.abs(X[:, None] - X).sum(axis=2))
    one_rounding = np.finfo(dtype).epsneg * form.rounding_scale(form.norms(X).max())
    assert np.abs(found - expected).max() < 2 * np.sqrt(X.shape[1]) * one_rounding  # each term has one


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_a_row_that_overflows_is_far_from_all_others(name):
    Z = np.random.default_rng(0).normal(size=(20, 2))
    form, X = KernelForm.of(Kernel(name, 4), Z), np.array([[1e308, 0], [-1e308, 0], [1e308, -1e308]])
    found = gram_between(form, form.rows(X), form.rows(Z)).product(np.arange(3), np.arange(20), np.ones(20))
    np.testing.assert_allclose(found, 0, atol=1e-100)


def test_a_product_of_more_than_two_to_the_31_values():
    X = (np.arange(47_000) % 2.0)[:, None]
    form = KernelForm(Kernel("rbf"), None, False)
    index = np.arange(len(X))
    assert len(X) ** 2 > 2**31
    found = gram_between(form, form.rows(X), form.rows(X), 2).product(index, index, np.ones(len(X)))
    np.testing.assert_allclose(found, len(X) / 2 * (1 + np.exp(-1)), rtol=1e-12)


def test_millions_of_sparse_columns():
    X = sparse.random_array((80, 3_000_000), density=1e-5, rng=0, format="csr")
    X = sparse.vstack([X, X[:20] * 0.5], format="csr")
    used = X[:, np.unique(X.indices)]
    np.testing.assert_allclose(
        kernel_matrix(Kernel("rbf", 0.1), X, X), reference.kernel(used, used, gamma=0.1), atol=1e-12
    )


@pytest.mark.slow
def test_a_cpu_without_wide_vectors_and_a_home_that_cannot_be_written(tmp_path):
    """The second process finds the first one's compiled code, in the temporary folder."""
    script = """
from svm_core import SVC
from svm_core.kernels import simd, tiles
from tests.reference import audit
from tests.samples import noisy
X, y = noisy(1500)
assert simd.VECTOR_BYTES == 64 and audit(SVC().fit(X, y), X, y).gap <= 1e-3
print(len(tiles.product.stats.cache_misses))
"""
    (tmp_path / "file").touch()
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"NUMBA_CPU_NAME": "generic", "TMPDIR": str(tmp_path)} | dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME"], str(tmp_path / "file")
    )
    misses = [int(subprocess.check_output([sys.executable, "-c", script], env=environment)) for _ in range(2)]
    assert misses[0] > misses[1] == 0
    assert list(tmp_path.glob("svm-pipeline-*/compiled-*/*/*.nbc"))


def test_columns_that_are_regrouped_by_likeness_keep_their_places():
    draw = np.random.default_rng(0)
    shapes = draw.random((5, 90)) < 0.25
    X = draw.normal(size=(900, 90)) * shapes[draw.integers(5, size=900)]
    form = KernelForm(Kernel("rbf", 0.05), None, sparse=True, grouped=True)
    rows, K, index, weights = form.rows(X), reference.kernel(X, X, gamma=0.05), np.arange(900), draw.normal(size=900)
    gram, outputs = gram_between(form, rows, rows), draw.normal(size=(900, 3)) * (draw.random((900, 3)) < 0.5)

    np.testing.assert_allclose(gram.tile(index)[:, :900], K, atol=1e-13)
    np.testing.assert_allclose(gram.products(900, sparse.csr_array(outputs)), K @ outputs, atol=1e-12)
    for some in (sparse.csr_array(outputs), sparse.csr_array(outputs[:, :1])):
        np.testing.assert_array_equal(gram.products(300, some), gram.products(900, some)[:300])
    ours, theirs = gram.mutual(index[:600], weights[:600], index[600:], weights[600:])
    np.testing.assert_allclose(ours, K[:600, 600:] @ weights[600:], atol=1e-12)
    np.testing.assert_allclose(theirs, weights[:600] @ K[:600, 600:], atol=1e-12)
    alike, as_given = (regroup(rows, order).starts[-1] for order in (alike_together(rows, index, 10**5), index))
    assert alike < 0.45 * as_given


@pytest.mark.parametrize("width", [129, 256, 1003])
def test_long_dot_products_keep_nearly_all_of_float32s_digits(width):
    X = np.random.default_rng(0).random((77, width))
    form = KernelForm(Kernel("poly", 1 / width, 1, 1), None, False, np.float32)
    found = gram_between(form, form.rows(X), form.rows(X)).tile(np.arange(77))[:, :77]
    np.testing.assert_allclose(found, X @ X.T / width + 1, rtol=5e-7)
