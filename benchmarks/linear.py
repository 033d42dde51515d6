"""The linear SVM beside LIBLINEAR, and the perceptron beside scikit-learn's and dask-ml's."""

import warnings
from argparse import Namespace
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from benchmarks import cases
from benchmarks.measuring import geometric_mean, header, row, timed
from pipeline import MiniBatchPerceptron
from svm_core import SVC, Perceptron
from svm_core.stored.matrices import Matrix

LINEAR = (("a9a", 1), ("a9a", 100), ("ijcnn1", 32), ("cod_rna", 1), ("skin", 10), ("w8a", 1))
TEXTS = {"clothing_reviews": "Review Text", "banking77": "text"}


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


def text_svm(options: Namespace) -> None:
    """TF-IDF rows, on one thread. banking77's intents are made two classes, the odd and the even."""
    warnings.filterwarnings("ignore", "Liblinear failed to converge")
    header("case", "features", "non-zeros a row", "ours s", "LinearSVC s", "ratio", "our primal / its - 1")
    ratios = []
    for name, column in TEXTS.items():
        table = pd.read_parquet(options.data / name / "train.parquet")
        y = np.unique(table["label"], return_inverse=True)[1] % 2
        for terms, X in _tf_idf(table[column].fillna("")).items():
            ours, peer = SVC(kernel="linear", n_jobs=1), svm.LinearSVC(loss="hinge", random_state=0)
            if not ratios:
                ours.fit(X, y)  # loads the compiled code
            times = [timed(partial(model.fit, X, y))[1] for model in (ours, peer)]
            its_primal = np.sum(peer.coef_**2) / 2 + np.maximum(0, 1 - (2 * y - 1) * peer.decision_function(X)).sum()
            ratios.append(times[1] / times[0])
            shape = (X.shape[1], X.nnz // X.shape[0])
            row(f"{name}, {terms}", *shape, *times, ratios[-1], ours.primal_objective_ / its_primal - 1)
    print(f"\ngeometric mean: {geometric_mean(ratios):.1f}x")


def _tf_idf(texts: pd.Series) -> dict[str, Matrix]:
    words, pairs, pieces = (
        TfidfVectorizer(sublinear_tf=True, analyzer=analyzer, ngram_range=lengths).fit_transform(texts).sorted_indices()
        for analyzer, lengths in (("word", (1, 1)), ("word", (1, 2)), ("char_wb", (2, 5)))
    )
    return {"words": words, "pairs": pairs, "pieces": normalize(sparse.hstack([pairs, pieces], format="csr"))}
