"""The version that a registry's URI stands for, and following it as it moves."""

import logging
import math
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import ConfigError, DataError, brief
from pipeline.serve.app import App
from pipeline.serve.compatibility import breaking_changes, changed_readings, new_columns
from pipeline.serve.fallback import NEWEST, Usage, WithFallbacks, still_needed
from pipeline.serve.served import Served
from pipeline.serve.workers import Workers
from pipeline.track.models import read_model
from pipeline.track.registry import Registry, downloaded
from pipeline.track.store import Store
from svm_core.stored.inputs import Input

DAMAGED_SECONDS = 60  # before a damaged version is downloaded again
LAGGING_SECONDS = 300  # that a fallback's answer shows in the metrics: several of Prometheus's scrapes
MOST_NAMED = 20
log = logging.getLogger(__name__)


class Registered(NamedTuple):
    version: str
    source: str  # because a model that is deleted and made anew counts from 1 again


class Follower:
    """Keeps a server on the version that a URI stands for, for every caller whom that version can answer.

    `selector` is what follows the name in the URI: `@ALIAS`, `/VERSION`, `/latest` or `/STAGE`.
    """

    def __init__(self, store: Store, name: str, selector: str) -> None:
        self._store, self._registry, self._name, self._selector = store, Registry(store, name), name, selector
        self._current = self._look()
        self.served = self._load(self._current.version)
        self._held_back: Registered | None = None
        self._next_try = 0.0  # of the version that is held back
        self._older: tuple[Served, ...] = ()  # for the requests that lack a column of `served`
        self._doubted: Served | None = None  # taken to be in use, until some caller sends the columns that are new
        self._lagging = False  # an older version is in use
        self._reported: str | None = None  # to the metrics, as held back
        self._known: dict[str, Input] = {}  # the columns that the jobs of the versions served so far were given
        self._remember_columns()

    @contextmanager
    def following(self, seconds: float, server: App | Workers) -> Iterator[None]:
        """Looks at the registry every so many seconds, in a thread, while the block runs."""
        stop = threading.Event()

        def follow(usage: Usage) -> None:
            last_complaint = ""
            while not stop.wait(min(seconds, threading.TIMEOUT_MAX)):
                complaint = ""
                try:
                    self._catch_up(server, usage)
                except Exception as error:  # whatever it is, the version in service is still good
                    complaint = re.sub(r"0x\w+", "", brief(error))  # an address would make each one look new
                    if complaint != last_complaint:
                        log.warning("still serving version %s: %s", self.served.version, brief(error))
                last_complaint = complaint
                self._report(server, usage)

        with tempfile.TemporaryDirectory(prefix="svm-usage-", ignore_cleanup_errors=True) as folder:
            threading.Thread(target=follow, args=[Usage(Path(folder))], name="reload", daemon=True).start()
            try:
                yield
            finally:
                stop.set()

    def _catch_up(self, server: App | Workers, usage: Usage) -> None:
        found = self._look()
        if found == self._current:
            self._held_back = None
        elif found != self._held_back or time.monotonic() >= self._next_try:
            try:
                served = self._load(found.version)
            except (DataError, ConfigError):
                self._hold_back(found, DAMAGED_SECONDS)
                raise
            old, new = self.served.model.preprocessor, served.model.preprocessor
            if changes := changed_readings(old, new, self._known.values()):
                self._hold_back(found, math.inf)
                self._warn(self.served, served, changes, "Once they send what it needs, restart the server")
            else:
                self._switch(server, served, usage)
                self._current, self._held_back = found, None

    def _switch(self, server: App | Workers, served: Served, usage: Usage) -> None:
        older = still_needed([self.served, *self._older], served, usage)
        usage.forget(NEWEST)
        server.switch(WithFallbacks(served.model, served.version, older, usage) if older else served)
        unknown = new_columns(self.served.model.preprocessor, served.model.preprocessor, self._known.values())
        self._doubted = self.served if unknown else None
        self.served, self._older, self._lagging = served, older, False
        self._remember_columns()
        log.info("now serving version %s of %s", served.version, self._name)

    def _remember_columns(self) -> None:
        """What a version has read counts for more than what a later job was given and dropped."""
        preprocessor = self.served.model.preprocessor
        dropped, read = ({spec.name: spec for spec in each} for each in (preprocessor.dropped, preprocessor.inputs))
        self._known = dropped | self._known | read

    def _report(self, server: App | Workers, usage: Usage) -> None:
        """Tells the metrics and the log whether some callers do not get the version that the URI stands for."""
        if usage.idle_seconds(NEWEST) < math.inf:
            self._doubted = None
        used = (each for each in self._older if usage.idle_seconds(each.version) < LAGGING_SECONDS)
        behind = next(used, self._doubted)
        if behind and not self._lagging:
            changes = breaking_changes(behind.model.preprocessor, self.served.model.preprocessor)
            self._warn(behind, self.served, changes, "Each request that has what it needs gets the new version")
        self._lagging = behind is not None
        version = self._held_back.version if self._held_back else self.served.version if behind else None
        if version != self._reported:
            server.hold_back(version)
            self._reported = version

    def _warn(self, old: Served, new: Served, changes: list[str], advice: str) -> None:
        log.warning(
            "still serving version %s, because version %s would break its callers: %s. %s",
            old.version,
            new.version,
            "; ".join(changes[:MOST_NAMED]),
            advice,
        )

    def _hold_back(self, found: Registered, seconds: float) -> None:
        self._held_back, self._next_try = found, time.monotonic() + seconds

    def _load(self, version: str) -> Served:
        """Downloads and tries a version: by its number, because the alias may move again meanwhile."""
        uri = f"models:/{self._name}/{version}"
        with downloaded(self._store, uri) as folder:
            return Served(read_model(folder, uri), version).tried()

    def _look(self) -> Registered:
        """The version that the URI stands for now."""
        found = self._registry.required(self._selector)
        return Registered(str(int(found.version)), str(found.source))
