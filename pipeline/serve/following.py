"""The version that a registry's URI stands for, and following it as it moves."""

import logging
import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pipeline.errors import ConfigError, DataError, brief
from pipeline.serve.app import App
from pipeline.serve.compatibility import breaking_changes
from pipeline.serve.served import Served
from pipeline.serve.workers import Workers
from pipeline.track.models import read_model
from pipeline.track.registry import Registry, downloaded
from pipeline.track.store import Store

DAMAGED_SECONDS = 60  # before a damaged version is downloaded again
MOST_NAMED = 20
log = logging.getLogger(__name__)


class Registered(NamedTuple):
    version: str
    source: str  # because a model that is deleted and made anew counts from 1 again


class Follower:
    """Keeps a server on the version that a URI stands for, as long as that version can answer the server's callers.

    `selector` is what follows the name in the URI: `@ALIAS`, `/VERSION`, `/latest` or `/STAGE`.
    """

    def __init__(self, store: Store, name: str, selector: str) -> None:
        self._store, self._registry, self._name, self._selector = store, Registry(store, name), name, selector
        self._current = self._look()
        self.served = self._load(self._current.version)
        self._held_back: Registered | None = None
        self._next_try = 0.0  # of the version that is held back

    @contextmanager
    def following(self, seconds: float, server: App | Workers) -> Iterator[None]:
        """Looks at the registry every so many seconds, in a thread, while the block runs."""
        stop = threading.Event()

        def follow() -> None:
            last_complaint = ""
            while not stop.wait(min(seconds, threading.TIMEOUT_MAX)):
                complaint = ""
                try:
                    self._catch_up(server)
                except Exception as error:  # whatever it is, the version in service is still good
                    complaint = re.sub(r"0x\w+", "", brief(error))  # an address would make each one look new
                    if complaint != last_complaint:
                        log.warning("still serving version %s: %s", self.served.version, brief(error))
                last_complaint = complaint

        threading.Thread(target=follow, name="reload", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _catch_up(self, server: App | Workers) -> None:
        found = self._look()
        if found == self._held_back and time.monotonic() < self._next_try:
            return
        if found != self._current:
            try:
                served = self._load(found.version)
            except (DataError, ConfigError):
                self._hold_back(server, found, DAMAGED_SECONDS)
                raise
            if changes := breaking_changes(self.served.model.preprocessor, served.model.preprocessor):
                self._hold_back(server, found, math.inf)
                log.warning(
                    "still serving version %s, because version %s would break its callers: %s. "
                    "Once they send what it needs, restart the server",
                    self.served.version,
                    found.version,
                    "; ".join(changes[:MOST_NAMED]),
                )
                return
            server.switch(served)
            self._current, self.served = found, served
            log.info("now serving version %s of %s", served.version, self._name)
        if self._held_back:
            self._held_back = None
            server.hold_back(None)

    def _hold_back(self, server: App | Workers, found: Registered, seconds: float) -> None:
        self._held_back, self._next_try = found, time.monotonic() + seconds
        server.hold_back(found.version)

    def _load(self, version: str) -> Served:
        """Downloads and tries a version: by its number, because the alias may move again meanwhile."""
        uri = f"models:/{self._name}/{version}"
        with downloaded(self._store, uri) as folder:
            return Served(read_model(folder, uri), version).tried()

    def _look(self) -> Registered:
        """The version that the URI stands for now."""
        found = self._registry.required(self._selector)
        return Registered(str(int(found.version)), str(found.source))
