"""Whatever Dask spills, copies or moves, a partition's rows stay where they were built."""

from contextlib import contextmanager

import dask
import numpy as np
import pytest

from pipeline.cluster.connect import open_engine
from pipeline.cluster.partitioning import plan_layout
from pipeline.config.schema import Cluster
from svm_core.partitions.interface import Gathering
from tests.processes import wait_until

ROWS, WIDTH, PARTITIONS = 4000, 50, 4
FEW_BYTES = 20_000  # a partition has 400,000
in_memory_and_on_disk = pytest.mark.parametrize("on_disk", [False, True], ids=["in memory", "on disk"])


def read(seed):
    X = np.random.default_rng(seed).normal(size=(ROWS, WIDTH))
    yield {"X": X, "codes": np.zeros(ROWS, np.int16), "row_ids": np.arange(ROWS)}


def sum_of_rows(partition, *_):
    return float(partition.features().sum())


def visits(partition):
    """How often this copy of the partition was visited. One that is built again starts from nothing."""
    partition.cache["visits"] = partition.cache.get("visits", 0) + 1
    return partition.cache["visits"]


@contextmanager
def on_two_workers(cluster, on_disk):
    cluster.scale(2)
    cluster.wait_for_workers(2)
    layout = plan_layout(read, [0], [ROWS], 8 * WIDTH, 0 if on_disk else 2**34, None, 0, PARTITIONS, None)
    with open_engine(Cluster(address=cluster.scheduler_address)) as engine, engine.partitions(layout) as partitions:
        assert partitions.map(lambda partition: partition.in_memory) == [not on_disk] * PARTITIONS
        assert partitions.map(visits) == [1] * PARTITIONS
        yield engine.client, partitions


def spill_everything(dask_worker):
    """What Dask does when a worker's process is over 70% of its limit. Returns the bytes that it wrote."""
    while dask_worker.data.fast:
        assert dask_worker.data.evict() != -1
    return dask_worker.data.spilled_total.disk


@in_memory_and_on_disk
def test_a_spill_writes_no_rows_and_loses_nothing(local, on_disk):
    with on_two_workers(local, on_disk) as (client, partitions):
        for count in (2, 3):
            assert all(0 < written < FEW_BYTES for written in client.run(spill_everything).values())
            assert partitions.map(visits) == [count] * PARTITIONS


@in_memory_and_on_disk
def test_a_retiring_worker_sends_no_rows_and_only_its_partitions_are_built_again(local, on_disk):
    with on_two_workers(local, on_disk) as (client, partitions):
        before, (leaving, staying) = partitions.map(sum_of_rows), local.workers.values()
        assert client.retire_workers([leaving.address])
        assert 0 < sum(each["total"] for each in staying.transfer_incoming_log) < FEW_BYTES
        assert partitions.map(sum_of_rows) == before
        assert sorted(partitions.map(visits)) == [1, 1, 2, 2]


@pytest.mark.parametrize("call", ["map", "gather"])
def test_partitions_that_dask_takes_from_a_living_worker_are_built_again(local, call):
    """As `rebalance` does, or the memory manager after `replicate`."""
    with on_two_workers(local, on_disk=True) as (_, partitions):
        before, (giving, taking) = partitions.map(sum_of_rows), local.workers.values()
        keys, scheduler = [key for key in list(giving.data) if key.startswith("_build")], local.scheduler
        local.loop.add_callback(scheduler.request_acquire_replicas, taking.address, keys, stimulus_id="copy")
        wait_until(lambda: all(len(scheduler.tasks[key].who_has) == 2 for key in keys))
        local.loop.add_callback(scheduler.request_remove_replicas, giving.address, keys, stimulus_id="drop")
        wait_until(lambda: not any(key in giving.data for key in keys))
        assert 0 < sum(each["total"] for each in taking.transfer_incoming_log) < FEW_BYTES
        if call == "map":
            assert partitions.map(sum_of_rows) == before
        else:
            gathering = Gathering(sum_of_rows, dict.fromkeys(range(PARTITIONS)), lambda sums, threads: sums)
            assert partitions.gather([gathering]) == [before]
        assert sorted(partitions.map(visits)) == [1, 1, 2, 2]


@pytest.mark.parametrize("ending", ["the block ends", "the driver goes"])
def test_the_files_are_removed_even_after_a_spill(local, ending, tmp_path):
    with (
        dask.config.set(temporary_directory=str(tmp_path)),
        on_two_workers(local, on_disk=True) as (client, partitions),
    ):
        client.run(spill_everything)
        assert len(list(tmp_path.glob("svm-spill-*/*/X"))) == PARTITIONS
        if ending == "the driver goes":
            client.close()
        else:
            partitions.release()
        wait_until(lambda: not list(tmp_path.glob("svm-spill-*/*/X")))
