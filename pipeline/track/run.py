"""One job's MLflow run. Metrics go out in the background, so an outage neither stalls nor ends the fit."""

import hashlib
import json
import logging
import math
import re
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput, Metric, Param, RunTag

from pipeline import secrets
from pipeline.errors import JobError
from pipeline.track.claims import HEARTBEAT_SECONDS, PREFIX, owner_tags
from pipeline.track.models import TESTED
from pipeline.track.packaging import package
from pipeline.track.store import Store, patient, prompt
from pipeline.track.throttling import despite_throttling
from svm_core.monitor import Event
from svm_core.stored.files import save_model
from svm_core.stored.model import Model

FLUSH_SECONDS = 3.0
MOST_PARAM_LETTERS = 6000
PAIR_STEPS = 50  # at most, however many pairs there are
_MAIN_VALUES = ("objective", "gap", "n_support")
_NOTE = "mlflow.note.content"
log = logging.getLogger(__name__)


class Child(NamedTuple):
    name: str
    params: Mapping[str, Any]
    metrics: list[tuple[str, float, int]]  # name, value and step
    error: str | None


def local_path(location: str) -> str | None:
    """The path of an artifact location that is on this machine."""
    place = urlsplit(location)
    return url2pathname(place.path) if place.scheme == "file" else None if place.scheme else location


class Run:
    def __init__(self, store: Store, record: Any) -> None:
        """`record` is MLflow's own run."""
        self.store, self._client, self._experiment = store, store.client, record.info.experiment_id
        self.id: str = record.info.run_id
        self.is_finished: bool = record.info.status == "FINISHED"
        self.description: str = record.data.tags.get(_NOTE, "")
        self.tags = {key.removeprefix(PREFIX): value for key, value in record.data.tags.items()}
        self.location: str = local_path(record.info.artifact_uri) or record.info.artifact_uri
        self._first_name = record.info.run_name
        self._queue: deque[Metric] = deque()
        self._pair_steps = 0
        self._child: str | None = None  # while one is open
        self._sending = threading.Lock()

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

    @patient
    def log_params(self, params: Mapping[str, Any]) -> None:
        self._client.log_batch(self.id, params=[Param(key, _param_text(value)) for key, value in params.items()])

    @patient
    def set_tags(self, tags: Mapping[str, str]) -> None:
        entries = [RunTag(PREFIX + key, secrets.redact(value)[:5000]) for key, value in tags.items()]
        self._client.log_batch(self.id, tags=entries)

    @patient
    def describe(self, name: str, description: str) -> None:
        if name != self._first_name:
            self._client.update_run(self.id, name=name)
        self._client.set_tag(self.id, _NOTE, description)
        self.description = description

    def log_data(self, locations: Mapping[str, str], facts: Mapping[str, Mapping[str, Any]]) -> None:
        """Each dataset by its role. This also proves, before the fit, that artifacts can be written."""
        text = json.dumps(facts, indent=1)
        write = partial(self._client.log_text, self.id, text, "data.json")
        self.store.once(lambda: self.store.in_time(write, "MLflow's artifact store"))
        inputs = []
        for role, own in facts.items():
            source, profile = {"uri": secrets.redact(locations[role])}, {"num_rows": own["rows"]}
            dataset = Dataset(role, own["fingerprint"], "local", json.dumps(source), profile=json.dumps(profile))
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", role)]))
        self.store.patiently(partial(self._client.log_inputs, self.id, inputs))
        self.log_params({f"data.{role}_fingerprint": own["fingerprint"] for role, own in facts.items()})

    @patient
    def log_text(self, name: str, text: str) -> None:
        self._client.log_text(self.id, text, name)

    @prompt
    def has_file(self, name: str) -> bool:
        return any(each.path == name for each in self._client.list_artifacts(self.id))

    @prompt
    def read_text(self, name: str) -> str:
        with tempfile.TemporaryDirectory() as folder:
            return Path(self._client.download_artifacts(self.id, name, folder)).read_text("utf-8")

    @contextmanager
    def files(self) -> Iterator[Path]:
        """A copy of the run's files."""
        with tempfile.TemporaryDirectory() as folder:
            yield Path(self.store.patiently(lambda: self._client.download_artifacts(self.id, "", folder)))

    @patient
    def log_folder(self, folder: Path, under: str | None = None) -> None:
        """Uploads its files, to the top of the run or `under` a name, with the metrics that are still queued."""
        self._client.log_artifacts(self.id, str(folder), under)
        self._flush()

    def upload_model(self, model: Model, tested: Model | None = None) -> str:
        """Returns the logged model's id. It is pending until `accept_model`."""
        create = partial(self._client.create_logged_model, self._experiment, "model", self.id)
        model_id = self.store.patiently(create).model_id
        with tempfile.TemporaryDirectory() as folder:
            package(model, Path(folder, "model"), self.id, model_id)
            if tested:
                save_model(tested, Path(folder, "model", TESTED))
            self.store.patiently(partial(self._client.log_model_artifacts, model_id, str(Path(folder, "model"))))
        return str(model_id)

    def accept_model(self, model_id: str) -> None:
        earlier_tries = count()

        def link() -> None:
            outputs = self._client.get_run(self.id).outputs if next(earlier_tries) else None  # only its answer was lost
            if not outputs or all(each.model_id != model_id for each in outputs.model_outputs):
                self._client.log_outputs(self.id, [LoggedModelOutput(model_id, 0)])

        self.store.patiently(partial(self._client.finalize_logged_model, model_id, "READY"))
        self.store.patiently(link)

    def log_children(self, search: str, children: Sequence[Child]) -> None:
        """One child run for each. Those that an interrupted run logged for this search move here, and are completed."""
        logged = self._children_of(search)
        for child in children:
            # With an owner, the next job closes it if this one is killed.
            tags = owner_tags("candidate") | {"mlflow.parentRunId": self.id, PREFIX + "search": search}
            tags |= {PREFIX + "error": child.error} if child.error else {}
            name = child.name[:250]
            info = logged.get(name) or self._new_child(search, name, tags)
            self._child = info.run_id
            self._complete_child(info, child, tags if name in logged else {})
            self._child = None

    @patient
    def _children_of(self, search: str) -> dict[str, Any]:
        runs = self._client.search_runs([self._experiment], f"tags.`{PREFIX}search` = '{search}'")
        return {each.info.run_name: each.info for each in runs}

    def _new_child(self, search: str, name: str, tags: Mapping[str, str]) -> Any:
        earlier_tries = count()

        def create() -> Any:
            made = self._children_of(search).get(name) if next(earlier_tries) else None  # only its answer was lost
            return made or self._client.create_run(self._experiment, tags=tags, run_name=name).info

        return self.store.patiently(create)

    @patient
    def _complete_child(self, info: Any, child: Child, tags: Mapping[str, str]) -> None:
        # Always at the same time, so that MLflow takes a value that it has already for one and the same.
        metrics = [
            Metric(key, value, info.start_time, step) for key, value, step in child.metrics if math.isfinite(value)
        ]
        params = [Param(key, _param_text(value)) for key, value in child.params.items()]
        self._client.log_batch(info.run_id, metrics, params, [RunTag(*tag) for tag in tags.items()])
        self._client.set_terminated(info.run_id, "FAILED" if child.error else "FINISHED")

    @patient
    def finish(self) -> None:
        self.close("FINISHED")

    def close(self, status: str, error: str | None = None) -> None:
        if error:
            self._client.set_tag(self.id, PREFIX + "error", secrets.redact(error)[:5000])
        if self._child:
            self._client.set_terminated(self._child, status)
        self._flush()
        self._client.set_terminated(self.id, status)

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Sends the queued metrics and a heartbeat from a thread, while the block runs."""
        stop = threading.Event()
        threading.Thread(target=self._keep_sending, args=(stop,), daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _keep_sending(self, stop: threading.Event) -> None:
        beat, failing = time.monotonic(), False

        def send() -> None:
            nonlocal beat
            self._flush()
            if time.monotonic() - beat > HEARTBEAT_SECONDS:
                self._client.set_tag(self.id, PREFIX + "heartbeat", int(time.time()))
                beat = time.monotonic()

        while not stop.wait(FLUSH_SECONDS):
            try:
                self.store.once(lambda: despite_throttling(send, 0))  # the next turn is the retry
                failing = False
            except JobError as error:
                if not failing:
                    log.warning("the fit goes on, and its metrics are kept for later: %s", error)
                failing = True

    def _flush(self) -> None:
        with self._sending:
            while batch := [self._queue[at] for at in range(min(len(self._queue), 1000))]:
                self._client.log_batch(self.id, metrics=batch)
                for _ in batch:
                    self._queue.popleft()


def _param_text(value: Any) -> str:
    """MLflow cuts a long parameter. `config.yaml` in the run has it whole."""
    text = secrets.redact(json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value))
    if len(text) <= MOST_PARAM_LETTERS:
        return text
    return f"{text[:200]}... (whole in config.yaml; SHA-256 {hashlib.sha256(text.encode()).hexdigest()[:16]})"
