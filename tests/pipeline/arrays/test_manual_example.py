"""The manual's example of Dask arrays, beside scikit-learn."""

import numpy as np
from sklearn.linear_model import Perceptron
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from tests.samples import blocks, frame_of, noisy, write


def test_parquet_goes_into_the_gram_matrix_the_cascade_and_the_perceptron(tmp_path, monkeypatch):
    X, y = noisy(400)
    for part in (0, 1):
        write(frame_of(X, y)[200 * part : 200 * part + 200], tmp_path / "data" / f"part-{part}.parquet")
    monkeypatch.chdir(tmp_path)
    (example,) = (block for block in blocks("docs/python.md", "python") if "gram(" in block)
    exec(example, found := {})

    np.testing.assert_allclose(found["corner"], rbf_kernel(X[:100], gamma=0.5), atol=1e-6)
    theirs = SVC(C=10, gamma=0.5).fit(X, y)
    np.testing.assert_allclose(found["model"].decision_function(X), theirs.decision_function(X), atol=1e-2)
    assert found["accuracy"] == theirs.score(X, y)
    assert found["perceptron"].score(X, y) > Perceptron(random_state=0).fit(X, y).score(X, y) - 0.05
