"""Runs in each local worker as it starts."""

import os
import signal
import threading
from importlib import import_module
from typing import Any


def dask_setup(worker: Any) -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the driver decides what follows
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        # As in dask-cuda, each worker's own GPU comes first. CUDA reads this once, when it starts.
        gpus = visible.split(",")
        first = int(worker.name) % len(gpus)  # local workers are named 0, 1 and so on
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[first:] + gpus[:first])
    import_module("svm_core.training")
