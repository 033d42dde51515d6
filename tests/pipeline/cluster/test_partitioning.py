import numpy as np
import pytest
from scipy import sparse

from pipeline.cluster.partitioning import Dealing, build_partitions, plan_layout
from svm_core.stored.scaling import Scaling


def layout(rows, row_bytes=80, max_rows=None):
    return plan_layout(list, ["file"], [rows], row_bytes, 2**34, None, 0, None, max_rows)


@pytest.mark.parametrize(
    ("rows", "row_bytes", "max_rows", "partitions"),
    [
        (100_000, 80, 16_384, 8),
        (1_000_000, 80, 62_500, 72),
        (10_000_000, 80, 65_536, 648),
        (1_000_000, 2**14, 8192, 136),
    ],
)
def test_the_root_grows_with_the_data_while_the_leaves_do_not(rows, row_bytes, max_rows, partitions):
    planned = layout(rows, row_bytes)
    assert (planned.max_rows, planned.count) == (max_rows, partitions)


def test_a_given_node_size_holds_for_the_root_and_the_leaves():
    planned = layout(1_000_000, max_rows=5000)
    assert planned.max_rows == 5000 >= 1_000_000 / planned.count


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("width", [2, 2000])
def test_sparse_rows_are_scaled_once_and_wide_ones_are_never_copied(width, on_disk, tmp_path):
    draw = np.random.default_rng(0)
    X, factor = draw.random((60, width)) * (draw.random((60, width)) < 0.2), draw.random(width)
    blocks = [{"X": sparse.csr_array(X[rows]), "row_ids": rows} for rows in np.split(np.arange(60), 2)]
    dealing = Dealing(lambda block: [block], Scaling(np.zeros(width), factor), 0, on_disk)
    for partition in build_partitions(dealing, range(2), [0, 1], str(tmp_path), 1, *blocks):
        np.testing.assert_array_equal(partition.features().toarray(), X[partition.row_ids] * factor)
        assert (partition.features() is partition.X) == (width > 2 and not on_disk)
