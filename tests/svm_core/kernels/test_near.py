from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from svm_core.kernels import predict
from svm_core.kernels.narrow import NarrowForm
from svm_core.kernels.near import NearGram
from svm_core.kernels.regions import Regions
from svm_core.kernels.sources import form_of
from svm_core.stored.kernel import Kernel
from svm_core.stored.machines import KernelMachine
from tests import reference
from tests.samples import islands

MANY = 100_000
KERNELS = [Kernel("rbf", 60.0), Kernel("laplacian", 30.0)]


def gram_of(kernel, X, dtype=np.float64, negligible=2.0**-56, threads=1):
    form = replace(form_of(kernel, X, MANY), dtype=dtype, negligible=negligible)
    return NearGram(form, form.rows(X), form.rows(X), threads)


@pytest.mark.parametrize(
    ("kernel", "count", "narrow"),
    [
        (KERNELS[0], MANY, True),
        (KERNELS[0], 5000, False),
        (Kernel("rbf", 1.0), MANY, False),
        (Kernel("poly", 60.0), MANY, False),
    ],
)
def test_a_kernel_is_narrow_by_its_values_on_a_sample(kernel, count, narrow):
    assert isinstance(form_of(kernel, islands(2000)[0], count), NarrowForm) == narrow


def test_sparse_rows_that_no_box_can_thin_out_keep_their_form():
    X = np.eye(20)[np.random.default_rng(0).geometric(0.3, (2000, 10)) % 20].reshape(2000, -1)
    assert not isinstance(form_of(Kernel("rbf", 4.0), X, 12_000), NarrowForm)


def test_tiny_values_that_no_box_can_show_are_not_narrow():
    assert not isinstance(
        form_of(Kernel("rbf", 0.3), np.random.default_rng(0).normal(size=(2000, 60)), MANY), NarrowForm
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("dtype", "negligible", "rounding"), [(np.float64, 1e-3, 1e-12), (np.float32, 1e-9, 1e-4)])
@pytest.mark.parametrize("groups", [3, 20])
def test_a_product_skips_most_values_and_no_more_than_its_bound(kernel, dtype, negligible, rounding, groups):
    X, draw = islands(3001, groups)[0], np.random.default_rng(0)
    rows, columns = np.sort(draw.permutation(3001)[:700]), draw.permutation(3001)[:2100]
    gram, weights = gram_of(kernel, X, dtype, negligible), draw.random(2100)  # of one sign, so that nothing cancels
    K = reference.kernel(X[rows], X[columns], kernel.name, kernel.gamma)
    found = gram.product(rows, columns, weights)
    assert gram.skipped == pytest.approx(negligible * weights.sum())
    assert (found <= K @ weights + rounding).all()
    assert (found >= np.where(negligible < K, K, 0) @ weights - rounding).all()
    assert gram.computed < 0.7 * K.size


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_prediction_with_one_output_skips_too(kernel):
    X, weights = islands(2000)[0], np.random.default_rng(0).normal(size=(2000, 1))
    gram, K = gram_of(kernel, X), reference.kernel(X, X, kernel.name, kernel.gamma)
    found = gram.products(2000, sparse.csr_array(weights))
    assert np.abs(found - K @ weights).max() <= gram.skipped + 1e-10
    assert 0 < gram.computed < 0.7 * K.size


@pytest.mark.parametrize("kernel", KERNELS)
def test_tiles_and_neighbours_agree_with_the_formula(kernel):
    X = islands(2000)[0]
    gram, rows = gram_of(kernel, X), np.flatnonzero(X[:, 2])
    K = reference.kernel(X[rows], X[rows], kernel.name, kernel.gamma)
    np.testing.assert_allclose(gram.tile(rows)[:, : len(rows)], K, atol=1e-12)
    positions, distances = gram.around(rows, rows[7], 12.0)
    np.testing.assert_array_equal(np.sort(positions), np.flatnonzero(K[7] >= 2.0**-12))
    np.testing.assert_allclose(2.0**-distances, K[7, positions])


def test_copies_of_one_row_are_a_box_without_features():
    X = np.repeat(islands(8, 8)[0], 2100, axis=0)
    gram, columns = gram_of(KERNELS[0], X), np.arange(0, len(X), 1000)
    expected = reference.kernel(X, X[columns], "rbf", 60.0).sum(axis=1)
    np.testing.assert_allclose(gram.product(np.arange(len(X)), columns, np.ones(len(columns))), expected)
    np.testing.assert_array_equal(gram.tile(np.arange(5))[:, :5], 1)


def test_regions_are_cut_into_ranges_that_fit():
    rows = gram_of(KERNELS[0], islands(3000)[0]).rows
    regions = Regions.of(rows)
    counts = np.bincount(regions.places(rows), minlength=regions.size)
    sizes = np.add.reduceat(counts, regions.cut(counts, 400)[:-1])
    assert sizes.sum() == 3000
    assert 200 < sizes.mean() <= sizes.max() <= 400


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("outputs", "layout"), [(1, np.asarray), (3, sparse.csr_array)])
def test_predictions_that_skip_agree_with_the_formula(kernel, outputs, layout):
    vectors, X, draw = islands(2100)[0], islands(1100, seed=1)[0], np.random.default_rng(0)
    X[:3, 0] = 1e6, -1e30, 1e100
    weights = sparse.csc_array(draw.normal(size=(2100, outputs)) * (draw.random((2100, outputs)) < 0.7) / 100)
    machine = KernelMachine(
        kernel, layout(vectors), weights.data, weights.indices, weights.indptr, np.ones(outputs) / 50
    )
    expected = reference.kernel(X, vectors, kernel.name, kernel.gamma) @ weights + 1 / 50
    assert predict.Predictor(machine)._for_many_rows is not None
    np.testing.assert_allclose(machine.decide(layout(X), 2), expected, atol=1e-14)
    np.testing.assert_array_equal(machine.decide(layout(X), 2, signs_only=True) > 0, expected > 0)
