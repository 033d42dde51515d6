"""Refusing to list the files of Delta, Iceberg and Hudi tables, which also hold rows that were deleted or replaced."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pyarrow import fs

from pipeline.data.storage import Place
from pipeline.errors import DataError

_LOG_FOLDERS = ("_delta_log", ".hoodie", "metadata")
# What a table of each format has in its folder.
_MARKS = {
    "a Delta table": re.compile(r"/_delta_log(/|$)"),
    "a Hudi table": re.compile(r"/\.hoodie(/|$)"),
    "an Iceberg table": re.compile(r"/metadata/[^/]+\.metadata\.json(\.gz)?$"),
}
_ADVICE = {"a Delta table": "name exactly that folder, and choose rows with data.filters"}


def refuse_table_around(place: Place) -> None:
    """Raise DataError if this file or folder is a table, or lies within one, by its own path or through a link."""
    folders = set()
    for path in (place.path, place.resolved().path):
        parts = path.split("/")
        folders |= {"/".join(parts[:end]) for end in range(1, len(parts) + 1)}
    for folder in sorted(folders):
        for name in _LOG_FOLDERS:
            with suppress(OSError):  # the folders above the data need not be readable
                info = place.filesystem.get_file_info(f"{folder}/{name}")
                if info.type == fs.FileType.Directory:
                    refuse_tables_among(place, [info])


def refuse_tables_among(root: Place, entries: Iterable[Any]) -> None:
    """Raise DataError if any of these entries of a listing belongs to a table's log."""
    for entry in entries:
        _refuse_if_marked(root, entry.path)
        if entry.base_name == "metadata" and entry.type == fs.FileType.Directory:  # a common name: look inside
            with suppress(OSError):
                for inner in root.filesystem.get_file_info(fs.FileSelector(entry.path)):
                    _refuse_if_marked(root, inner.path)


def _refuse_if_marked(root: Place, path: str) -> None:
    for kind, mark in _MARKS.items():
        if found := mark.search(path):
            table = root.at(path[: found.start()])
            advice = _ADVICE.get(kind, "export it as Parquet to another folder")
            raise DataError(f"{table} is {kind}, whose files also hold deleted rows: {advice}")
