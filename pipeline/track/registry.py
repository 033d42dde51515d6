"""Registering a model, moving the aliases, and downloading what they name."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

import mlflow.artifacts
from filelock import FileLock, Timeout
from mlflow.exceptions import MlflowException

from pipeline.errors import ConfigError, UnavailableError
from pipeline.home import home
from pipeline.track.claims import PREFIX
from pipeline.track.store import NOT_SHARED, Store, is_missing, patient, prompt, unless_missing

CHAMPION, CHALLENGER = "champion", "challenger"
HISTORY_TAG, MOST_HISTORY = PREFIX + "earlier_champions", 200
LOCK_SECONDS = 3600  # the holder may be scoring the champion on many rows
log = logging.getLogger(__name__)


class Obstacle(Enum):
    """What has happened in the registry since the gate decided."""

    WITHDRAWN = auto()
    REPLACED = auto()
    OTHER_CHAMPION = auto()


@contextmanager
def downloaded(store: Store, uri: str, patiently: bool = False) -> Iterator[Path]:
    def download() -> str:
        try:
            with store.as_global():
                return str(mlflow.artifacts.download_artifacts(uri, dst_path=temporary))
        except MlflowException as error:
            if is_missing(error):
                raise ConfigError(f"there is no model {uri} in {store.registry_uri}: {error.message}") from None
            raise

    with tempfile.TemporaryDirectory() as temporary:
        yield Path((store.patiently if patiently else store.once)(lambda: store.despite_throttling(download)))


class Registry:
    """One registered model."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.client, self.name = store, store.client, name

    @contextmanager
    def lock(self) -> Iterator[None]:
        """For changes to it."""
        database = self.store.registry_database
        folder = database.parent if database else home("locks")
        if not os.access(folder, os.W_OK):
            raise ConfigError(f"cannot change the registry at {self.store.registry_uri}: its folder is read-only")
        lock = FileLock(folder / f".{hashlib.sha256(self.name.encode()).hexdigest()[:16]}.lock")
        for seconds in (1, LOCK_SECONDS):
            with suppress(Timeout):
                lock.acquire(seconds)
                break
            log.info("another process is changing the registered model %s", self.name)
        else:
            raise UnavailableError(f"another process has held {lock.lock_file} for {LOCK_SECONDS} s")
        try:
            yield
        finally:
            lock.release()

    def uri(self, version: int) -> str:
        return f"models:/{self.name}/{version}"

    @patient
    def register(self, run_id: str, model_id: str, description: str, tags: dict[str, str]) -> int:
        if self._record() is None:
            try:
                self.client.create_registered_model(self.name)
            except MlflowException:
                if self._record() is None:
                    raise
        source = {"source": f"models:/{model_id}", "model_id": model_id}
        if self.store.has_second_server:  # which cannot look up a logged model, and is told where its files are
            location = self.client.get_logged_model(model_id).artifact_location
            if not NOT_SHARED.match(location):
                source = {"source": location}

        def create() -> int:
            """MLflow goes on asking after it has made the version, so a 429 does not prove that there is none."""
            if made := self._version_of_run(run_id):
                return made
            with self.store.as_global():
                version = self.client.create_model_version(
                    self.name, run_id=run_id, tags=tags, description=description, **source
                )
            return int(version.version)

        return self.store.despite_throttling(create)

    @patient
    def version(self, number: int) -> Any | None:
        return unless_missing(lambda: self.client.get_model_version(self.name, str(number)))

    @prompt
    def selected(self, selector: str) -> Any | None:
        """The version that `@ALIAS`, `/VERSION`, `/latest` or `/STAGE` stands for now."""
        word = selector[1:]
        if selector.startswith("@"):
            return unless_missing(lambda: self.client.get_model_version_by_alias(self.name, word))
        if word.isdigit():
            return unless_missing(lambda: self.client.get_model_version(self.name, word))
        record = self._record()
        newest = (record.latest_versions or []) if record else []
        staged = [each for each in newest if word.lower() in ("latest", each.current_stage.lower())]
        return max(staged, key=lambda each: int(each.version), default=None)

    def required(self, selector: str) -> Any:
        """As `selected`, but raises ConfigError where there is no such version."""
        found = self.selected(selector)
        if found is None:
            raise ConfigError(f"there is no model models:/{self.name}{selector} in {self.store.registry_uri}")
        return found

    @patient
    def version_of_run(self, run_id: str) -> int | None:
        return self._version_of_run(run_id)

    def _version_of_run(self, run_id: str) -> int | None:
        versions = self.client.search_model_versions(f"run_id = '{run_id}'")
        return min((int(each.version) for each in versions if each.name == self.name), default=None)

    @patient
    def history_of(self, number: int) -> tuple[dict[str, str], dict[str, str], dict[str, float]]:
        """A version's tags, and its run's parameters and metrics. What is gone is empty."""
        version = self.version(number)
        run = unless_missing(lambda: self.client.get_run(version.run_id)) if version and version.run_id else None
        return version.tags if version else {}, run.data.params if run else {}, run.data.metrics if run else {}

    @patient
    def alias(self, alias: str) -> int | None:
        return _holder(self._record(), alias)

    def _record_decision(self, version: int, decision: str, reason: str) -> None:
        for key, value in (("promotion", decision), ("promotion_reason", reason)):
            self.client.set_model_version_tag(self.name, str(version), key, value[:5000])

    @patient
    def carry_out(
        self,
        version: int,
        wins: bool,
        reason: str,
        champion: int | None,
        in_words: Callable[[Obstacle, int | None], str],
    ) -> tuple[bool, str]:
        """A decision that was made against this champion. Returns whether the version is now the champion, and why."""
        entry, record = self.version(version), self._record()
        current = _holder(record, CHAMPION)
        if entry is None or entry.tags.get("promotion") == "rolled back":
            return False, in_words(Obstacle.WITHDRAWN, current)
        if current != version and version in _history(record):
            return False, in_words(Obstacle.REPLACED, current)
        if current == version or (wins and current == champion):
            self._succeed(record, version, reason)
            return True, reason
        reason = in_words(Obstacle.OTHER_CHAMPION, current) if wins else reason
        self._record_decision(version, "not promoted", reason)
        self.client.set_registered_model_alias(self.name, CHALLENGER, str(version))
        return False, reason

    @prompt
    def promote(self, version: int, reason: str) -> int | None:
        """Returns the champion before."""
        if self.version(version) is None:
            raise ConfigError(
                f"the registered model {self.name!r} has no version {version} in {self.store.registry_uri}"
            )
        record = self._record()
        self._succeed(record, version, reason)
        return _holder(record, CHAMPION)

    @prompt
    def roll_back(self, in_words: Callable[[int, int | None], tuple[str, str]]) -> tuple[int, int | None]:
        """Go back to the last earlier champion that still exists. Returns it, and the champion before."""
        record = self._record()
        if record is None:
            raise ConfigError(f"there is no registered model {self.name!r} in {self.store.registry_uri}")
        current, history = _holder(record, CHAMPION), _history(record)
        while history:
            if (version := history.pop()) != current and self.version(version):
                why_promoted, why_replaced = in_words(version, current)
                self._crown(record, version, why_promoted)
                self._set_history(history)
                if current is not None:
                    self._record_decision(current, "rolled back", why_replaced)
                return version, current
        raise ConfigError(f"{self.name!r} has no earlier champion to roll back to")

    def _succeed(self, record: Any, version: int, reason: str) -> None:
        """Make a version the champion, and note the one before for `roll_back`."""
        previous, history = _holder(record, CHAMPION), _history(record)
        if previous is not None and previous != version and history[-1:] != [previous]:
            self._set_history([*history, previous])
        self._crown(record, version, reason)

    def _crown(self, record: Any, version: int, reason: str) -> None:
        self._record_decision(version, "promoted", reason)
        self.client.set_registered_model_alias(self.name, CHAMPION, str(version))
        if _holder(record, CHALLENGER) == version:
            self.client.delete_registered_model_alias(self.name, CHALLENGER)

    def _record(self) -> Any | None:
        return unless_missing(lambda: self.client.get_registered_model(self.name))

    def _set_history(self, versions: list[int]) -> None:
        self.client.set_registered_model_tag(self.name, HISTORY_TAG, " ".join(map(str, versions[-MOST_HISTORY:])))


def _holder(record: Any, alias: str) -> int | None:
    return int(record.aliases[alias]) if record and alias in record.aliases else None


def _history(record: Any) -> list[int]:
    return [int(each) for each in record.tags.get(HISTORY_TAG, "").split()] if record else []
