import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from svm_core.partitions.stores import DiskStore


def test_threads_that_make_their_first_stores_at_once_keep_their_files(tmp_path):
    together = Barrier(8)

    def make(_):
        together.wait()
        return DiskStore(str(tmp_path))

    with ThreadPoolExecutor(8) as pool:
        stores = list(pool.map(make, range(8)))
    for number, store in enumerate(stores):
        store["number"] = number
    assert [store["number"] for store in stores] == list(range(8))
    assert len(list(tmp_path.glob("svm-spill-*"))) == 1


def test_a_store_on_disk_refuses_to_be_pickled(tmp_path):
    with pytest.raises(TypeError, match="on disk"):
        pickle.dumps(DiskStore(str(tmp_path)))
