"""The version that a registry's URI stands for, and following it as it moves."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError, DataError, brief
from pipeline.serve.served import Served
from pipeline.track.registry import downloaded
from pipeline.track.store import Store, unless_missing
from svm_core.stored.model import Model

DAMAGED_SECONDS = 60  # before a damaged version is downloaded again
log = logging.getLogger(__name__)


class Follower:
    """`selector` is what follows the name in the URI: `@ALIAS`, `/VERSION`, `/latest` or `/STAGE`."""

    def __init__(self, store: Store, name: str, selector: str, read: Callable[[Path, str], Model]) -> None:
        self._store, self._name, self._selector, self._read = store, name, selector, read
        self._uri = f"models:/{name}{selector}"
        self._current = self._look()
        self.served = self._load(self._current[0])
        self._damaged: tuple[tuple[str, str], float] | None = None  # and until when it is left alone

    @contextmanager
    def following(self, seconds: float, switch: Callable[[Served], None]) -> Iterator[None]:
        stop = threading.Event()

        def follow() -> None:
            complaint = ""
            while not stop.wait(min(seconds, threading.TIMEOUT_MAX)):
                try:
                    self._catch_up(switch)
                    complaint = ""
                except Exception as error:  # whatever it is, the version in service is still good
                    if complaint != (complaint := re.sub(r"0x\w+", "", brief(error))):
                        log.warning("still serving version %s: %s", self.served.version, brief(error))

        threading.Thread(target=follow, name="reload", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _catch_up(self, switch: Callable[[Served], None]) -> None:
        found = self._look()
        if found == self._current or (
            self._damaged and self._damaged[0] == found and time.monotonic() < self._damaged[1]
        ):
            return
        try:
            served = self._load(found[0])
        except DataError:
            self._damaged = found, time.monotonic() + DAMAGED_SECONDS
            raise
        old, new = ({spec.name for spec in each.model.preprocessor.inputs} for each in (self.served, served))
        if new - old:
            log.warning("version %s needs columns that the last did not: %s", served.version, sorted(new - old)[:20])
        switch(served)
        self._current, self.served = found, served
        log.info("now serving version %s of %s", served.version, self._name)

    def _load(self, version: str) -> Served:
        """By its number, because the alias may move again meanwhile."""
        with downloaded(self._store, uri := f"models:/{self._name}/{version}") as folder:
            return Served(self._read(folder, uri), version).tried()

    def _look(self) -> tuple[str, str]:
        """The number, and the source: a model that is deleted and made anew counts from 1 again."""
        if (found := self._store.once(lambda: unless_missing(self._version))) is None:
            raise ConfigError(f"there is no model {self._uri} in {self._store.registry_uri}")
        return str(int(found.version)), str(found.source)

    def _version(self) -> Any | None:
        client, word = self._store.client, self._selector[1:]
        if self._selector.startswith("@"):
            return client.get_model_version_by_alias(self._name, word)
        if word.isdigit():
            return client.get_model_version(self._name, word)
        newest = client.get_registered_model(self._name).latest_versions or []
        staged = [each for each in newest if word.lower() in ("latest", each.current_stage.lower())]
        return max(staged, key=lambda each: int(each.version), default=None)
