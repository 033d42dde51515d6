"""What a job leaves for the morning: its report, and a failed run where it ends before it has one."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline import secrets
from pipeline.config.schema import Config
from pipeline.data.storage import within
from pipeline.errors import BusyError, DataError, JobError, Stopped, UnavailableError, brief
from pipeline.home import home_path
from pipeline.track.globals import uris_of_environment

if TYPE_CHECKING:
    from pipeline.track.registry import Registry
    from pipeline.track.run import Run

REPORT = "report.html"
TREND_VERSIONS = 30
NOTING_SECONDS = 5.0
FAILURE_REPORT_SECONDS = 3.0  # with the closing of its run, a stopped job then still ends within its 10 s of grace
log = logging.getLogger(__name__)


def log_report(run: "Run", registry: "Registry", result: Mapping[str, Any], folder: Path) -> None:
    """`folder` has the run's files."""
    from pipeline.report.page.page import page
    from pipeline.track.history import History
    from pipeline.track.registry import CHAMPION

    try:
        champion = registry.alias(CHAMPION)
        versions = run.store.patiently(lambda: History(run.store).versions(registry.name, TREND_VERSIONS))
        run.log_text(REPORT, page(registry.name, result, versions, champion, folder))
    except UnavailableError:
        raise  # the job's next run finishes this one
    except Exception as error:  # the model may be in service already, and a page must not say otherwise
        log.warning("%s could not be written: %s: %s", REPORT, type(error).__name__, brief(error))


def report_failure(run: "Run", error: BaseException) -> None:
    """Gives a run that this error has ended its report, and names that in the job's result."""
    ours = error if isinstance(error, JobError | Stopped) else None
    words = str(ours) if ours else f"{type(error).__name__}: {error}".removesuffix(": ")
    if log_failure(run, words, ours.exit_code if ours else None):
        log.info("the report of the failed run is %s/%s", run.location, REPORT)
        if ours:
            ours.result.setdefault("report", f"{run.location}/{REPORT}")


def log_failure(run: "Run", error: str, exit_code: int | None = None) -> bool:
    """Writes a report that says what failed, unless the run has one. Returns whether it has one now."""
    from pipeline.report.page.page import failure_page
    from pipeline.track.registry import CHAMPION, Registry

    def write() -> None:
        if not run.has_file(REPORT):
            registry = Registry(run.store, run.tags["model"])
            version, champion = registry.version_of_run(run.id), registry.alias(CHAMPION)
            failure = {"run_id": run.id, "model_version": version, "exit_code": exit_code}
            run.log_text(REPORT, failure_page(registry.name, failure | {"error": secrets.redact(error)}, champion))

    if "model" not in run.tags:  # a search's candidate
        return False
    try:
        run.store.briefly(write, FAILURE_REPORT_SECONDS)
    except Exception as second:  # it must not hide the first
        log.warning("the failed run %s has no %s: %s", run.id, REPORT, brief(second))
        return False
    return True


@contextmanager
def failures_noted(config: Config) -> Iterator[None]:
    """So that `status` shows a night on which the data or the cluster failed before the run began."""
    try:
        yield
    except (DataError, UnavailableError) as error:
        if "run_id" not in error.result and not isinstance(error, BusyError) and _has_a_store(config):
            _note(config, error)
        raise


def _has_a_store(config: Config) -> bool:
    """Without importing MLflow, which a first try's typo should not wait for."""
    return bool(config.mlflow.tracking_uri or uris_of_environment()[0] or (home_path() / "mlflow.db").exists())


def _note(config: Config, error: JobError) -> None:
    """Only for a model that is registered."""
    from pipeline.track.experiment import Experiment
    from pipeline.track.failures import ThrottledError
    from pipeline.track.history import History
    from pipeline.track.store import Store

    def note() -> None:
        store = Store(config.mlflow.model_copy(update={"timeout": min(config.mlflow.timeout, NOTING_SECONDS / 2)}))
        if History(store).aliases(config.mlflow.model_name) is not None:
            report_failure(Experiment(store).note_failure(str(error)), error)

    if isinstance(error, ThrottledError):
        return
    with suppress(JobError):  # MLflow may be what has failed
        within(NOTING_SECONDS, note, "MLflow")
