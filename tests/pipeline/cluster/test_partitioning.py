import pytest

from pipeline.cluster.partitioning import plan_layout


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
