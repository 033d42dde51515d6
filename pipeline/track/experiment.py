"""A job's MLflow experiment: opening runs in it, and finding those of earlier jobs."""

import hashlib
import logging
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

import pipeline
from pipeline.data.storage import ANSWER_SECONDS, within
from pipeline.errors import BusyError, ConfigError, JobError, Stopped, brief
from pipeline.home import home
from pipeline.track.claims import PREFIX, is_alive, owner_tags
from pipeline.track.history import MODEL_TAG
from pipeline.track.run import Run
from pipeline.track.store import NOT_SHARED, Store, prompt

GOODBYE_SECONDS = {"KILLED": 3.0, "FAILED": 10.0}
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


class Experiment:
    def __init__(self, store: Store) -> None:
        require_usable_registry(store.registry_uri, store.settings.model_name)
        self.store, self._client = store, store.client
        found = self._made(store.settings.experiment)
        self.id, self._artifacts = found.experiment_id, found.artifact_location

    @contextmanager
    def open_run(self, job: str, name: str) -> Iterator[Run]:
        """The run's status tells how the block ended: FINISHED, FAILED, or KILLED by a signal."""
        record = self._new_run(job, name)
        run = Run(self.store, record)
        try:
            with run.beating():
                self.settle_runs(job, (record.info.start_time, run.id))
                yield run
            run.finish()
        except BaseException as error:
            status = "KILLED" if isinstance(error, Stopped | KeyboardInterrupt) else "FAILED"
            reason = str(error) or repr(error)
            if isinstance(error, JobError | Stopped):
                error.result = {"run_id": run.id} | error.result
            with suppress(Exception):  # if MLflow is away, the next job closes the run
                within(GOODBYE_SECONDS[status], lambda: run.close(status, reason), "MLflow")
            raise

    @prompt
    def settle_runs(self, job: str, own: tuple[int, str] | None = None) -> None:
        """Close dead runs, and yield to a living run of this job. Of two that started together, the first goes on."""
        for run in self._client.search_runs([self.id], f"attributes.status = 'RUNNING' and tags.`{PREFIX}job` != ''"):
            tags, run_id = run.data.tags, run.info.run_id
            if not is_alive(tags):
                if self._client.get_run(run_id).info.status == "RUNNING":  # it may have ended well just now
                    log.warning("closing the run %s, whose job died", run_id)
                    Run(self.store, run).close("KILLED", "the job died without closing its run")
            elif tags[PREFIX + "job"] == job and (own is None or (run.info.start_time, run_id) < own):
                machine = tags[PREFIX + "machine"].split()[0]
                raise BusyError(f"the same job is already running, as the run {run_id} on {machine}")

    @prompt
    def note_failure(self, error: str) -> None:
        Run(self.store, self._new_run("none", "failed before training")).close("FAILED", error)

    @prompt
    def last_run(self, job: str, tag: str) -> Run | None:
        """The job's newest run that has this tag."""
        query = f"tags.`{PREFIX}job` = '{job}' and tags.`{PREFIX}{tag}` != ''"
        return next((Run(self.store, run) for run in self._client.search_runs([self.id], query, max_results=1)), None)

    @prompt
    def try_writing(self) -> None:
        """Write to the store and to its artifacts, without leaving a run."""
        self._client.set_experiment_tag(self.id, PREFIX + "checked_with", pipeline.__version__)
        artifacts, name = get_artifact_repository(self._artifacts, self.store.uri), f"probe-{uuid.uuid4().hex}"
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_text("")
            within(ANSWER_SECONDS, lambda: artifacts.log_artifact(str(Path(folder, name))), "MLflow's artifact store")
        try:
            within(ANSWER_SECONDS, lambda: artifacts.delete_artifacts(name), "MLflow's artifact store")
        except Exception as error:  # training never deletes an artifact, and each kind of store has errors of its own
            log.warning(
                "the empty file %s stays in %s, since it cannot be deleted: %s", name, self._artifacts, brief(error)
            )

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
                self._client.create_experiment(name, self._artifact_location(name), kind)
            except MlflowException:
                if self._client.get_experiment_by_name(name) is None:
                    raise
            found = self._client.get_experiment_by_name(name)
        if found.lifecycle_stage != "active":
            raise ConfigError(f"the MLflow experiment {name!r} is deleted: restore it, or set mlflow.experiment")
        if store.has_second_server and NOT_SHARED.match(found.artifact_location):
            theirs = MlflowClient(store.registry_uri, store.registry_uri).get_experiment_by_name(name)
            if theirs is None or theirs.creation_time != found.creation_time:
                raise ConfigError(
                    f"the server at {store.registry_uri} (MLFLOW_REGISTRY_URI) cannot register another store's files "
                    f"in {found.artifact_location}: use a new mlflow.experiment, with a mlflow.artifact_location in "
                    "an object store such as S3"
                )
        return found

    def _artifact_location(self, name: str) -> str | None:
        """Without a server to choose, MLflow would use the working directory."""
        store = self.store
        if store.settings.artifact_location or store.uri.startswith(("http", "databricks")):
            return store.settings.artifact_location
        root = store.database.parent / "artifacts" if store.database else home("artifacts")
        return (root / hashlib.sha256(name.encode()).hexdigest()[:12]).as_uri()
