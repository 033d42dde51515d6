"""A job's MLflow experiment: opening runs in it, and finding those of earlier jobs."""

import hashlib
import logging
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from pipeline.errors import BusyError, ConfigError, JobError, Stopped, brief
from pipeline.home import home
from pipeline.track.claims import PREFIX, is_alive, owner_tags
from pipeline.track.failures import is_throttled
from pipeline.track.history import MODEL_TAG
from pipeline.track.run import Run, local_path
from pipeline.track.store import NOT_SHARED, Store, prompt
from pipeline.track.throttling import WaitingClient
from pipeline.version import __version__

GOODBYE_SECONDS = {"KILLED": 3.0, "FAILED": 10.0}
DIED = "the job died without closing its run"
log = logging.getLogger(__name__)


def require_usable_registry(uri: str, model_name: str) -> None:
    """Databricks has rules of its own, which would otherwise show only after the fit."""
    kind = uri.partition(":")[0]
    if kind == "databricks":
        raise ConfigError(
            "Databricks' workspace registry has no aliases, so it cannot hold a champion: "
            "set MLFLOW_REGISTRY_URI to another registry"
        )
    if kind == "databricks-uc" and not re.fullmatch(r"[^.\s]+(\.[^.\s]+){2}", model_name):
        raise ConfigError(f"in Unity Catalog, mlflow.model_name must be CATALOG.SCHEMA.MODEL, not {model_name!r}")


def status_after(error: BaseException) -> str:
    return "KILLED" if isinstance(error, Stopped | KeyboardInterrupt) else "FAILED"


class Experiment:
    def __init__(self, store: Store) -> None:
        require_usable_registry(store.registry_uri, store.settings.model_name)
        self.store, self._client = store, store.client
        self.id = self._made(store.settings.experiment).experiment_id

    @contextmanager
    def open_run(
        self, job: str, name: str, on_failure: Callable[[Run, BaseException], None] = lambda run, error: None
    ) -> Iterator[Run]:
        """The run's status tells how the block ended: FINISHED, FAILED, or KILLED by a signal.

        `on_failure` is called once a run has been closed with either of the last two.
        """
        record = self._new_run(job, name)
        run = Run(self.store, record)
        try:
            with run.beating():
                self.settle_runs(job, (record.info.start_time, run.id))
                yield run
            run.finish()
        except BaseException as error:
            status, reason = status_after(error), str(error) or repr(error)
            if isinstance(error, JobError | Stopped):
                error.result = {"run_id": run.id} | error.result
            with suppress(Exception):  # if MLflow is away, the next job closes the run
                self.store.briefly(lambda: run.close(status, reason), GOODBYE_SECONDS[status])
                on_failure(run, error)
            raise

    @prompt
    def settle_runs(self, job: str, own: tuple[int, str] | None = None) -> list[Run]:
        """Closes dead runs and returns them. The caller holds the job's lock on this machine.

        Raises BusyError if this job has a living run. Of two that started together, the first goes on.
        """
        closed = []
        for run in self._client.search_runs([self.id], f"attributes.status = 'RUNNING' and tags.`{PREFIX}job` != ''"):
            tags, run_id = run.data.tags, run.info.run_id
            if own and run_id == own[1]:
                continue
            if not is_alive(tags, claimed=job):
                if self._client.get_run(run_id).info.status == "RUNNING":  # it may have ended well just now
                    log.warning("closing the run %s, whose job died", run_id)
                    closed.append(Run(self.store, run))
                    closed[-1].close("KILLED", DIED)
            elif tags[PREFIX + "job"] == job and (own is None or (run.info.start_time, run_id) < own):
                machine = tags[PREFIX + "machine"].split()[0]
                raise BusyError(f"the same job is already running, as the run {run_id} on {machine}")
        return closed

    @prompt
    def note_failure(self, error: str) -> Run:
        run = Run(self.store, self._new_run("none", "failed before training"))
        run.close("FAILED", error)
        return run

    def run(self, run_id: str) -> Run:
        return Run(self.store, self.store.patiently(lambda: self._client.get_run(run_id)))

    @prompt
    def last_run(self, job: str, tag: str) -> Run | None:
        """The job's newest run that has this tag."""
        query = f"tags.`{PREFIX}job` = '{job}' and tags.`{PREFIX}{tag}` != ''"
        return next((Run(self.store, run) for run in self._client.search_runs([self.id], query, max_results=1)), None)

    @prompt
    def try_writing(self) -> None:
        """Writes to the store and to its artifacts, through a logged model that is then deleted. Leaves no run."""
        self._client.set_experiment_tag(self.id, PREFIX + "checked_with", __version__)
        probe = self._client.create_logged_model(self.id, "probe")
        try:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "probe").touch()
                write = partial(self._client.log_model_artifacts, probe.model_id, folder)
                self.store.in_time(write, "MLflow's artifact store")
        finally:
            self._delete(probe)

    def _delete(self, probe: Any) -> None:
        """MLflow's client deletes no files: those that are not on this machine stay until `mlflow gc`."""
        if (path := local_path(probe.artifact_location)) and Path(path).parent.name == probe.model_id:
            shutil.rmtree(Path(path).parent, ignore_errors=True)
        try:
            self._client.delete_logged_model(probe.model_id)
        except MlflowException as error:  # training never deletes one, so it needs no right to
            log.warning("the empty logged model %s stays, since it cannot be deleted: %s", probe.model_id, brief(error))

    @prompt
    def _new_run(self, job: str, name: str) -> Any:
        tags = owner_tags(job) | {"mlflow.source.name": "svm-pipeline", "mlflow.source.type": "JOB"}
        tags[MODEL_TAG] = self.store.settings.model_name
        return self._client.create_run(self.id, tags=tags, run_name=name)

    @prompt
    def _made(self, name: str) -> Any:
        """The experiment, made if need be. Another job may be making it at the same moment."""
        store, found = self.store, self._client.get_experiment_by_name(name)
        if found is None:
            try:
                kind = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens its GenAI view
                made = self._client.create_experiment(name, self._artifact_location(name), kind)
                found = self._client.get_experiment(made)
            except MlflowException as error:
                if is_throttled(error) or (found := self._client.get_experiment_by_name(name)) is None:
                    raise
        if found.lifecycle_stage != "active":
            raise ConfigError(f"the MLflow experiment {name!r} is deleted: restore it, or set mlflow.experiment")
        if store.has_second_server and NOT_SHARED.match(found.artifact_location):
            server = WaitingClient(MlflowClient(store.registry_uri, store.registry_uri), store.settings.timeout)
            theirs = server.get_experiment_by_name(name)
            if theirs is None or theirs.creation_time != found.creation_time:
                raise ConfigError(
                    f"the server at {store.registry_uri} (MLFLOW_REGISTRY_URI) cannot register another store's files "
                    f"in {found.artifact_location}: use a new mlflow.experiment, with a mlflow.artifact_location in "
                    "an object store such as S3"
                )
        return found

    def _artifact_location(self, name: str) -> str | None:
        """A server or a plugin chooses. For a bare database, MLflow would use the working directory."""
        store = self.store
        if store.settings.artifact_location or not store.is_a_database:
            return store.settings.artifact_location
        root = store.database.parent / "artifacts" if store.database else home("artifacts")
        return (root / hashlib.sha256(name.encode()).hexdigest()[:12]).as_uri()
