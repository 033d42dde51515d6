"""A text file as a stream of UTF-8, however it was compressed and encoded."""

import bz2
import gzip
import io
import logging
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import chardet
from pyarrow import fs

from pipeline.convert.formats import binary_problem, text_problem
from pipeline.data.storage import Place
from pipeline.errors import ConfigError, DataError, brief

_OPENERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_MARKED = ["utf-8-sig", "utf-16", "utf-32"]
_UNICODE = [*_MARKED, "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
_WESTERN = ["cp1252", "iso8859-1"]
_OTHERS = [
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "cp866", "koi8-r", "koi8-u"),
    *("iso8859-2", "iso8859-5", "iso8859-6", "iso8859-7", "cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949"),
]
_LONG_ASCII = re.compile(rb"(?<![\0-\x7f])([\0-\x7f]{100})[\0-\x7f]+([\0-\x7f]{100})")
_SAMPLE_BYTES = 1 << 16
BLOCK_BYTES = 4 << 20
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    place: Place
    encoding: str = "utf-8"

    @contextmanager
    def raw(self) -> Iterator[Any]:
        with self.place.explained("read"), self.place.filesystem.open_input_file(self.place.path) as file:
            head = file.read(8)
            file.seek(0)
            opener = next((each for magic, each in _OPENERS.items() if re.match(magic, head)), None)
            try:
                yield opener(file) if opener else file
            except (EOFError, zlib.error, lzma.LZMAError) as error:
                raise DataError(f"{self.place} is a damaged or incomplete archive: {brief(error)}") from None

    @contextmanager
    def lines(self) -> Iterator[Any]:
        """A text stream, with every kind of line ending as a newline."""
        with self.raw() as raw:
            try:
                yield io.TextIOWrapper(raw, self.encoding)
            except UnicodeError as error:
                raise DataError(
                    f"{self.place} is not {self.encoding} text ({brief(error)}): give its --encoding"
                ) from None


def open_source(place: Place, encoding: str | None) -> Source:
    if (info := place.info()).type != fs.FileType.File:
        raise DataError(f"{place} {'does not exist' if info.type == fs.FileType.NotFound else 'is not a file'}")
    source = Source(place)
    with source.raw() as raw:
        head = raw.read(4096)
    if problem := binary_problem(head):
        raise DataError(f"{place} {problem}")
    try:
        if encoding:
            "".encode(encoding)
    except LookupError:
        raise ConfigError(f"--encoding {encoding} is not a known encoding") from None
    found = _detect(head if encoding or b"\0" in head else _foreign_lines(source))
    if found in _MARKED or not encoding:
        encoding = found or "utf-8"
        if b"\0" in head and not encoding.startswith(("utf-16", "utf-32", "utf-8-sig")):
            raise DataError(f"{place} has NUL bytes, so it is not a text file, or is damaged")
        if encoding not in _UNICODE:
            log.warning(
                "%s is not UTF-8, and is read as %s; if its letters come out wrong, give --encoding", place, found
            )
    source = replace(source, encoding=encoding)
    with source.lines() as text:
        if problem := text_problem(text.read(_SAMPLE_BYTES)):
            raise DataError(f"{place} {problem}")
    return source


def _foreign_lines(source: Source) -> bytes:
    """The first letters that are not ASCII with some text around them, wherever they are: the only one may be last."""
    sample = b""
    with source.raw() as raw:
        while len(sample) < _SAMPLE_BYTES and (block := raw.read(BLOCK_BYTES)):
            if not block.isascii():
                lines = (line for line in block.splitlines(keepends=True) if not line.isascii())
                sample += b"".join(_LONG_ASCII.sub(rb"\1\2", line) for line in lines)
    return sample


def _detect(sample: bytes) -> str | None:
    # A few lone accents fit any code page, and chardet then reads `£5` as Thai. Other scripts come in runs.
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample[:_SAMPLE_BYTES])]
    candidates = _UNICODE + _WESTERN + (_OTHERS if sum(runs) > 1.5 * len(runs) else [])
    return chardet.detect(sample, include_encodings=candidates, compat_names=False, prefer_superset=True)["encoding"]
