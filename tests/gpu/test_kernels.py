"""The GPU's kernel values against the formula, and its memory."""

import gc
import itertools
import sys
import unittest
import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from svm_core.errors import DeviceFaultError, NoDeviceError
from svm_core.kernels import cuda, gpu
from svm_core.kernels.form import KernelForm
from svm_core.kernels.gram import padded
from svm_core.kernels.sources import form_of, gram_between, gram_within
from svm_core.stored.kernel import Kernel
from svm_core.threads import run_each
from tests.gpu.support import OnGpu, any_gpu, emulated_gpu, emulator, naive

ERRORS = {np.float32: 2e-6, np.float64: 4e-15}  # of one kernel value: some thirty roundings


class Case:
    """Scattered rows and columns of two tables, with the formula's values."""

    def __init__(self, height, width, features, name="rbf", dtype=np.float64, direct=False):
        draw, kernel = np.random.default_rng(features), Kernel(name, 1 / features)
        X, Z = draw.normal(size=(height + 7, features)), draw.normal(size=(width + 5, features))
        form = replace(KernelForm.of(kernel, X, device="cuda"), dtype=dtype, direct=direct)
        self.gram, self.error = gram_between(form, form.rows(X), form.rows(Z)), ERRORS[dtype]
        self.rows, self.columns = draw.permutation(len(X))[:height], draw.permutation(len(Z))[:width]
        self.weights, self.values = draw.normal(size=width), naive(kernel, X[self.rows], Z[self.columns])

    def check_product(self):
        found = self.gram.product(self.rows, self.columns, self.weights)
        assert_allclose(found, self.values @ self.weights, 0, self.error * np.linalg.norm(self.weights))
        return found

    def check(self):
        out = np.full((len(self.columns), padded(len(self.rows), self.gram.dtype)), np.nan, self.gram.dtype)
        self.gram.fill(self.rows, self.columns, out)
        assert_allclose(out[:, : len(self.rows)], self.values.T, 0, self.error)
        assert np.isfinite(out).all()  # the solver reads the padding too
        self.check_product()


def used_bytes():
    gc.collect()
    with sys.modules["cupy"].cuda.Device(0):
        return sys.modules["cupy"].get_default_memory_pool().used_bytes()


class TestValues(OnGpu):
    def test_the_usual_forms_give_the_formulas_values(self):
        for dtype in ERRORS:
            Case(150, 270, 19, dtype=dtype).check()
        assert self.launches == [(name, dtype) for dtype in ("float32", "float64") for name in ("matrix", "product")]

    def test_a_block_of_threads_that_takes_several_squares(self):
        for dtype, features in itertools.product(ERRORS, (3, 20)):
            with mock.patch.object(cuda, "BLOCKS", 4):
                Case(130, 700, features, dtype=dtype).check_product()

    def test_a_product_repeats_to_the_bit_on_any_thread(self):
        case = Case(200, 300, 4, dtype=np.float32)
        first, *others = run_each(lambda _: case.check_product(), range(8), 4)
        assert_array_equal(others, [first] * 7)


class TestEveryForm(OnGpu):
    slow = True

    def test_every_measure_and_precision_at_the_edges_of_a_square(self):
        shapes = [(1, 1, 1), (64, 128, 16), (65, 127, 17), (129, 63, 15), (257, 300, 33), (3, 2000, 2), (40, 40, 200)]
        for name, dtype, direct in itertools.product(("rbf", "laplacian"), ERRORS, (False, True)):
            for shape in shapes:
                with self.subTest(name=name, dtype=dtype.__name__, direct=direct, shape=shape):
                    Case(*shape, name, dtype, direct).check()


class TestMemory(OnGpu):
    def test_rows_that_do_not_fit_pass_through_in_blocks(self):
        for height, width in [(1100, 40), (40, 1100), (200, 200)]:
            case, cuda.gpu().room = Case(height, width, 8), 1 << 12
            with mock.patch.object(cuda, "BLOCK_SHARE", 4):
                self.launches.clear()
                case.check()
            assert self.launches.count(("product", "float64")) > 1
            assert cuda.gpu().kept_bytes <= 1 << 12

    def test_a_long_product_is_cut_into_several_launches_by_its_precision(self):
        with mock.patch.dict(gpu.MOST_WORK, float64=2e5):
            for dtype in ERRORS:
                Case(150, 270, 8, dtype=dtype).check_product()
        assert self.launches == [("product", "float32")] + 6 * [("product", "float64")]

    def test_a_copy_is_made_once_and_goes_with_its_rows(self):
        before, case = used_bytes(), Case(100, 100, 8)
        case.check()
        case.check()
        assert cuda.gpu().kept_bytes == (107 + 105) * 9 * 8
        del case
        assert (used_bytes(), cuda.gpu().kept_bytes) == (before, 0)

    def test_rows_are_copied_again_after_a_release(self):
        before, case = used_bytes(), Case(100, 100, 8)
        case.check()
        cuda.gpu().release()
        assert used_bytes() == before
        case.check()


class TestCrowding(unittest.TestCase):
    """On the emulator alone, since it would take a real GPU's memory from others."""

    def setUp(self):
        self.enterContext(emulated_gpu())
        self.enterContext(mock.patch.object(gpu, "LEAST_WORK", 0))
        self.case = Case(3000, 20, 30)

    def leaving(self, free):
        return mock.patch.object(emulator.State, "taken_by_others", emulator.State.total - free)

    def test_memory_that_another_process_takes_makes_the_blocks_smaller_with_one_warning(self):
        assert cuda.gpu().room > 500e6
        with self.leaving(600_000), mock.patch.object(cuda, "LEAST_ROOM", 1 << 16):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                self.case.check_product()
            assert cuda.gpu().room < 600_000 * 2
        assert ["smaller blocks" in str(each.message) for each in caught] == [True]

    def test_the_room_is_measured_again_after_a_release(self):
        with self.leaving(200 << 20):
            assert cuda.gpu().room <= 100 << 20
            cuda.gpu().release()
        assert cuda.gpu().room > 500e6

    def test_a_nearly_full_gpu_is_an_error_and_not_a_launch_for_each_row(self):
        before = emulator.State.launches
        with self.leaving(100_000), self.assertRaisesRegex(DeviceFaultError, "has no free memory: about 128 MiB"):
            self.case.check_product()
        assert emulator.State.launches == before
        self.case.check_product()
        assert emulator.State.launches == before + 1

    def test_the_hosts_lack_of_memory_is_not_blamed_on_the_gpu(self):
        with self.assertRaisesRegex(MemoryError, "Unable to allocate"):
            cuda.gpu().run(lambda: np.empty(1 << 60, np.uint8))


class TestStarting(unittest.TestCase):
    def test_the_advice_suits_cudas_error(self):
        for call, cause, advice in [
            ("getDeviceCount", "cudaErrorInsufficientDriver: CUDA driver version is insufficient", "install NVIDIA"),
            ("getDeviceCount", "cudaErrorInitializationError: initialization error", "forked"),
            ("getDeviceProperties", "cudaErrorInitializationError: initialization error", "forked"),
            ("getDeviceProperties", "cudaErrorMemoryAllocation: out of memory", "no free memory"),
            ("getDeviceProperties", "CUDA-capable device(s) is/are busy or unavailable", "exclusive-process"),
        ]:
            failing = mock.patch.object(emulator.cuda.runtime, call, side_effect=RuntimeError(cause))
            with emulated_gpu(), failing, self.assertRaisesRegex(NoDeviceError, advice) as raised:
                cuda.gpu()
            assert ("install" in str(raised.exception)) == ("install" in advice)

    def test_a_release_does_not_hide_the_error_of_a_broken_gpu(self):
        with emulated_gpu():
            device = cuda.gpu()
            with mock.patch.object(emulator.cuda, "Device", side_effect=RuntimeError("cudaErrorLaunchTimeout")):
                with self.assertRaisesRegex(DeviceFaultError, "failed: cudaErrorLaunchTimeout"):
                    device.run(list)
                device.release()


class TestChoice(unittest.TestCase):
    def test_small_products_stay_on_the_cpu(self):
        with any_gpu() as launches:
            Case(300, 300, 4).check()
            assert not launches
            Case(1200, 1100, 4).check_product()
            assert launches == [("product", "float64")]

    def test_a_gpu_gets_dense_arrays_with_no_regions_and_no_cache(self):
        draw = np.random.default_rng(0)
        spread, mostly_zeros = draw.uniform(size=(9000, 2)), 1.0 * (draw.random((300, 400)) < 0.1)
        for X, kernel in [(spread, Kernel("rbf", 2000)), (mostly_zeros, Kernel("rbf", 0.1))]:
            kinds = []
            for device in ("cpu", "cuda"):
                form = form_of(kernel, X, len(X), device=device)
                with any_gpu():
                    kinds.append(type(gram_within(form, form.rows(X), 1, 1e8)).__name__)
            assert kinds == ["NearGram" if X is spread else "CachedGram", "GpuGram"]
            assert not form.sparse

    def test_other_kernels_and_sparse_matrices_stay_on_the_cpu(self):
        X = np.random.default_rng(0).normal(size=(20, 3))
        for name, rows in itertools.product(("rbf", "laplacian", "poly", "linear"), (X, sparse.csr_array(X))):
            covered = name in ("rbf", "laplacian") and rows is X
            assert (KernelForm.of(Kernel(name), rows, device="cuda").device == "cuda") == covered
            assert (gpu.obstacle(Kernel(name), rows is not X) is None) == covered
