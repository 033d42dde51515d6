import dask
import pytest


@pytest.fixture
def local():
    """Workers in this process, which pause only when told to."""
    # Imported before pytest has set up logging, Dask would apply `silence_logs` to `caplog` too.
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.worker.memory.pause": False, "distributed.scheduler.work-stealing": False}),
        LocalCluster(
            n_workers=0, threads_per_worker=1, processes=False, protocol="tcp", silence_logs=50, **loopback
        ) as cluster,
    ):
        yield cluster
