"""A column that is constant but for rounding counts as constant, and a real one with a large offset does not."""

import operator
from functools import reduce

import numpy as np
import pytest
from scipy import sparse

from pipeline.columns.statistics import Moments
from tests.samples import frame_of, noisy, write

SINGLE = np.float32(0.7)
SINGLES = np.array([np.nextafter(SINGLE, np.float32(0)), SINGLE, np.nextafter(SINGLE, np.float32(1))])
CONSTANT = {
    "exactly": [0.7, 0.7, np.nan],
    "no values": [np.nan, np.nan],
    "float64": [0.7, 0.1 * 7, np.nan],
    "negative": [-0.7, -0.1 * 7],
    "large": [7e8, np.nextafter(7e8, 0)],
    "tiny": [7e-30, np.nextafter(7e-30, 0)],
    "a long sum": [1.0, np.cumsum([0.01] * 100)[-1]],
    "float32": SINGLES,
    "float32, widened": SINGLES.astype(float),
    "float32, through text": SINGLES.astype(str).astype(float),
    "files of both types": [0.7, 0.1 * 7, float(SINGLE)],
}
REAL = {
    "ids": [1e15, 1e15 + 1],
    "ids in float32": np.array([2**24, 2**24 + 2], np.float32),
    "epoch nanoseconds": [1.7e18, 1.7e18 + 512],
    "epoch seconds within a second": 1.7e9 + np.array([0, 0.001, 0.002]),
    "coordinates": [52.5, 52.500001, 52.500002],
    "a small unit": [1e-20, 2e-20],
    "zero and nearly zero": [0, 1e-20],
    "float32": np.array([1000.0, 1000.01], np.float32),
}


@pytest.mark.parametrize(
    ("values", "varies"),
    [pytest.param(values, False, id=f"constant: {name}") for name, values in CONSTANT.items()]
    + [pytest.param(values, True, id=f"real: {name}") for name, values in REAL.items()],
)
def test_what_varies_however_the_rows_are_cut(values, varies):
    X = np.column_stack([values, np.arange(len(values), dtype=np.float32)])
    row_by_row = reduce(operator.add, (Moments.of(row[None]) for row in X))
    assert Moments.of(X).varies.tolist() == row_by_row.varies.tolist() == [varies, True]


def test_sparse_features():
    assert Moments.of(sparse.csr_array([[0.7, 0.7, 0], [0.1 * 7, 0, 0]])).varies.tolist() == [False, True, False]


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_another_rounding_changes_no_prediction(scale, train, cli, tmp_path):
    X, y = noisy(300, 2, noise=0.1)
    frame = frame_of(X + np.array([1.7e9, 0]), y).assign(share=np.resize([0.7, 0.1 * 7], 300))
    data = write(frame, tmp_path / "a.parquet")
    uri = train(data, "model.kernel=rbf", f"preprocess.scale={scale}").result["model_uri"]
    later = write(frame.astype({"share": "float32"}), tmp_path / "b.parquet")
    assert cli("evaluate", uri, later).metrics["accuracy"] == cli("evaluate", uri, data).metrics["accuracy"] > 0.85
