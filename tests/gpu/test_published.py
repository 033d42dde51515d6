"""LIBSVM's optima on public data, at full size. Only the smallest is quick enough for the emulator."""

import unittest

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.gpu import read
from svm_core import SVC
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from svm_core.threads import usable_cores
from svm_core.training import fit
from tests.gpu import support

# Of the training rows.
SHAPES = {
    "svmguide1": (3089, 4),
    "ijcnn1": (49_990, 22),
    "a9a": (32_561, 123),
    "cod_rna": (47_628, 8),
    "letter": (16_000, 16),
}


class TestPublished(unittest.TestCase):
    """The figures are those of tests/test_reference_results.py."""

    slow = True

    def check(self, name, scale, C, gamma, objective, accuracy):
        if not (support.DATA / name).is_dir():
            self.skipTest(f"{name} is not in {support.DATA}")
        (X, y), (test, truth) = (read(support.DATA, name, part) for part in ("train", "test"))
        shift, unit = {"none": (0, 1), "minmax": (X.min(0), np.ptp(X, 0) / 2), "standard": (X.mean(0), X.std(0))}[scale]
        X, test = (X - shift) / unit, (test - shift) / unit
        assert (X.shape, test.shape) == (SHAPES[name], (len(truth), SHAPES[name][1]))
        assert np.isfinite(np.vstack([X, test])).all()
        assert set(y) == set(truth)
        if name != "svmguide1" and not support.has_real_gpu():
            self.skipTest("its files were read, but its fit needs a real GPU")
        with support.any_gpu(least_work=0) if name == "svmguide1" else support.any_gpu() as launches:
            model = SVC(C=C, gamma=gamma, device="cuda").fit(X, y)
            assert launches
            assert model.kkt_gap_ <= 1e-3
            assert_allclose(100 * model.score(test, truth), accuracy, 0, 0.05)
            if objective:
                partitions = InMemory.of(X, np.searchsorted(model.classes_, y), None, usable_cores(), len(y) // 4 + 1)
                settings = SvmSettings(Kernel("rbf", gamma), model._problem(), max_rows=16_384, device="cuda")
                found = fit(partitions, settings, Weighting(np.ones(2)), Monitor())
                assert found.converged
                assert_allclose([model.dual_objective_, found.metrics["dual_objective"]], objective, 1e-5)

    def test_svmguide1(self):
        self.check("svmguide1", "minmax", 2, 2, 595.596, 96.875)

    def test_ijcnn1(self):
        self.check("ijcnn1", "none", 32, 2, 33139.94, 98.70)

    def test_a9a(self):
        self.check("a9a", "none", 1, 0.05, 10725.85, 85.09)

    def test_cod_rna(self):
        self.check("cod_rna", "standard", 8, 0.5, 32767.30, 96.02)

    def test_letter(self):
        self.check("letter", "minmax", 16, 4, None, 97.725)
