"""A Delta table at its current version. `deltalake` replays the log, and the live files are read like any others."""

import json
import posixpath
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from pipeline.data.storage import Place
from pipeline.errors import DataError, brief
from svm_core.threads import run_each

LOG = "_delta_log"
# Reader features under which a live file still holds its rows as they are. Column mapping is checked by its mode.
_HARMLESS = {
    "columnMapping",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_NEWEST_PROTOCOL = 3


@dataclass(frozen=True, eq=False)
class Snapshot:
    version: int
    schema: Any
    least: dict[str, Any]  # for each column that the log has statistics of, an array with a value for each live file
    greatest: dict[str, Any]


class LiveFile(NamedTuple):
    snapshot: Snapshot
    number: int  # its place in the snapshot's arrays
    place: Place
    size: int
    written: int
    keys: dict[str, str | None]  # its partition values


def is_delta_table(place: Place) -> bool:
    return bool((place / LOG).info().type == fs.FileType.Directory)


def live_files(root: Place) -> list[LiveFile]:
    """The files of the current version. Raises DataError if they cannot be read as plain Parquet."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise DataError(
            f"{root} is a Delta table, and reading one needs the extra `delta`: run pip install deltalake"
        ) from None
    with tempfile.TemporaryDirectory() as folder:
        _copy_log(root / LOG, Path(folder, LOG))
        try:
            table = DeltaTable(folder)
            _require_supported(root, table)
            added, schema = pa.table(table.get_add_actions()), pa.schema(table.schema().to_arrow())
            keys = {name: values.cast(pa.string()).to_pylist() for name, values in _fields(added, "partition").items()}
        except (DeltaError, OSError, pa.ArrowException) as error:
            reason = brief(error).replace(folder, root.path)
            raise DataError(f"{root} is a Delta table whose log cannot be read: {reason}") from None
    if not len(added):
        raise DataError(f"{root} has no rows at its current version, {table.version()}")
    least, greatest = _fields(added, "min"), _fields(added, "max")
    for field in schema:  # a float's 0.1 is not a double's, so the statistics of an older file may be a little off
        if pa.types.is_floating(field.type) and b"delta.typeChanges" in (field.metadata or {}):
            least.pop(field.name, None)
    snapshot = Snapshot(table.version(), schema, least, greatest)
    rows = zip(*(added[name].to_pylist() for name in ("path", "size_bytes", "modification_time")), strict=True)
    return [
        LiveFile(snapshot, at, _place_of(root, path), size, written, {name: keys[name][at] for name in keys})
        for at, (path, size, written) in enumerate(rows)
    ]


def _copy_log(log: Place, folder: Path) -> None:
    """Copy the log from its last checkpoint on. So `deltalake` needs no credentials or time limits of its own."""

    def copy(path: str) -> None:
        target = folder / posixpath.relpath(path, log.path)
        target.parent.mkdir(exist_ok=True, parents=True)
        fs.copy_files(path, str(target), log.filesystem, fs.LocalFileSystem(), use_threads=False)

    folder.mkdir()
    with log.explained("read"):
        first = _last_checkpoint(log)
        paths = []
        for info in log.filesystem.get_file_info(fs.FileSelector(log.path, recursive=True)):
            name = posixpath.relpath(info.path, log.path)
            is_needed = re.match(r"[0-9]{20}\..*(json|parquet)$", name) and int(name[:20]) >= first
            if info.is_file and (is_needed or name.startswith("_sidecars/")):
                paths.append(info.path)
        run_each(copy, paths, threads=8 if log.scheme else 1)


def _last_checkpoint(log: Place) -> int:
    """Its version. The file that names it is only a hint: without it, the whole log is read."""
    try:
        with log.filesystem.open_input_stream((log / "_last_checkpoint").path) as stream:
            return int(json.loads(stream.read())["version"])
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return 0


def _require_supported(root: Place, table: Any) -> None:
    protocol = table.protocol()
    features = set(protocol.reader_features or ()) - _HARMLESS
    if table.metadata().configuration.get("delta.columnMapping.mode", "none").lower() != "none":
        features.add("columnMapping")
    named = [re.sub("([A-Z])", r" \1", name).lower() + f" ({name})" for name in sorted(features)]
    if protocol.min_reader_version > _NEWEST_PROTOCOL:
        named.append(f"reader version {protocol.min_reader_version}")
    if named:
        raise DataError(
            f"{root} is a Delta table that uses {' and '.join(named)}, which cannot be read here: "
            "drop that feature from the table, or export it as Parquet to another folder"
        )


def _fields(added: Any, name: str) -> dict[str, Any]:
    """The fields of a struct column, which is missing if it would have none."""
    if name not in added.column_names:
        return {}
    column = added[name].combine_chunks()
    return dict(zip(column.type.names, column.flatten(), strict=True))


def _place_of(root: Place, uri: str) -> Place:
    """The log names a file by a URI, which is relative unless the table is a shallow clone."""
    parts = urlsplit(uri)
    if not parts.scheme:
        return root / unquote(uri)
    if {"file": "", "s3a": "s3"}.get(parts.scheme, parts.scheme) != root.scheme:
        raise DataError(f"{root} is a Delta table with a file in another store, {uri}: export it as Parquet")
    return root.at(unquote(parts.netloc + parts.path))
