"""Opens a file as a stream of text, however it was compressed and encoded."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import chardet
from pyarrow import fs

from pipeline.convert.formats import binary_problem, text_problem
from pipeline.data.storage import Place
from pipeline.errors import ConfigError, DataError, brief

_OPENERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_MARKED = ["utf-8-sig", "utf-16", "utf-32"]
# No code pages: in a table the accents are too few to tell them apart, and a wrong guess changes letters.
_UNICODE = [*_MARKED, "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
_HEAD_SIZE = 1 << 16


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
            except UnicodeDecodeError as error:
                shown = error.object[max(error.start - 15, 0) : error.end + 15].decode("cp1252", "replace")
                raise DataError(
                    f"{self.place} is not {self.encoding} text. If it should read {shown!r}, give --encoding cp1252; "
                    "if not, give its own --encoding, such as cp1250, cp1251 or cp932, or save it as UTF-8"
                ) from None
            except UnicodeError as error:
                raise DataError(f"{self.place} is not {self.encoding} text ({brief(error)})") from None


def open_source(place: Place, encoding: str | None) -> Source:
    """Checks that a file is text, and finds its encoding. A byte order mark outranks `encoding`."""
    kind = place.info().type
    if kind != fs.FileType.File:
        raise DataError(f"{place} {'does not exist' if kind == fs.FileType.NotFound else 'is not a file'}")
    with Source(place).raw() as raw:
        head = raw.read(_HEAD_SIZE)
    if problem := binary_problem(head):
        raise DataError(f"{place} {problem}")
    try:
        if encoding:
            "".encode(encoding)
    except LookupError:
        raise ConfigError(f"--encoding {encoding} is not a known encoding") from None
    found = chardet.detect(head, include_encodings=_UNICODE, no_match_encoding="utf-8", compat_names=False)["encoding"]
    if found in _MARKED or not encoding:
        encoding = found
    source = Source(place, encoding or "utf-8")
    with source.lines() as text:
        if problem := text_problem(text.read(_HEAD_SIZE)):
            raise DataError(f"{place} {problem}")
    return source
