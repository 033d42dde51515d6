"""An MLflow tracking store and its registry: opening them, and calling them."""

import logging
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_before_delay, wait_exponential

from pipeline import secrets
from pipeline.config.schema import Mlflow
from pipeline.data.storage import ANSWER_SECONDS, within
from pipeline.errors import ConfigError, JobError, UnavailableError
from pipeline.home import home_path
from pipeline.track import embedded
from pipeline.track.failures import as_job_error
from pipeline.track.globals import pointed_at, uris_of_environment

Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])
# A server registers files in these places only if its own tracking store holds their run.
NOT_SHARED = re.compile(r"/|(file|https?|mlflow-artifacts):")
_in_a_call = ContextVar("in_a_call", default=False)
log = logging.getLogger(__name__)


def prompt(method: Method) -> Method:
    """For a method of something with a `store`: MLflow's errors become ours, and an outage ends the call at once."""
    return cast(Method, wraps(method)(lambda self, *given: self.store.once(lambda: method(self, *given))))


def patient(method: Method) -> Method:
    """The same, but an outage is waited out. The method is then called again, so it must not do anything twice."""
    return cast(Method, wraps(method)(lambda self, *given: self.store.patiently(lambda: method(self, *given))))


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


def _settled(uri: str, setting: str) -> tuple[str, Path | None]:
    """The URI, independent of the working directory, and its file if it is an embedded store's."""
    secrets.remember(uri)
    if uri.startswith("sqlite:///"):
        path, mark, query = uri.removeprefix("sqlite:///").partition("?")
        database = Path(path).expanduser().absolute()
        return f"sqlite:///{database}{mark}{query}", database
    if not re.match(r"(https?|postgresql|mysql|mssql)(\+\w+)?://|databricks", uri):
        raise ConfigError(f"{setting} must be a server's or a database's URI, such as sqlite:///mlflow.db, not {uri!r}")
    return uri, None


class Store:
    def __init__(self, settings: Mlflow, must_exist: bool = False) -> None:
        self.settings = settings
        tracking, registry = uris_of_environment()
        given = settings.tracking_uri or tracking
        self.uri, self.database = _settled(given or f"sqlite:///{home_path() / 'mlflow.db'}", "mlflow.tracking_uri")
        self.registry_uri, self.registry_database = _settled(registry or self.uri, "MLFLOW_REGISTRY_URI")
        apart = self.registry_uri != self.uri
        self.has_second_server = apart and self.registry_uri.startswith("http")
        self._name = f"MLflow at {self.uri}"
        if apart:
            self._name += f" (with its registry at {self.registry_uri})"
        # The setting that chose each embedded store.
        files = {self.registry_database: "MLFLOW_REGISTRY_URI"}
        files[self.database] = "mlflow.tracking_uri" if given else "SVM_PIPELINE_HOME"
        self._files = {file: setting for file, setting in files.items() if file}
        for file, setting in self._files.items():
            if must_exist and setting != "SVM_PIPELINE_HOME" and not file.exists():
                raise ConfigError(f"there is no MLflow store {file} ({setting})")
        self.client: Any = self.once(self._open)

    def _open(self) -> Any:
        with ExitStack() as stack:
            for file, setting in sorted(self._files.items()):
                stack.enter_context(embedded.opening(file, setting, self.settings.timeout))
            if self.database and self.registry_database:
                return self._connect()
            return within(ANSWER_SECONDS, self._connect, self._name)

    def _connect(self) -> Any:
        client = MlflowClient(self.uri, self.registry_uri)
        client.get_experiment_by_name(self.settings.experiment)
        client.search_registered_models(max_results=1)
        return client

    def once(self, call: Callable[[], Result]) -> Result:
        """`call()`, with MLflow's many errors as ours."""
        before = _in_a_call.set(True)
        try:
            return call()
        except JobError:
            raise
        except Exception as error:
            if ours := as_job_error(error, self._name, {self.uri, self.registry_uri}):
                raise ours from None
            raise
        finally:
            _in_a_call.reset(before)

    def patiently(self, call: Callable[[], Result]) -> Result:
        """For calls that a finished fit depends on: wait out an outage of up to `mlflow.timeout`.

        Within another call it tries once, so that only the outermost decides how long to wait.
        """
        if _in_a_call.get():
            return self.once(call)

        def warn(state: RetryCallState) -> None:
            if state.attempt_number == 1:
                log.warning("MLflow is not answering; trying for up to %g s (mlflow.timeout)", self.settings.timeout)

        retrying = Retrying(
            retry=retry_if_exception_type(UnavailableError),
            wait=wait_exponential(0.5, max=4),
            stop=stop_before_delay(self.settings.timeout),
            before_sleep=warn,
            reraise=True,
        )
        return retrying(self.once, call)

    def as_global(self) -> AbstractContextManager[None]:
        """For the calls in which MLflow looks up a model without the client."""
        return pointed_at(self.uri, self.registry_uri)
