"""Opening an MLflow store safely, and telling an outage from a refusal."""

import hashlib
import logging
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from pipeline import secrets
from pipeline.config.schema import Mlflow
from pipeline.data.storage import ANSWER_SECONDS, within
from pipeline.errors import ConfigError, JobError, UnavailableError, brief
from pipeline.home import home
from pipeline.track import restore_environment

Result = TypeVar("Result")
_OUTAGE = re.compile(
    r"Max retries|timeout|timed out|Connection|too many \d+ error|code (429|5\d\d)|OperationalError|database is locked"
    r"|TEMPORARILY_UNAVAILABLE|INTERNAL_ERROR|Could not connect|Server Error|ServiceUnavailable",
    re.IGNORECASE,
)
log = logging.getLogger(__name__)


def is_missing(error: BaseException) -> bool:
    code = getattr(error, "error_code", "")
    return code == "RESOURCE_DOES_NOT_EXIST" or (code == "INVALID_PARAMETER_VALUE" and "not found" in str(error))


def unless_missing(call: Callable[[], Result]) -> Result | None:
    try:
        return call()
    except MlflowException as error:
        if is_missing(error):
            return None
        raise


def _point_mlflow_at(uri: str) -> None:
    """Artifact and model URIs are resolved through MLflow's globals. Its setters also write to the environment,
    which would hand the URI's secrets to every child process."""
    before = {name: os.environ.get(name) for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")}
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    restore_environment(before)


class Store:
    def __init__(self, settings: Mlflow) -> None:
        self.settings = settings
        self.uri = settings.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"
        secrets.remember(self.uri)
        self._database: Path | None = None
        if self.uri.startswith("sqlite:///"):
            path, mark, query = self.uri.removeprefix("sqlite:///").partition("?")
            self._database = Path(path).expanduser().absolute()
            self.uri = f"sqlite:///{self._database}{mark}{query}"
        elif not re.match(r"(https?|postgresql|mysql|mssql)(\+\w+)?://|databricks", self.uri):
            raise ConfigError(
                "mlflow.tracking_uri must be a server's or a database's URI, "
                f"such as sqlite:///mlflow.db, not {self.uri!r}"
            )
        _point_mlflow_at(self.uri)
        self.client: Any = self.once(
            self._open_sqlite if self._database else lambda: within(ANSWER_SECONDS, self._open, f"MLflow at {self.uri}")
        )

    def _open(self) -> Any:
        client = MlflowClient(self.uri, self.uri)
        client.get_experiment_by_name(self.settings.experiment)
        client.search_registered_models(max_results=1)
        return client

    def _open_sqlite(self) -> Any:
        """Two processes that create the tables at once corrupt the store."""
        assert self._database is not None
        try:
            self._database.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self._database}.lock"):
                return self._open()
        except OSError as error:
            raise ConfigError(
                f"cannot write the MLflow store {self._database} (mlflow.tracking_uri): {error.strerror}"
            ) from None

    def once(self, call: Callable[[], Result]) -> Result:
        """`call()`, with MLflow's many errors as ours."""
        try:
            return call()
        except JobError:
            raise
        except Exception as error:
            library = type(error).__module__.partition(".")[0]
            if library not in (
                "mlflow",
                "sqlalchemy",
                "requests",
                "urllib3",
                "botocore",
                "boto3",
                "alembic",
            ) and not isinstance(error, OSError | ImportError):
                raise
            refused = getattr(error, "error_code", "") in (
                "INVALID_PARAMETER_VALUE",
                "RESOURCE_DOES_NOT_EXIST",
            ) or "readonly" in str(error)
            if not refused and _OUTAGE.search(f"{type(error).__name__} {error}"):
                raise UnavailableError(f"cannot reach MLflow at {self.uri}: {brief(error)}") from None
            raise ConfigError(f"MLflow at {self.uri} refused: {brief(error)}") from None

    def patiently(self, call: Callable[[], Result]) -> Result:
        """For calls that a finished fit depends on: wait out an outage of up to `mlflow.timeout`."""
        deadline, pause = time.monotonic() + self.settings.timeout, 0.5
        while True:
            try:
                return self.once(call)
            except UnavailableError:
                if time.monotonic() + pause > deadline:
                    raise
                if pause == 0.5:
                    log.warning(
                        "MLflow is not answering; trying for up to %g s (mlflow.timeout)", self.settings.timeout
                    )
                time.sleep(pause)
                pause = min(2 * pause, 4)

    def experiment(self) -> Any:
        """The experiment, made if need be. Another job may be making it at the same moment."""
        name = self.settings.experiment
        found = self.client.get_experiment_by_name(name)
        if found is None:
            try:
                kind = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens its GenAI view
                self.client.create_experiment(name, self._artifact_location(name), kind)
            except MlflowException:
                if self.client.get_experiment_by_name(name) is None:
                    raise
            found = self.client.get_experiment_by_name(name)
        if found.lifecycle_stage != "active":
            raise ConfigError(f"the MLflow experiment {name!r} is deleted: restore it, or set mlflow.experiment")
        return found

    def _artifact_location(self, name: str) -> str | None:
        """Without a server to choose, MLflow would use the working directory."""
        if self.settings.artifact_location or self.uri.startswith(("http", "databricks")):
            return self.settings.artifact_location
        root = self._database.parent / "artifacts" if self._database else home("artifacts")
        return (root / hashlib.sha256(name.encode()).hexdigest()[:12]).as_uri()

    def lock(self, name: str) -> FileLock:
        folder = self._database.parent if self._database else home("locks")
        return FileLock(folder / f".{hashlib.sha256(name.encode()).hexdigest()[:16]}.lock")
