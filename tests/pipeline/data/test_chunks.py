"""Cutting files into chunks and batches."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.data.chunks import WINDOW, plan_chunks
from pipeline.data.dataset import dataset_of, open_dataset
from pipeline.data.listing import list_files
from tests.pipeline.data.tables import whole
from tests.samples import write


@given(
    files=st.lists(st.tuples(st.integers(0, 6000), st.integers(100, 7000)), min_size=1, max_size=4),
    batch=st.integers(1, 3),
    chunk=st.integers(1, 5),
    cuts=st.integers(1, 4),
)
def test_chunks_give_every_row_once_in_order_and_in_whole_windows(tmp_path_factory, files, batch, chunk, cuts):
    folder, edges = tmp_path_factory.mktemp("rows"), np.cumsum([0, *(rows for rows, _ in files)])
    for number, (_, group) in enumerate(files):
        write({"row": np.arange(edges[number], edges[number + 1])}, folder / f"{number}.parquet", row_group_size=group)
    dataset, seen = dataset_of(str(folder), list_files(str(folder)), allow_empty=True), []
    for each in plan_chunks(dataset, batch * WINDOW, chunk * WINDOW, cuts):
        for found in each.batches(dataset.schema(["row"])):
            assert len(found) <= 2 * batch * WINDOW
            assert all(span.start % WINDOW == 0 for span in found.spans)
            assert found.table["row"].to_pylist() == found.row_ids.tolist()
            seen += found.row_ids.tolist()
    assert seen == list(range(edges[-1]))


def test_small_files_are_packed(tmp_path):
    for number in range(300):
        write({"row": [number]}, tmp_path / f"part-{number}.parquet")
    assert len(plan_chunks(open_dataset(str(tmp_path)), WINDOW, WINDOW)) == 2
    assert whole(tmp_path)["row"].to_pylist() == list(range(300))
