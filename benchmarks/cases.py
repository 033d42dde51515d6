"""The public data sets as benchmark cases."""

import gzip
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

SPEED = {
    "a9a": {"C": 1, "gamma": 0.05},
    "ijcnn1": {"C": 32, "gamma": 2},
    "cod_rna": {"C": 8, "gamma": 0.5},
    "w8a": {"C": 16, "gamma": 0.03125},
    "skin": {"C": 10, "gamma": 1},
    "mnist-parity": {"C": 10, "gamma": 0.02},
    "poker-100k": {"C": 1, "gamma": 0.1},
}
OTHER = {
    "letter": {"C": 16, "gamma": 4},
    "mnist": {"C": 10, "gamma": 0.02},
    "mnist-poly": {"kernel": "poly", "degree": 3, "C": 10, "gamma": 0.02, "coef0": 1},
    "embedded": {"C": 10, "gamma": 1.5},
    "embedded-poly": {"kernel": "poly", "degree": 3, "C": 10, "gamma": 1, "coef0": 1},
    "embedded-parity": {"kernel": "poly", "degree": 3, "C": 10, "gamma": 1, "coef0": 1},
    "fashion": {"C": 10, "gamma": 0.02},
    "fashion-parity": {"C": 10, "gamma": 0.02},
    "fashion-poly": {"kernel": "poly", "degree": 3, "C": 10, "gamma": 0.01, "coef0": 1},
    "fashion-poly-parity": {"kernel": "poly", "degree": 3, "C": 10, "gamma": 0.01, "coef0": 1},
    "a9a-poly": {"kernel": "poly", "degree": 3, "C": 1, "gamma": 0.05, "coef0": 1},
    "ijcnn1-poly": {"kernel": "poly", "degree": 3, "C": 10, "gamma": 1, "coef0": 1},
}
REGRESSION = {name: {"C": 10, "gamma": 0.2, "epsilon": 0.1} for name in ("california", "bike", "abalone")}
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")  # from the package dataset-fashion-mnist


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray  # class numbers, or a target
    test: np.ndarray
    settings: dict[str, Any]


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = pq.read_table(path)
    labels, table = table["label"].to_numpy(), table.drop_columns("label")
    if table.column_names == ["pixels"]:
        return table["pixels"].combine_chunks().flatten().to_numpy().reshape(len(labels), -1) / 255, labels
    return np.column_stack([column.to_numpy() for column in table.columns]).astype(float), labels


def embedded(data: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    """Dense rows of length one: up to 20,000 of mnist's images, through a random layer of 768 units."""
    X, y = read(data / "mnist" / f"{part}.parquet")
    X = np.tanh(X[:20_000] @ np.random.default_rng(0).normal(size=(784, 768)) / 8)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y[:20_000]


def fashion(data: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    """Fashion-MNIST, from its four original files. Images follow a header of 16 bytes, and labels one of 8."""
    prefix = "train" if part == "train" else "t10k"
    pixels, labels = (
        np.frombuffer(gzip.decompress((_fashion_folder(data) / f"{prefix}-{kind}-ubyte.gz").read_bytes()), np.uint8)
        for kind in ("images-idx3", "labels-idx1")
    )
    return pixels[16:].reshape(-1, 28 * 28) / 255, labels[8:]


def _fashion_folder(data: Path) -> Path:
    return data / "fashion" if (data / "fashion").is_dir() else DEBIAN_FASHION


def is_installed(data: Path, name: str) -> bool:
    """Fashion-MNIST is optional. Any other case fails without its data."""
    return not name.startswith("fashion") or _fashion_folder(data).is_dir()


def _regression(folder: Path) -> Case:
    """Numbers imputed with the mean and standardised, as the target is; strings as indicators."""
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    both, numbers = pd.concat([train, test]), train.select_dtypes("number")
    both[numbers.columns] = ((both[numbers.columns] - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    y, X = both["label"].to_numpy(), np.ascontiguousarray(pd.get_dummies(both.drop(columns="label")).to_numpy(float))
    return Case(X[: len(train)], y[: len(train)], X[len(train) :], REGRESSION[folder.name])


def load(data: Path, name: str) -> Case:
    if name in REGRESSION:
        return _regression(data / name)
    source, _, variant = name.partition("-")
    reader = {"embedded": embedded, "fashion": fashion}.get(source)
    (X, y), (test, test_labels) = (
        reader(data, part) if reader else read(data / source / f"{part}.parquet") for part in ("train", "test")
    )
    if source == "poker":
        rows = int(variant.removesuffix("k")) * 1000
        X, y, test = test[:rows], test_labels[:rows] != 0, X
    if source in ("cod_rna", "skin", "poker"):
        X, test = ((each - X.mean(axis=0)) / X.std(axis=0) for each in (X, test))
    if source == "letter":
        X, test = ((each - X.min(axis=0)) / np.ptp(X, axis=0) * 2 - 1 for each in (X, test))
    codes = np.unique(y % 2 if variant.endswith("parity") else y, return_inverse=True)[1]
    return Case(X, codes, test, (SPEED | OTHER)["poker-100k" if source == "poker" else name])
