"""An MLflow tracking store and its registry: opening them, and calling them."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException, RestException
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_before_delay, wait_exponential

from pipeline import secrets
from pipeline.config.schema import Mlflow
from pipeline.data.storage import ANSWER_SECONDS, within
from pipeline.errors import ConfigError, JobError, UnavailableError, brief
from pipeline.home import home_path
from pipeline.track import embedded
from pipeline.track.failures import ThrottledError, as_job_error, is_throttled
from pipeline.track.globals import pointed_at, uris_of_environment
from pipeline.track.throttling import WaitingClient, despite_throttling

Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])
# A server registers files in these places only if its own tracking store holds their run.
NOT_SHARED = re.compile(r"/|(file|https?|mlflow-artifacts):")
_in_a_call = ContextVar("in_a_call", default=False)
log = logging.getLogger(__name__)


def prompt(method: Method) -> Method:
    """For a method of something with a `store`: MLflow's errors become ours, and an outage ends the call at once.

    A rate limit is no outage: the store's client waits that out in every call.
    """
    return cast(Method, wraps(method)(lambda self, *given: self.store.once(lambda: method(self, *given))))


def patient(method: Method) -> Method:
    """The same, but an outage is waited out. The method is then called again, so it must not do anything twice."""
    return cast(Method, wraps(method)(lambda self, *given: self.store.patiently(lambda: method(self, *given))))


def is_missing(error: Exception) -> bool:
    code = getattr(error, "error_code", "")
    missing = code == "RESOURCE_DOES_NOT_EXIST" or (code == "INVALID_PARAMETER_VALUE" and "not found" in str(error))
    return missing and not is_throttled(error)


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
    scheme, _, rest = uri.partition(":")
    if scheme.partition("+")[0] != "sqlite":
        return uri, None  # MLflow says whether it knows the scheme, as the store is opened
    path, mark, query = rest.removeprefix("///").partition("?")
    if not rest.startswith("///") or path in ("", ":memory:"):
        raise ConfigError(f"{setting} must name SQLite's file, as in sqlite:///mlflow.db, not {uri!r}")
    database = Path(path).expanduser().absolute()
    return f"{scheme}:///{database}{mark}{query}", database


@contextmanager
def _naming(setting: str, uri: str) -> Iterator[None]:
    """For the first use of a URI. If MLflow has no store for it, the error names the setting."""
    try:
        yield
    except MlflowException as error:
        from_a_server = isinstance(error, RestException) or is_throttled(error)
        if from_a_server or error.error_code not in ("INVALID_PARAMETER_VALUE", "FEATURE_DISABLED"):
            raise
        schemes = [each for each in getattr(error, "supported_uri_schemes", ()) if each]
        cause = f"It knows the schemes {', '.join(schemes)}" if schemes else f"It says: {brief(error)}"
        raise ConfigError(
            f"{setting} must be a URI that MLflow can open, such as sqlite:///mlflow.db, not {uri!r}. {cause}"
        ) from None


def _is_an_outage(error: BaseException) -> bool:
    return isinstance(error, UnavailableError) and not isinstance(error, ThrottledError)  # that has been waited for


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
        self.client: Any = WaitingClient(self.once(lambda: self.despite_throttling(self._open)), settings.timeout)

    @property
    def is_a_database(self) -> bool:
        """Whether MLflow talks to the tracking database itself, with no server or plugin in between."""
        from sqlalchemy import exc, make_url  # only a new experiment needs to know

        try:
            make_url(self.uri).get_dialect()
        except (exc.ArgumentError, ValueError):
            return False
        return True

    def _open(self) -> Any:
        with ExitStack() as stack:
            for file, setting in sorted(self._files.items()):
                stack.enter_context(embedded.opening(file, setting, self.settings.timeout))
            if self.database and self.registry_database:
                return self._connect()
            return within(ANSWER_SECONDS, self._connect, self._name)

    def _connect(self) -> Any:
        with _naming("mlflow.tracking_uri", self.uri):
            client = MlflowClient(self.uri, self.registry_uri)
            client.get_experiment_by_name(self.settings.experiment)
        setting = "mlflow.tracking_uri" if self.registry_uri == self.uri else "MLFLOW_REGISTRY_URI"
        with _naming(setting, self.registry_uri):
            client.search_registered_models(max_results=1)
        return client

    def despite_throttling(self, call: Callable[[], Result]) -> Result:
        """Waits out a 429 for a call that does not go through `client`, or that has to be repeated as a whole."""
        return despite_throttling(call, self.settings.timeout)

    def briefly(self, call: Callable[[], Result], seconds: float) -> Result:
        """`call()` for a job that is ending, which gives MLflow no more than `seconds`."""
        waiting = min(seconds / 2, self.settings.timeout)  # so that nothing is sent after the job has ended
        return within(seconds, lambda: self.once(lambda: despite_throttling(call, waiting)), "MLflow")

    def in_time(self, call: Callable[[], Result], service: str) -> Result:
        """`call()`, unless the service hangs. Waiting out a 429 does not count as hanging."""
        return self.despite_throttling(lambda: within(ANSWER_SECONDS, lambda: despite_throttling(call, 0), service))

    def once(self, call: Callable[[], Result]) -> Result:
        """`call()`, with MLflow's many errors as ours."""
        before = _in_a_call.set(True)
        try:
            return call()
        except JobError:
            raise
        except Exception as error:
            if ours := as_job_error(error, self._name):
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
            retry=retry_if_exception(_is_an_outage),
            wait=wait_exponential(0.5, max=4),
            stop=stop_before_delay(self.settings.timeout),
            before_sleep=warn,
            reraise=True,
        )
        return retrying(self.once, call)

    def as_global(self) -> AbstractContextManager[None]:
        """For the calls in which MLflow looks up a model without the client."""
        return pointed_at(self.uri, self.registry_uri)
