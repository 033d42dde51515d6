"""Gives a test a GPU: the machine's own, or else the emulator."""

import os
import shutil
import sys
import unittest
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

from svm_core.errors import NoDeviceError
from svm_core.kernels import cuda, gpu
from tests.gpu.emulator import cupy as emulator

DATA = Path(os.environ.get("SVM_PIPELINE_SHARED", Path(__file__).parents[3] / "shared")) / "data"
EMULATOR = Path(emulator.__file__).parent


@cache
def has_real_gpu():
    try:
        return not cuda.gpu().name.startswith("emulated")
    except NoDeviceError:
        return False


@contextmanager
def as_cupy(module):
    """With None, CuPy cannot be imported."""
    before = sys.modules.get("cupy")
    sys.modules["cupy"] = module
    cuda.find_gpu.cache_clear()
    try:
        yield
    finally:
        del sys.modules["cupy"]
        sys.modules.update({"cupy": before} if before else {})
        cuda.find_gpu.cache_clear()


@contextmanager
def emulated_gpu():
    if not shutil.which("g++"):
        raise unittest.SkipTest("the emulator needs g++")
    with as_cupy(emulator):
        yield


@contextmanager
def any_gpu(least_work=gpu.LEAST_WORK):
    """Gives a list of the launches so far, each as its kernel and its precision."""
    launches = []

    def counted(name):
        launch = getattr(cuda.Gpu, name)

        def call(self, measure, rows, *others):
            launches.append((name, rows.rows.values.dtype.name))
            return launch(self, measure, rows, *others)

        return mock.patch.object(cuda.Gpu, name, call)

    device = as_cupy(sys.modules["cupy"]) if has_real_gpu() else emulated_gpu()
    with device, counted("product"), counted("matrix"), mock.patch.object(gpu, "LEAST_WORK", least_work):
        yield launches


class OnGpu(unittest.TestCase):
    """Every product goes to the GPU, however small."""

    def setUp(self):
        self.launches = self.enterContext(any_gpu(least_work=0))


def noisy(rows, features=5, classes=2, seed=0):
    """As in `tests.samples`, which needs pandas and pytest."""
    draw = np.random.default_rng(seed)
    X = draw.normal(size=(rows, features))
    score = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * draw.normal(size=rows)
    return X, np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)


def naive(kernel, X, Z):
    differences = np.abs(X[:, None] - Z[None])
    return np.exp(-kernel.gamma * (differences ** (2 if kernel.name == "rbf" else 1)).sum(axis=2))
