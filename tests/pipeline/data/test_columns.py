"""The types of columns, within a file and from one file to the next."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from pipeline import read_parquet
from pipeline.data.types import SPARK_VECTOR
from pipeline.errors import DataError
from tests.pipeline.data.tables import whole
from tests.samples import write


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.array([1], pa.int8()), pa.array([1.5]), [1, 1.5]),
        (pa.array([0.5], pa.float32()), pa.array([2**24 + 1]), [0.5, 2**24 + 1]),
        (pa.array([255], pa.uint8()), pa.array([-1], pa.int8()), [255, -1]),
        (pa.array([Decimal("0.07")]), pa.array([123.4567]), [0.07, 123.4567]),
        (pa.nulls(1), pa.array(["a"]).dictionary_encode(), [None, "a"]),
        (pa.array([[1, 2]]), pa.array([[0.5, 1]], pa.list_(pa.float32(), 2)), [[1, 2], [0.5, 1]]),
    ],
)
def test_drifting_types_keep_their_values(tmp_path, first, second, expected):
    write({"x": first}, tmp_path / "1")
    write({"x": second}, tmp_path / "2")
    assert whole(tmp_path)["x"].to_pylist() == expected


def test_spark_vectors_may_mix_sparse_dense_and_lists(tmp_path):
    rows = [{"type": 0, "size": 3, "indices": [2, 0], "values": [3.0, 1.0]}, {"type": 1, "values": [4.0, 5.0, 6.0]}]
    write({"v": pa.array(rows * 2, SPARK_VECTOR), "label": [0, 1] * 2}, tmp_path / "1")
    write({"v": [[7, 8, 9]], "label": [0]}, tmp_path / "2")
    np.testing.assert_array_equal(
        read_parquet(tmp_path)[0].compute().toarray(), [[1, 0, 3], [4, 5, 6]] * 2 + [[7, 8, 9]]
    )


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (pa.array(["1", "2"]), r"'v' is string in .*2\.parquet"),
        (pa.array([[1.0, 2.0], [3.0]]), r"2\.parquet: column 'v' has lists of different lengths"),
        (pa.array([[1.0], [3.0]]), r"2\.parquet: column 'v' has 1 values"),
        (
            pa.array([{"type": 0, "size": 2, "indices": [2], "values": [1.0]}] * 2, SPARK_VECTOR),
            r"2\.parquet: column 'v' has a sparse index outside",
        ),
        (
            pa.array([{"type": 0, "size": 2, "indices": [1, 1], "values": [1.0, 1.0]}] * 2, SPARK_VECTOR),
            "repeats an index",
        ),
    ],
)
def test_a_column_that_cannot_be_read_names_its_file(tmp_path, second, message):
    write({"v": [[1.0, 2.0]], "label": [0]}, tmp_path / "1.parquet")
    write({"v": second, "label": [0, 1]}, tmp_path / "2.parquet")
    with pytest.raises(DataError, match=message):
        read_parquet(tmp_path)[0].compute()


@pytest.mark.parametrize("column", ["town", "label", "key"])
def test_text_that_is_not_utf_8_names_its_file_and_column(train, tmp_path, column):
    good = {"town": ["a", "b"] * 20, "label": ["x", "y"] * 20, "key": list(map(str, range(40)))}
    write(good, tmp_path / "1")
    write(good | {column: pa.array([b"caf\xe9", b"tea"] * 20).view(pa.string())}, tmp_path / "2")
    assert f"/2: column '{column}' has text that is not UTF-8" in train(tmp_path, "data.id=key", code=3).error
