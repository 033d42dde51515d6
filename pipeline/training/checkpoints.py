"""A job's resumable state, as one file that is replaced atomically."""

import hashlib
import io
import json
import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from pyarrow import fs

from pipeline.data.storage import Place, locate
from pipeline.errors import JobError, brief
from pipeline.home import home
from svm_core.monitor import State

MAGIC = b"SVMCKPT\n"
# Every offer is written at once unless that would take over this share of the time; none waits longer than this.
MOST_SHARE, MOST_WAIT_SECONDS = 0.02, 15.0
ORPHAN_SECONDS = 30 * 86_400
_NAME = re.compile(r"([0-9a-f]{12}-)?[0-9a-f]{24}\.checkpoint")  # the folder may hold the user's files too
log = logging.getLogger(__name__)


def checkpoint_folder(location: str | None) -> Place:
    return locate(location or home("checkpoints"))


def _packed(arrays: State) -> tuple[list[str], bytes]:
    stream = io.BytesIO()
    for array in arrays.values():
        np.lib.format.write_array(stream, np.asarray(array), allow_pickle=False)
    return list(arrays), stream.getvalue()


class Checkpoints:
    """The file is MAGIC, a SHA-256 of the rest, a line of JSON, then each state's arrays in NumPy's format."""

    def __init__(self, folder: Place, job: str, schedule: str) -> None:
        self.place, self.job, self._schedule = folder / f"{schedule}-{job}.checkpoint", job, schedule
        for info in self._listed():  # the same data may have been under another path
            if info.base_name.endswith(f"-{job}.checkpoint"):
                self.place = folder / info.base_name
        self._packed: dict[str, tuple[list[str], bytes]] = {}
        self._pending: dict[str, Callable[[], State]] = {}
        self._grounds: list[str] = []
        self._next_write = 0.0
        self._failing = False
        if self.place.info().type == fs.FileType.File:
            self._load()
        self._loaded = dict(self._packed)
        self.resumed = bool(self._loaded)

    def saved(self, name: str) -> State | None:
        if name not in self._loaded:
            return None
        keys, stream = self._loaded[name][0], io.BytesIO(self._loaded[name][1])
        return {key: np.lib.format.read_array(stream, allow_pickle=False) for key in keys}

    def offer(self, name: str, state: Callable[[], State]) -> None:
        self._pending[name] = state
        for held in (self._pending, self._packed):  # a finished pair needs its rounds no more
            held.pop(f"{name}.cascade", None)
            held.pop(f"{name}.sparse", None)

    def rest_on(self, name: str, facts: Any) -> None:
        """Notes what the coming states depend on beyond the job, such as a recipe that the champion has led to.

        If the saved ones rest on other facts, they are forgotten.
        """
        digest, saved = hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest(), self.saved(name)
        if saved and saved["digest"].item() != digest:
            log.info("the checkpoint was made with other %s, so the fit starts again", name)
            self._packed = {key: each for key, each in self._packed.items() if key in self._grounds}
            self._loaded, self.resumed = {}, False
        self._grounds.append(name)
        self._packed[name] = _packed({"digest": np.array(digest)})

    def tick(self) -> None:
        if time.monotonic() >= self._next_write:
            self.flush()

    def flush(self) -> None:
        """A checkpoint that cannot be written is no reason to lose the fit: it is tried again later."""
        if not self._pending and not self._failing:
            return
        began = time.monotonic()
        for name, state in self._pending.items():
            self._packed[name] = _packed(state())
        index = [(name, keys, len(data)) for name, (keys, data) in self._packed.items()]
        header = json.dumps({"job": self.job, "states": index}).encode()
        body = b"".join([header, b"\n", *(data for _, data in self._packed.values())])
        try:
            with self.place.written_whole() as file:
                file.write(MAGIC + hashlib.sha256(body).digest())
                file.write(body)
            self._failing = False
        except JobError as error:
            if not self._failing:
                log.warning("the checkpoint was not saved: %s", error)
            self._failing = True
        self._pending.clear()
        self._next_write = time.monotonic() + min((time.monotonic() - began) / MOST_SHARE, MOST_WAIT_SECONDS)

    def remove(self) -> None:
        """Also what a kill in the middle of a write left behind."""
        self._pending.clear()
        self._failing = False
        self._delete(lambda name, _: f"{self.job}.checkpoint" in name)

    def remove_orphans(self) -> None:
        """Those that no job will resume: this schedule's on earlier data, and any that nothing has written for long."""

        def is_orphan(name: str, seconds: float) -> bool:
            is_ours = name.startswith(f"{self._schedule}-")
            return self.job not in name and (is_ours or seconds > ORPHAN_SECONDS)

        self._delete(is_orphan)

    def _delete(self, chosen: Callable[[str, float], bool]) -> None:
        """The checkpoints in the folder that are chosen by their name and their age."""
        for info in self._listed():
            name, written = info.base_name.lstrip("."), info.mtime.timestamp() if info.mtime else time.time()
            if _NAME.match(name) and chosen(name, time.time() - written):
                with suppress(OSError):
                    self.place.filesystem.delete_file(info.path)

    def _listed(self) -> list[Any]:
        with suppress(OSError):
            return list(self.place.filesystem.get_file_info(fs.FileSelector(self.place.path.rpartition("/")[0])))
        return []

    def _load(self) -> None:
        with self.place.explained("read"), self.place.filesystem.open_input_stream(self.place.path) as file:
            magic, digest, body = file.read(len(MAGIC)), file.read(32), file.read()
        try:
            if magic != MAGIC or hashlib.sha256(body).digest() != digest:
                raise ValueError("it is damaged")
            stream = io.BytesIO(body)
            header = json.loads(stream.readline())
            if header["job"] != self.job:
                raise ValueError("it belongs to another job")
            self._packed = {name: (keys, stream.read(size)) for name, keys, size in header["states"]}
        except ValueError as error:
            log.warning("ignoring the checkpoint %s: %s", self.place, brief(error))
