"""What MLflow keeps for the whole process: its settings in the environment, and its two URIs.

A command or a job puts these defaults in place before it imports MLflow. The user's own settings win.
"""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

REQUEST_PAUSE_SECONDS = 3  # at most, before MLflow's second retry: twice the backoff factor, and 1 s of jitter
_RETRIES = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOG_UV_FILES": "false",
    "MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING": "false",
    "MLFLOW_CONFIGURE_LOGGING": "false",
    # MLflow's own retries take four minutes to give up. `Store.patiently` decides how long to wait instead.
    _RETRIES: "1",
    "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": "false",  # it would sleep for as long as it is told, past mlflow.timeout
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "PGCONNECT_TIMEOUT": "10",
}
_URIS = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")
_CHANGED = (*_DEFAULTS, *_URIS)
_CHANGING, _POINTED = threading.Lock(), threading.Lock()


def use_defaults() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def _restore_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})


def uris_of_environment() -> tuple[str | None, ...]:
    """Of the tracking store and the registry."""
    with _CHANGING:
        return tuple(map(os.environ.get, _URIS))


@contextmanager
def pointed_at(uri: str, registry_uri: str) -> Iterator[None]:
    """MLflow resolves `models:/` and `runs:/` through its globals, whatever it is passed, so threads take turns. Its
    setters also write to the environment, which would hand the URI's secrets to every child process."""
    import mlflow

    with _POINTED:
        with _CHANGING:
            before = {name: os.environ.get(name) for name in _URIS}
            mlflow.set_tracking_uri(uri)
            mlflow.set_registry_uri(registry_uri)
            _restore_environment(before)
        yield


class _Loan:
    """Threads share it: the first to borrow notes the caller's settings, and the last to leave puts them back."""

    def __init__(self) -> None:
        self._borrowers = 0

    def __enter__(self) -> None:
        with _CHANGING:
            if not self._borrowers:
                self._environment, theirs = {name: os.environ.get(name) for name in _CHANGED}, sys.modules.get("mlflow")
                self._uris = (None, None)
                if theirs and theirs.is_tracking_uri_set():
                    self._uris = theirs.get_tracking_uri(), theirs.get_registry_uri()
                use_defaults()
            self._borrowers += 1

    def __exit__(self, *_: object) -> None:
        with _CHANGING:
            self._borrowers -= 1
            if not self._borrowers:
                if mlflow := sys.modules.get("mlflow"):
                    mlflow.set_tracking_uri(self._uris[0])
                    mlflow.set_registry_uri(None if self._uris[1] == self._uris[0] else self._uris[1])
                _restore_environment(self._environment)


class _Pauses:
    """Lets MLflow retry each request twice. Its first retry is immediate, and its second comes after a pause."""

    def __init__(self) -> None:
        self._users, self._changed = 0, False

    def __enter__(self) -> None:
        with _CHANGING:
            self._users += 1
            if os.environ.get(_RETRIES) == _DEFAULTS[_RETRIES]:
                os.environ[_RETRIES], self._changed = "2", True

    def __exit__(self, *_: object) -> None:
        with _CHANGING:
            self._users -= 1
            if self._changed and not self._users:
                self._changed = False
                if os.environ.get(_RETRIES) == "2":
                    os.environ[_RETRIES] = _DEFAULTS[_RETRIES]


pausing_requests = _Pauses()
# A job points MLflow's globals at its own store. After `with borrowed_mlflow:` they are the caller's again.
borrowed_mlflow = _Loan()
