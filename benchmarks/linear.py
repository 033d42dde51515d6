"""The linear SVM beside LIBLINEAR, and the perceptron beside scikit-learn's and dask-ml's."""

import warnings
from argparse import Namespace
from functools import partial

import dask.array as da
import numpy as np
from sklearn import linear_model, svm

from benchmarks import cases
from benchmarks.measuring import geometric_mean, header, row, timed
from pipeline import MiniBatchPerceptron
from svm_core import SVC, Perceptron

LINEAR = (("a9a", 1), ("a9a", 100), ("ijcnn1", 32), ("cod_rna", 1), ("skin", 10), ("w8a", 1))


def linear_svm(options: Namespace) -> None:
    warnings.filterwarnings("ignore", "Liblinear failed to converge")
    header("case", "C", "ours s", "LinearSVC s", "ratio", "our primal", "its primal", "ours / its - 1")
    ratios = []
    for name, C in LINEAR:
        X, y, _, _ = cases.load(options.data, name)
        times, primals = [], []
        for model in (SVC(kernel="linear", C=C), svm.LinearSVC(loss="hinge", C=C, max_iter=100_000, random_state=0)):
            times.append(timed(partial(model.fit, X, y))[1])
            primals.append(
                np.sum(model.coef_**2) / 2 + C * np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
            )
        ratios.append(times[1] / times[0])
        row(name, C, *times, ratios[-1], *(f"{primal:.2f}" for primal in primals), primals[0] / primals[1] - 1)
    print(f"\ngeometric mean: {geometric_mean(ratios):.1f}x")


def perceptron(options: Namespace) -> None:
    from dask_ml.wrappers import Incremental

    rows, features, epochs, draw = 2_000_000, 32, 10, np.random.default_rng(0)
    X = draw.normal(size=(rows, features))
    y = (X @ draw.normal(size=features) + draw.normal(size=rows) > 0).astype(int)
    arrays = da.from_array(X, (100_000, -1), name=False), da.from_array(y, 100_000, name=False)

    def incremental() -> None:
        model = Incremental(linear_model.Perceptron(), random_state=0)
        for _ in range(epochs):
            model.partial_fit(*arrays, classes=[0, 1])

    fits = {
        "svm_core.Perceptron": lambda: Perceptron(max_epochs=epochs).fit(X, y),
        "scikit-learn's Perceptron": lambda: linear_model.Perceptron(max_iter=epochs, tol=None).fit(X, y),
        "pipeline.MiniBatchPerceptron": lambda: MiniBatchPerceptron(max_epochs=epochs).fit(*arrays),
        "dask-ml's Incremental(Perceptron)": incremental,
    }
    header(f"{rows:,} x {features}, {epochs} epochs", "fit s", "s for each epoch", "x ours")
    times: list[float] = []
    for name, fit in fits.items():
        times.append(timed(fit)[1])
        row(name, times[-1], times[-1] / epochs, times[-1] / times[(len(times) - 1) // 2 * 2])
