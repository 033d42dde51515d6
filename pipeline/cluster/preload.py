"""Runs in each local worker as it starts."""

import signal
import threading
from importlib import import_module
from typing import Any


def dask_setup(worker: Any) -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the driver decides what follows
    import_module("svm_core.training")
    import_module("svm_core.kernels.cuda").prefer(int(worker.name))  # local workers are named 0, 1 and so on
