"""Whole fits and predictions on a GPU, beside LIBSVM and the CPU, and with faults put into the GPU's results."""

import pickle
import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone

import svm_core
from svm_core import SVC, SVR
from svm_core.errors import DeviceFaultError, NoDeviceError
from svm_core.kernels import cuda
from svm_core.kernels.sources import source_of
from svm_core.methods.cross_checked import audit_on_device
from svm_core.methods.problem_set import ProblemSet
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.problems.classification import CClassification
from svm_core.solver.audit import audit
from svm_core.solver.rounding import Demand
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from svm_core.training import fit
from tests.gpu.support import OnGpu, any_gpu, as_cupy, naive, noisy

RBF = Kernel("rbf", 0.3)


def fitted(X, y, max_rows=None, kernel=RBF):
    """In memory, or by the cascade on two threads."""
    partitions = InMemory.of(X, y, None, 2, max_rows or len(y))
    return fit(partitions, SvmSettings(kernel, max_rows=max_rows, device="cuda"), Weighting(np.ones(2)), Monitor())


def true_certificate(found, X, y):
    """The KKT gap and the dual objective for C=1, from the formula."""
    machine, signs, beta = found.machine, 2.0 * y - 1, np.zeros(len(y))
    beta[np.abs(X[:, :1] - machine.vectors[machine.index, 0]).argmin(axis=0)] = machine.beta
    gradient = signs - naive(machine.kernel, X, machine.vectors[machine.index]) @ machine.beta
    gap = gradient[beta < np.maximum(signs, 0)].max() - gradient[beta > np.minimum(signs, 0)].min()
    return gap, beta @ (signs + gradient) / 2


def require_true_certificate(found, X, y):
    gap, dual = true_certificate(found, X, y)
    assert found.converged
    assert gap <= 1e-3
    assert_allclose([found.metrics["kkt_gap"], found.metrics["dual_objective"]], [gap, dual], 1e-7, 1e-9)


def spoiling(change):
    """`change(rows, sums)` may alter the sums of each launch of a product."""
    launch = cuda.Gpu.product

    def product(self, measure, rows, columns, weights):
        sums = launch(self, measure, rows, columns, weights)
        change(rows.rows.take(rows.positions), sums)
        return sums

    return mock.patch.object(cuda.Gpu, "product", product)


class TestFits(OnGpu):
    def test_the_certificate_holds_in_memory_and_by_the_cascade(self):
        X, y = noisy(700)
        for max_rows in (None, 256):
            self.launches.clear()
            require_true_certificate(fitted(X, y, max_rows), X, y)
            assert {("matrix", "float32"), ("product", "float32"), ("product", "float64")} <= set(self.launches)

    def test_a_fit_gives_its_memory_back_and_predicts_on_the_gpu(self):
        X, y = noisy(600)
        model = SVC(device="cuda").fit(X, y)
        assert cuda.gpu().kept_bytes == 0
        self.launches.clear()
        expected = naive(Kernel("rbf", model._gamma), X, model.support_vectors_) @ model.dual_coef_[0]
        assert_allclose(model.decision_function(X), expected + model.intercept_, 0, 1e-12)
        assert_array_equal(model.predict(X), expected + model.intercept_ > 0)
        assert self.launches[:2] == [("product", "float64"), ("product", "float32")]

    def test_rows_far_outside_the_training_data_score_as_on_the_cpu(self):
        X, y = noisy(100)
        far = np.concatenate([X[:3] * scale for scale in (1, 1e10, 1e25, 1e160)])
        on_gpu, on_cpu = (SVC(device=device).fit(X, y) for device in ("cuda", "cpu"))
        assert_allclose(on_gpu.decision_function(far), on_cpu.decision_function(far), 0, 1e-9)
        assert_array_equal(on_gpu.predict(far), on_cpu.predict(far))

    def test_a_fit_that_cannot_use_the_gpu_says_so(self):
        X, y = noisy(300)
        wide = sparse.hstack([X, sparse.csr_array((300, 1000))], format="csr")
        for rows, kernel, words in [(X, "poly", "not the poly one"), (wide, "rbf", "these are sparse")]:
            with self.assertWarnsRegex(UserWarning, words):
                model = SVC(kernel=kernel, device="cuda").fit(rows, y)
            assert_array_equal(model.decision_function(rows), SVC(kernel=kernel).fit(rows, y).decision_function(rows))
        assert not self.launches


class TestEveryEstimator(OnGpu):
    slow = True

    def test_they_find_libsvms_model(self):
        (X, y), weights = noisy(1300, classes=3), np.random.default_rng(1).integers(1, 4, 1300) / 2
        for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
            with self.subTest(name):
                shape = {"decision_function_shape": "ovo"} if "SVC" in name else {}
                self.launches.clear()
                ours = getattr(svm_core, name)(gamma=0.3, tol=1e-4, device="cuda", **shape).fit(X, y, weights)
                assert ours.converged_
                assert self.launches
                theirs = getattr(svm, name)(gamma=0.3, tol=1e-6, **shape).fit(X, y, sample_weight=weights)
                method = "predict" if "SVR" in name else "decision_function"
                assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 0, 5e-3)

    def test_every_form_of_a_kernel_has_a_true_certificate(self):
        """A far cluster takes the form of differences, in float32 and then in float64."""
        for name, shift in [("laplacian", 0), ("laplacian", 1e5), ("rbf", 1e2), ("rbf", 1e5)]:
            X, y = noisy(700)
            X[::3] += shift
            for max_rows in (None, 256):
                with self.subTest(name=name, shift=shift, max_rows=max_rows):
                    require_true_certificate(fitted(X, y, max_rows, Kernel(name, 0.3)), X, y)

    def test_probabilities_are_the_cpus(self):
        X, y = noisy(900)
        on_gpu, on_cpu = (SVC(probability=True, random_state=0, device=each).fit(X, y) for each in ("cuda", "cpu"))
        assert_allclose(on_gpu.predict_proba(X), on_cpu.predict_proba(X), 0, 2e-3)

    def test_a_fit_whose_rows_do_not_fit(self):
        (X, y), cuda.gpu().room = noisy(1500), 1 << 12
        with mock.patch.object(cuda, "BLOCK_SHARE", 8):
            for max_rows in (None, 512):
                require_true_certificate(fitted(X, y, max_rows), X, y)


class TestFaults(OnGpu):
    def test_wrong_float64_sums_fail_the_fit(self):
        def slightly(rows, sums):
            sums += 1e-6 * (rows.values.dtype == np.float64)

        def in_one_row(rows, sums):
            sums[len(sums) // 3] += 0.01 * (rows.values.dtype == np.float64)

        def to_nan(rows, sums):
            sums[-1] *= np.nan if rows.values.dtype == np.float64 else 1

        X, y = noisy(600)
        for change, max_rows in [(slightly, None), (slightly, 256), (in_one_row, None), (to_nan, None)]:
            with spoiling(change), self.assertRaisesRegex(DeviceFaultError, "the GPU and the CPU disagree"):
                fitted(X, y, max_rows)

    def test_an_error_of_the_driver_is_named(self):
        def crash(*_):
            raise RuntimeError("cudaErrorECCUncorrectable")

        with spoiling(crash), self.assertRaisesRegex(DeviceFaultError, "failed: cudaErrorECCUncorrectable"):
            fitted(*noisy(600))


class TestHiddenViolator(OnGpu):
    def test_a_float32_fault_in_one_row_gives_no_false_certificate(self):
        """The optimum without one row is audited with that row, whose spoilt gradient puts it outside the margin."""
        X, y = noisy(1500)
        victim, signs = 1001, 2.0 * y - 1
        X[victim], signs[victim] = 0.9 * X[np.argmin(X[:, 0] + np.sin(2 * X[:, 1]) + np.abs(X).max(axis=1))], 1
        others = np.delete(np.arange(len(y)), victim)
        model, beta = SVC(gamma=RBF.gamma, tol=5e-4).fit(X[others], signs[others]), np.zeros(len(y))
        support = others[np.sort(model.support_)]
        beta[others[model.support_]] = model.dual_coef_[0]
        gradient = signs - naive(RBF, X, X[support]) @ beta[support]
        source = source_of(RBF, X, 1e-4, device="cuda")

        def audited(run):
            partition = InMemory.of(X, (signs > 0).astype(int), None, 1).partitions[0]
            problem = ProblemSet.of(CClassification(), Weighting(np.ones(2)), np.ones(2), False)[0]
            variables = problem.variables(partition)
            variables.assign(np.arange(len(y)), beta)
            variables.gradient[:] = np.where(np.arange(len(y)) == victim, -5, gradient)
            run(variables, variables.extremes())
            return variables.extremes().gap

        product = source.exact_product(support, beta[support], 1, np.float32)
        demand = Demand.of(1.0, len(support), 1500)
        assert audited(lambda *state: audit(*state, product, source.norms, demand)) <= 1e-3  # a sample misses it
        assert audited(lambda *state: audit_on_device(*state, product, source.norms, demand, 0, 1e-3)) > 1

    def test_a_fit_recovers_from_a_float32_fault(self):
        X, y = noisy(1300)
        for max_rows, which in [(None, 1), (None, 3), (700, 9)]:
            count = iter(range(10**6))

            def once(rows, sums, count=count, which=which):
                if rows.values.dtype == np.float32 and next(count) == which:
                    sums[len(sums) // 2 :: 97] += 5

            with spoiling(once):
                require_true_certificate(fitted(X, y, max_rows), X, y)
            assert next(count) > which


class TestWithoutGpu(unittest.TestCase):
    def test_a_fit_says_what_to_install(self):
        for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
            with as_cupy(None), self.assertRaisesRegex(NoDeviceError, r"pip install '\.\[gpu\]'"):
                getattr(svm_core, name)(device="cuda").fit(*noisy(20))

    def test_an_unknown_device_is_refused(self):
        with self.assertRaisesRegex(ValueError, "must be 'cpu' or 'cuda'"):
            SVC(device="gpu").fit(*noisy(20))

    def test_a_pickle_from_a_gpu_needs_only_its_device_changed(self):
        X, y = noisy(100, classes=3)
        for kind, method in [(SVC, "decision_function"), (SVR, "predict")]:
            with any_gpu(least_work=0):
                model = kind(device="cuda").fit(X, y)
                expected, pickled = getattr(model, method)(X), pickle.dumps(model)
            with as_cupy(None):
                model = pickle.loads(pickled)
                assert clone(model).device == "cuda"
                with self.assertRaisesRegex(NoDeviceError, r"set_params\(device='cpu'\)"):
                    model.predict(X)
                assert_allclose(getattr(model.set_params(device="cpu"), method)(X), expected, 0, 1e-12)
            with any_gpu(least_work=0) as launches:
                getattr(model.set_params(device="cuda"), method)(X)
            assert launches
