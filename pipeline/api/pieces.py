"""Parquet files that have no path: the pieces of a frame."""

import tempfile
import threading
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import fs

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
class InMemory(Piece):
    held: bytes

    def content(self) -> bytes:
        return self.held


def entries_of(pieces: Sequence[Piece], name: str) -> list[FileEntry]:
    """Lists the pieces as the files of the frame with this name."""
    if len(pieces) == 1:
        return [pieces[0].entry(name)]
    return [piece.entry(f"part {number} of {name}") for number, piece in enumerate(pieces)]
