"""What a job leaves for the morning: its report, and a failed run where it ends before it has one."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.schema import Config
from pipeline.data.storage import within
from pipeline.errors import BusyError, DataError, JobError, UnavailableError, brief
from pipeline.home import home_path
from pipeline.track.globals import uris_of_environment

if TYPE_CHECKING:
    from pipeline.track.registry import Registry
    from pipeline.track.run import Run

REPORT = "report.html"
TREND_VERSIONS = 30
NOTING_SECONDS = 5.0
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


@contextmanager
def failures_noted(config: Config) -> Iterator[None]:
    """So that `status` shows a night on which the data or the cluster failed before the run began."""
    try:
        yield
    except (DataError, UnavailableError) as error:
        if "run_id" not in error.result and not isinstance(error, BusyError) and _has_a_store(config):
            _note(config, str(error))
        raise


def _has_a_store(config: Config) -> bool:
    """Without importing MLflow, which a first try's typo should not wait for."""
    return bool(config.mlflow.tracking_uri or uris_of_environment()[0] or (home_path() / "mlflow.db").exists())


def _note(config: Config, error: str) -> None:
    """Only for a model that is registered."""
    from pipeline.track.experiment import Experiment
    from pipeline.track.history import History
    from pipeline.track.store import Store

    def note() -> None:
        store = Store(config.mlflow)
        if History(store).aliases(config.mlflow.model_name) is not None:
            Experiment(store).note_failure(error)

    with suppress(JobError):  # MLflow may be what has failed
        within(NOTING_SECONDS, note, "MLflow")
