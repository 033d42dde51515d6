"""LIBSVM text."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from pipeline import read_parquet


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_text(cli, tmp_path, zero_based):
    X, y = sparse.random_array((200, 30), density=0.1, rng=0, format="csr"), np.arange(200) % 3 - 1
    dump_svmlight_file(X, y, str(tmp_path / "in"), zero_based=zero_based, comment="made by a test")
    options = ["--zero-based"] if zero_based else []
    cli("convert", tmp_path / "in", tmp_path / "out.parquet", *options)
    features, labels = (array.compute() for array in read_parquet(tmp_path / "out.parquet"))
    np.testing.assert_allclose(features.toarray(), X.toarray(), rtol=1e-15)
    np.testing.assert_array_equal(labels, y)


def test_libsvm_indices_in_any_order(convert):
    columns = convert("1 qid:4 10:3 2:0.5 # late\n-1 1:7\n")
    assert [(row["indices"], row["values"]) for row in columns["features"]] == [([1, 9], [0.5, 3]), ([0], [7])]
    assert columns["label"] == [1, -1]


def test_the_index_0_asks_for_the_option_so_that_related_files_agree(convert):
    assert "--zero-based" in convert("1 0:5 2:7\n", code=3)
    assert convert("1 0:5 2:7\n", "--zero-based")["features"][0]["indices"] == [0, 2]
    assert convert("1 2:7\n", "--zero-based")["features"][0]["indices"] == [2]
