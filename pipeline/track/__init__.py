"""Track: MLflow runs, logged models and the registry.

A command or a job puts these defaults in place before it imports MLflow. The user's own settings win.
"""

import os
import sys
import threading
from collections.abc import Mapping

_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOG_UV_FILES": "false",
    "MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING": "false",
    "MLFLOW_CONFIGURE_LOGGING": "false",
    # MLflow's own retries take four minutes to give up. `Store.patiently` decides how long to wait instead.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "PGCONNECT_TIMEOUT": "10",
}
_CHANGED = (*_DEFAULTS, "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")


def use_defaults() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def restore_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})


class _Loan:
    """Threads share it: the first to borrow notes the caller's settings, and the last to leave puts them back."""

    def __init__(self) -> None:
        self._lock, self._borrowers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._borrowers:
                self._environment, theirs = {name: os.environ.get(name) for name in _CHANGED}, sys.modules.get("mlflow")
                self._uris = (None, None)
                if theirs and theirs.is_tracking_uri_set():
                    self._uris = theirs.get_tracking_uri(), theirs.get_registry_uri()
                use_defaults()
            self._borrowers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._borrowers -= 1
            if not self._borrowers:
                if mlflow := sys.modules.get("mlflow"):
                    mlflow.set_tracking_uri(self._uris[0])
                    mlflow.set_registry_uri(None if self._uris[1] == self._uris[0] else self._uris[1])
                restore_environment(self._environment)


# A job points MLflow's globals at its own store. After `with borrowed_mlflow:` they are the caller's again.
borrowed_mlflow = _Loan()
