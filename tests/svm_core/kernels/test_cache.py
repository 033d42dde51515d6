import numpy as np
import pytest

from svm_core import SVC, SVR
from svm_core.kernels.cache import CachedGram
from svm_core.kernels.cpu import CpuGram
from svm_core.kernels.form import KernelForm
from svm_core.kernels.sources import gram_between
from svm_core.stored.kernel import Kernel
from tests import reference
from tests.samples import curved, noisy

FORM = KernelForm(Kernel("rbf", 0.1), None, False)


@pytest.mark.parametrize("columns", [130, 1000])
def test_any_sequence_of_products_and_tiles_gives_the_formulas_values(columns):
    draw, X = np.random.default_rng(0), noisy(600)[0]
    K, rows = reference.kernel(X, X, gamma=0.1), FORM.rows(X)
    gram = CachedGram(gram_between(FORM, rows, rows), 600, 8 * 416 * columns, 2)
    for step in range(60):
        if step % 20 == 0:
            gram.focus(focus := np.sort(draw.permutation(600)[:400]))
        if step % 20 == 12:
            gram.focus(focus := focus[:200])
        own = np.unique(np.append(draw.choice(focus[:120], 70), draw.integers(0, 600, step % 3)))
        some, weights = np.flatnonzero(draw.random(600) < draw.random()), draw.normal(size=len(own))
        np.testing.assert_allclose(gram.product(some, own, weights), K[np.ix_(some, own)] @ weights, atol=1e-12)
        np.testing.assert_allclose(gram.tile(own)[:, : len(own)], K[np.ix_(own, own)], atol=1e-14)


def test_a_product_both_ways():
    X, (left, right) = noisy(700)[0], np.random.default_rng(0).normal(size=(2, 700))
    K, rows, (ours, theirs) = reference.kernel(X, X, gamma=0.1), FORM.rows(X), np.split(np.arange(700), [333])
    found = gram_between(FORM, rows, rows).mutual(ours, left[ours], theirs, right[theirs])
    np.testing.assert_allclose(found[0], K[:333, 333:] @ right[333:], atol=1e-12)
    np.testing.assert_allclose(found[1], left[:333] @ K[:333, 333:], atol=1e-12)


@pytest.mark.parametrize("cache_size", [1e-3, 8, 200])
def test_wide_rows_reach_the_optimum_with_any_cache(cache_size):
    X, y = noisy(4500, 110)
    assert reference.audit(SVC(C=5, cache_size=cache_size).fit(X, y), X, y).gap <= 1e-3
    X, y = curved(2200, 110)
    dual, primal = reference.objectives("svr", SVR(cache_size=cache_size).fit(X, y), X, y, np.ones(2200))
    assert primal - dual <= 1e-3 * primal


def test_a_tile_takes_half_of_its_values_by_symmetry_even_with_repeated_rows():
    X = noisy(900)[0]
    rows, computed = FORM.rows(X), []

    class Counting(CpuGram):
        def fill(self, across, down, out):
            computed.append(len(across) * len(down))
            super().fill(across, down, out)

    chosen = np.random.default_rng(0).integers(900, size=1000)
    tile = CachedGram(Counting(FORM, rows, rows, 1), 900, 1e7, 1).tile(chosen)
    np.testing.assert_allclose(tile[:, :1000], reference.kernel(X[chosen], X[chosen], gamma=0.1), atol=1e-14)
    assert not tile[:, 1000:].any()
    assert sum(computed) < 0.62 * 1000**2
