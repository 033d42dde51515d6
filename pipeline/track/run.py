"""One job's MLflow run. Metrics go out in the background, so an outage neither stalls nor ends the fit."""

import hashlib
import json
import logging
import math
import re
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from pipeline import secrets
from pipeline.data.storage import within
from pipeline.errors import JobError, Stopped
from pipeline.track.claims import HEARTBEAT_SECONDS, PREFIX, owner_tags
from pipeline.track.store import Store
from svm_core.monitor import Event

FLUSH_SECONDS = 3.0
GOODBYE_SECONDS = 3.0
MOST_PARAM_LETTERS = 6000
PAIR_STEPS = 50  # at most, however many pairs there are
_MAIN_VALUES = ("objective", "gap", "n_support")
log = logging.getLogger(__name__)


class Child(NamedTuple):
    name: str
    params: Mapping[str, Any]
    metrics: list[tuple[str, float, int]]  # name, value and step
    error: str | None


class Run:
    def __init__(self, store: Store, info: Any) -> None:
        self.store, self.id, self.experiment_id = store, info.run_id, info.experiment_id
        self.artifact_uri: str = info.artifact_uri
        self._queue: deque[Metric] = deque()
        self._pair_steps = 0
        self._child: str | None = None  # while one is open
        self._sending = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_sending, daemon=True).start()

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        self._queue.extend(
            Metric(key, float(value), now, step) for key, value in metrics.items() if math.isfinite(value)
        )

    def log_event(self, event: Event) -> None:
        """As `round_gap`, or for one of the first few large class pairs as `pair3/round_gap`."""
        if event.stage == "pair" and event.total and not event.scope:
            if (reached := event.step * PAIR_STEPS // event.total) <= self._pair_steps:
                return
            self._pair_steps = reached
        if re.fullmatch(r"(pair\d)?", event.scope):
            names = [name for name in event.values if not event.scope or name in _MAIN_VALUES]
            self.log_metrics(
                {f"{event.scope}/{event.stage}_{name}".lstrip("/"): event.values[name] for name in names}, event.step
            )

    def log_params(self, params: Mapping[str, Any]) -> None:
        entries = [Param(key, param_text(value)) for key, value in params.items()]
        self.store.patiently(lambda: self.store.client.log_batch(self.id, params=entries))

    def set_tags(self, **tags: Any) -> None:
        entries = [RunTag(PREFIX + key, secrets.redact(str(value))[:5000]) for key, value in tags.items()]
        self.store.patiently(lambda: self.store.client.log_batch(self.id, tags=entries))

    def describe(self, name: str, description: str) -> None:
        self.store.patiently(lambda: self.store.client.update_run(self.id, name=name))
        self.store.patiently(lambda: self.store.client.set_tag(self.id, "mlflow.note.content", description))

    def log_dataset(self, role: str, location: str, fingerprint: str, rows: int) -> None:
        source = json.dumps({"uri": secrets.redact(location)})
        dataset = Dataset(role, fingerprint, "local", source, profile=json.dumps({"num_rows": rows}))
        self.store.patiently(
            lambda: self.store.client.log_inputs(
                self.id, [DatasetInput(dataset, [InputTag("mlflow.data.context", role)])]
            )
        )

    def log_folder(self, folder: Path) -> None:
        self.store.patiently(lambda: self.store.client.log_artifacts(self.id, str(folder)))

    def log_children(self, search: str, children: Sequence[Child]) -> None:
        """One child run for each. Those that an interrupted run logged for this search move here, and are completed."""
        query = f"tags.`{PREFIX}search` = '{search}'"
        earlier = self.store.patiently(lambda: self.store.client.search_runs([self.experiment_id], query))
        by_name = {each.info.run_name: each for each in earlier}
        for child in children:
            self._log_child(search, child, by_name.get(child.name[:250]))

    def _log_child(self, search: str, child: Child, earlier: Any) -> None:
        client = self.store.client
        # With an owner, the next job closes it if this one is killed.
        tags = owner_tags("candidate") | {"mlflow.parentRunId": self.id, PREFIX + "search": search}
        tags |= {PREFIX + "error": child.error} if child.error else {}
        run = earlier or self.store.patiently(
            lambda: client.create_run(self.experiment_id, tags=tags, run_name=child.name[:250])
        )
        self._child = run.info.run_id
        # The same time as before, so that MLflow takes a value that it has already for one and the same.
        metrics = [
            Metric(key, value, run.info.start_time, step) for key, value, step in child.metrics if math.isfinite(value)
        ]
        params = [Param(key, param_text(value)) for key, value in child.params.items()]
        entries = [RunTag(key, value) for key, value in tags.items()] if earlier else []
        self.store.patiently(lambda: client.log_batch(run.info.run_id, metrics, params, entries))
        self.store.patiently(lambda: client.set_terminated(run.info.run_id, "FAILED" if child.error else "FINISHED"))
        self._child = None

    def flush(self) -> None:
        with self._sending:
            while batch := [self._queue[at] for at in range(min(len(self._queue), 1000))]:
                self.store.client.log_batch(self.id, metrics=batch)
                for _ in batch:
                    self._queue.popleft()

    def close(self, status: str, error: str | None = None) -> None:
        self._closed.set()
        if error:
            self.store.client.set_tag(self.id, PREFIX + "error", secrets.redact(error)[:5000])
        if self._child:
            self.store.client.set_terminated(self._child, status)
        self.flush()
        self.store.client.set_terminated(self.id, status)

    def _keep_sending(self) -> None:
        beat, failing = time.monotonic(), False
        while not self._closed.wait(FLUSH_SECONDS):
            try:
                self.store.once(self.flush)
                if time.monotonic() - beat > HEARTBEAT_SECONDS:
                    self.store.once(lambda: self.store.client.set_tag(self.id, PREFIX + "heartbeat", int(time.time())))
                    beat = time.monotonic()
                failing = False
            except JobError as error:
                if not failing:
                    log.warning("the fit goes on, and its metrics are kept for later: %s", error)
                failing = True


def param_text(value: Any) -> str:
    """MLflow cuts a long parameter. `config.yaml` in the run has it whole."""
    text = secrets.redact(json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value))
    if len(text) <= MOST_PARAM_LETTERS:
        return text
    return f"{text[:200]}... (whole in config.yaml; SHA-256 {hashlib.sha256(text.encode()).hexdigest()[:16]})"


@contextmanager
def open_run(store: Store, experiment_id: str, job: str, name: str) -> Iterator[Run]:
    """The run's status tells how the block ended: FINISHED, FAILED, or KILLED by a signal."""
    tags = owner_tags(job) | {"mlflow.source.name": "svm-pipeline", "mlflow.source.type": "JOB"}
    run = Run(store, store.once(lambda: store.client.create_run(experiment_id, tags=tags, run_name=name)).info)
    try:
        yield run
        store.patiently(lambda: run.close("FINISHED"))
    except BaseException as error:
        status, reason = (
            "KILLED" if isinstance(error, Stopped | KeyboardInterrupt) else "FAILED",
            str(error) or repr(error),
        )
        if isinstance(error, JobError | Stopped):
            error.result = {"run_id": run.id} | error.result
        with suppress(Exception):  # if MLflow is away, the next job closes the run
            within(GOODBYE_SECONDS if status == "KILLED" else 10, lambda: run.close(status, reason), "MLflow")
        raise
