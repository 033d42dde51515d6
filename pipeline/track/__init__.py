"""Track: MLflow runs, logged models and the registry.

A command or a job puts these defaults in place before it imports MLflow. The user's own settings win.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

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


@contextmanager
def borrowed_mlflow() -> Iterator[None]:
    """A job points MLflow's globals at its own store. Afterwards they are the caller's again."""
    environment, theirs = {name: os.environ.get(name) for name in _CHANGED}, sys.modules.get("mlflow")
    uris = (
        (theirs.get_tracking_uri(), theirs.get_registry_uri())
        if theirs and theirs.is_tracking_uri_set()
        else (None, None)
    )
    use_defaults()
    try:
        yield
    finally:
        if mlflow := sys.modules.get("mlflow"):
            mlflow.set_tracking_uri(uris[0])
            mlflow.set_registry_uri(None if uris[1] == uris[0] else uris[1])
        restore_environment(environment)
