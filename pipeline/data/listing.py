"""Which files a path, folder or glob means, in natural order, with the values in their folders' names."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from pyarrow import fs

from pipeline.data.delta import LiveFile, is_delta_table, live_files
from pipeline.data.storage import Place, locate
from pipeline.data.strays import is_note, is_text_table, not_parquet, require_converted
from pipeline.data.table_formats import refuse_table_around, refuse_tables_among
from pipeline.errors import DataError

_NULL_KEYS = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # as Hive and Spark write a null, and as DuckDB does


class FileEntry(NamedTuple):
    place: Place
    size: int
    modified: int | None
    hive: dict[str, str | None]  # from folders named key=value, or from a Delta table's log
    live: LiveFile | None = None  # what that log says of it
    footer: bytes | None = None  # if it is known without opening the file


def list_files(location: str) -> list[FileEntry]:
    place = locate(location)
    pattern: list[str] = []
    if (info := place.info()).type == fs.FileType.File:
        refuse_table_around(place)
        return [FileEntry(place, info.size, info.mtime_ns, {})]
    if info.type == fs.FileType.NotFound:
        place, pattern = _root_and_pattern(place)
        if not pattern or place.info().type != fs.FileType.Directory:
            raise DataError(f"{location} does not exist")
    elif is_delta_table(place):
        return _delta_files(place)

    with place.explained("list"):
        found = _walk(place, pattern)
    files = [each for each in found if not is_note(each.place.path) and not is_text_table(each.place.path)]
    if not files:
        text = [each.place for each in found if is_text_table(each.place.path)]
        raise not_parquet(text[0]) if text else DataError(f"{location} has no Parquet files")
    paths = {each.place.path for each in files}
    for each in found:
        if each.place.path not in paths and each.size:
            require_converted(each.place, paths)
    return sorted(files, key=lambda each: _natural(each.place.path))


def _delta_files(root: Place) -> list[FileEntry]:
    """By partition, and within one in the order of writing. A file that is gone is reported if it is needed."""
    files = sorted(
        live_files(root),
        key=lambda each: ([_natural(text or "") for text in each.keys.values()], each.written, each.place.path),
    )
    with root.explained("list"):
        found = {info.path: info for info in root.filesystem.get_file_info(fs.FileSelector(root.path, recursive=True))}
    infos = (found.get(each.place.path) or each.place.info() for each in files)
    return [
        FileEntry(each.place, each.size, info.mtime_ns, each.keys, each)
        for each, info in zip(files, infos, strict=True)
    ]


def would_list(location: str, file: Place) -> bool:
    """Whether this file, once it is written, is among those of the location, by any path."""
    root, pattern = locate(location), list[str]()
    if root.info().type == fs.FileType.NotFound:
        root, pattern = _root_and_pattern(root)
    folder, _, name = file.path.rpartition("/")
    for path in (file, file.resolved(), file.at(folder or "/").resolved() / name):
        for start in (root, root.resolved()):
            if str(path).startswith(f"{start}".rstrip("/") + "/"):
                names = path.path[len(start.path) :].strip("/").split("/")
                if not _is_hidden(names) and _matches(names, pattern) and not is_note(path.path):
                    return True
    return False


def _root_and_pattern(place: Place) -> tuple[Place, list[str]]:
    parts = place.path.split("/")
    magic = next((at for at, part in enumerate(parts) if re.search(r"[*?\[]", part)), len(parts))
    return place.at("/".join(parts[:magic]) or "/"), parts[magic:]


def _is_hidden(names: Sequence[str]) -> bool:
    return any(name.startswith(".") or (name.startswith("_") and "=" not in name) for name in names)


def _walk(root: Place, pattern: Sequence[str]) -> list[FileEntry]:
    """Go down one level at a time while the pattern narrows the search, so that a glob lists no more than it must."""

    def entries(folder: str, recursive: bool) -> list[Any]:
        found = list(root.filesystem.get_file_info(fs.FileSelector(folder, recursive=recursive)))
        if root.scheme:
            return found
        inner = [each.path for each in found if recursive and each.type == fs.FileType.Directory]
        return found + _broken_links([folder, *inner])

    depth = pattern.index("**") if "**" in pattern else len(pattern)
    level = [root.info()]
    refuse_table_around(root)
    for part in pattern[:depth]:
        folders = (each.path for each in level if each.type == fs.FileType.Directory)
        level = [each for folder in folders for each in entries(folder, False)]
        refuse_tables_among(root, level)
        level = [each for each in level if fnmatch.fnmatchcase(each.base_name, part)]
    files = []
    for start in level:
        below = entries(start.path, True) if start.type == fs.FileType.Directory else [start]
        refuse_tables_among(root, below)
        for info in below:
            names = info.path[len(root.path) :].strip("/").split("/")
            if _is_hidden(names) or not _matches(names, pattern):
                continue
            if info.type == fs.FileType.NotFound and not is_note(info.path):
                raise DataError(f"{info.path} is a link to something that does not exist: mend it or remove it")
            if info.is_file:
                pairs = (map(unquote, name.split("=", 1)) for name in names[:-1] if "=" in name)
                hive = {key: None if value in _NULL_KEYS else value for key, value in pairs}
                files.append(FileEntry(root.at(info.path), info.size, info.mtime_ns, hive))
    return files


def _broken_links(folders: Sequence[str]) -> list[Any]:
    """Entries for the links to nothing in these local folders, which pyarrow leaves out of a listing."""
    broken = []
    for folder in folders:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink() and not os.path.exists(entry.path):
                    broken.append(fs.FileInfo(posixpath.join(folder, entry.name), fs.FileType.NotFound))
    return broken


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether the path, or a folder on it, matches."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(names[skip:], pattern[1:]) for skip in range(len(names) + 1))
    return bool(names) and fnmatch.fnmatchcase(names[0], pattern[0]) and _matches(names[1:], pattern[1:])


def _natural(path: str) -> tuple[list[Any], str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path))], path
