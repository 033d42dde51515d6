"""A binned fit on Dask workers is the one that this process makes of the same partitions."""

import numpy as np
import pytest

from pipeline.cluster.connect import open_engine
from pipeline.cluster.partitioning import plan_layout
from pipeline.config.schema import Cluster
from svm_core import training
from svm_core.binned import groups
from svm_core.binned.fitting import BinnedSettings
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Partition, Weighting
from svm_core.problems.kinds import classification
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from tests.samples import noisy

ROWS = 1200
SETTINGS = BinnedSettings(SvmSettings(Kernel("laplacian", 0.4), classification(0.25, squared=True), tol=0.01), 64)


def read(seed):
    X, codes = noisy(ROWS, seed=seed)
    yield {"X": X, "codes": codes.astype(np.int16), "row_ids": np.arange(ROWS)}


def copy_of(partition):
    return Partition(partition.index, {name: np.array(partition.arrays[name]) for name in ("X", "codes", "row_ids")})


def fitted(partitions, monitor):
    return training.fit(partitions, SETTINGS, Weighting(np.ones(2)), monitor)


@pytest.mark.parametrize("memory", [2**34, 0], ids=["in memory", "on disk"])
def test_neither_workers_nor_the_loss_of_one_change_a_bit(local, monkeypatch, memory):
    monkeypatch.setattr(groups, "GROUP_ROWS", ROWS // 2)
    local.scale(2)
    local.wait_for_workers(2)
    layout = plan_layout(read, [0], [ROWS], 40, memory, None, 0, 4, None)
    with open_engine(Cluster(address=local.scheduler_address)) as engine, engine.partitions(layout) as partitions:

        class LosesAWorker(Monitor):
            def report(self, event):
                if event.step == 2:
                    assert engine.client.retire_workers([next(iter(local.workers.values())).address])

        here = fitted(InMemory(partitions.map(copy_of)), Monitor())
        there = fitted(partitions, LosesAWorker())
    assert there.converged
    assert there.metrics["epochs"] > 2
    assert there.metrics == here.metrics
    np.testing.assert_array_equal(there.machine.weights, here.machine.weights)
