"""A text file as a stream of UTF-8, however it was compressed and encoded."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from charset_normalizer import from_bytes
from pyarrow import fs

from pipeline.data.storage import Place
from pipeline.errors import ConfigError, DataError, brief

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_NOT_TEXT = {
    b"PAR1": "is already Parquet",
    b"PK\x03\x04": "is a spreadsheet or a zip file: save it as CSV",
    b"\xd0\xcf\x11\xe0": "is a spreadsheet: save it as CSV",
}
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
            head = b"BZh91AY" if head[:3] == b"BZh" and head[4:7] == b"1AY" else head
            opener = next((each for magic, each in _OPENERS.items() if head.startswith(magic)), None)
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
    if problem := next((text for magic, text in _NOT_TEXT.items() if head.startswith(magic)), None):
        raise DataError(f"{place} {problem}")
    marked = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
    try:
        if encoding:
            "".encode(encoding)
    except LookupError:
        raise ConfigError(f"--encoding {encoding} is not a known encoding") from None
    return replace(source, encoding=marked or encoding or _guess_encoding(source, head))


def _guess_encoding(source: Source, head: bytes) -> str:
    """The whole file is tried, since its first foreign letter may be on its last line."""
    for name, zeros in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if zeros.count(0) > 0.6 * len(zeros):
            return name
    if b"\0" in head:
        raise DataError(f"{source.place} has NUL bytes, so it is not a text file, or is damaged")
    decoder = codecs.getincrementaldecoder("utf-8")()
    with source.raw() as raw:
        try:
            while block := raw.read(BLOCK_BYTES):
                decoder.decode(block)
            return "utf-8"
        except UnicodeDecodeError:
            foreign = b"\n".join(line for line in block.splitlines() if not line.isascii())[: 1 << 16]
    # Accents among ASCII letters are most likely Windows' Western page. Runs of high bytes are another script.
    runs = sum(a > 127 and b > 127 for a, b in pairwise(foreign)) > sum(a > 127 for a in foreign) / 3
    best = from_bytes(foreign).best() if runs else None
    guess = best.encoding if best else "latin-1" if set(foreign) & {0x81, 0x8D, 0x8F, 0x90, 0x9D} else "cp1252"
    log.warning(
        "%s is not UTF-8, and is read as %s; if its letters come out wrong, give --encoding", source.place, guess
    )
    return guess
