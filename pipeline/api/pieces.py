"""Parquet files that have no path: the pieces of a frame, kept by this process or by a cluster's workers."""

import tempfile
import threading
import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa
from distributed import Future, get_worker, worker_client
from pyarrow import fs

from pipeline.cluster.remote import Remote
from pipeline.data.listing import FileEntry
from pipeline.data.storage import Place
from pipeline.errors import DataError


class Label(NamedTuple):
    """What the driver knows of a piece without holding it."""

    size: int
    checksum: int
    footer: bytes

    @classmethod
    def of(cls, content: bytes) -> "Label":
        footer_bytes = int.from_bytes(content[-8:-4], "little") + 8
        return cls(len(content), zlib.crc32(content), content[-footer_bytes:])


@dataclass(frozen=True)
class Piece(ABC):
    """It is its own file system, with as much of pyarrow's as a reader uses."""

    label: Label

    @abstractmethod
    def content(self) -> bytes: ...

    def get_file_info(self, path: str) -> Any:
        return fs.FileInfo(path, fs.FileType.File, size=self.label.size)

    def open_input_file(self, path: str) -> Any:
        content = self.content()
        if zlib.crc32(content) != self.label.checksum:
            raise DataError(f"{path} was lost with a worker, and had other rows when Dask computed it again")
        return pa.BufferReader(content)

    def entry(self, name: str) -> FileEntry:
        bare = replace(self, label=self.label._replace(footer=b""))  # it travels with every task
        return FileEntry(Place(bare, name), self.label.size, None, {}, footer=self.label.footer)


class Spool:
    """A temporary file without a name, so that the system removes it even if the process is killed."""

    def __init__(self, folder: str) -> None:
        self._file, self._lock = tempfile.TemporaryFile(dir=folder), threading.Lock()  # noqa: SIM115

    def add(self, content: bytes) -> Piece:
        with self._lock:
            start = self._file.seek(0, 2)
            self._file.write(content)
        return Spooled(Label.of(content), self, start)

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class Spooled(Piece):
    spool: Spool
    start: int

    def content(self) -> bytes:
        return self.spool.read(self.start, self.label.size)


@dataclass(frozen=True)
class OnWorker(Piece):
    """The result of a Dask task. Workers know it by its key alone, and need no file system in common."""

    key: Any
    future: Any = field(default=None, compare=False)  # these two are only on the driver
    engine: Remote | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return OnWorker, (self.label, self.key)

    def content(self) -> bytes:
        if self.engine:
            return bytes(self.engine.result(self.engine.fetch(self.future)))
        if (found := get_worker().data.get(self.key)) is not None:
            return bytes(found)  # type: ignore[call-overload]
        # It may be on another worker, or lost. Dask then computes it again, and may need this task's thread for that.
        with worker_client() as client:
            return bytes(client.submit(bytes, Future(self.key, client), pure=False).result())
