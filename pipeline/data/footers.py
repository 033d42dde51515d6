"""What a Parquet file's footer says: its schema and its row groups."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from pipeline.data.listing import FileEntry
from pipeline.data.parquet import open_parquet, schema_of
from pipeline.data.strays import not_parquet
from svm_core.threads import run_each


@dataclass(eq=False)
class Shape:
    """One schema, shared by all the files that have it."""

    schema: Any
    names: list[str]  # decoded with the footer, so that a bad one is blamed on its file
    notes: dict[str, str]  # what pandas adds of a column: "index", "categorical" or "period"


class Footer(NamedTuple):
    shape: Shape
    row_groups: tuple[int, ...]  # their rows


def read_footers(listed: list[FileEntry]) -> list[Footer]:
    shapes: dict[Any, Shape] = {}
    return run_each(lambda each: _footer(each, shapes), listed, threads=8 if listed[0].place.scheme else 1)


def _footer(listed: FileEntry, shapes: dict[Any, Shape]) -> Footer:
    place = listed.place
    with place.explained("read the Parquet file"), _open(listed) as file:
        try:
            parquet = open_parquet(file)
        except pa.ArrowInvalid:
            if _is_text(file.read_at(min(listed.size, 512), 0)):
                raise not_parquet(place) from None
            raise
        # A column chunk's metadata is left alone: pyarrow aborts the process if that is encrypted or damaged.
        sizes = tuple(parquet.metadata.row_group(at).num_rows for at in range(parquet.num_row_groups))
        whole = schema_of(parquet)
        notes, schema = _pandas_notes(whole), whole.remove_metadata()
        key = (schema.serialize().to_pybytes(), *notes.items())
        return Footer(shapes.get(key) or shapes.setdefault(key, Shape(schema, schema.names, notes)), sizes)


def _open(listed: FileEntry) -> Any:
    if listed.footer:
        return pa.BufferReader(listed.footer)
    return listed.place.filesystem.open_input_file(listed.place.path)


def _pandas_notes(schema: Any) -> dict[str, str]:
    pandas: dict[str, Any] = {}
    with suppress(ValueError):
        pandas = schema.pandas_metadata or {}
    notes = {}
    for column in pandas.get("columns", []):
        if column.get("pandas_type") == "categorical":
            notes[column.get("field_name")] = "categorical"
        elif str(column.get("numpy_type")).startswith("period["):
            notes[column.get("field_name")] = "period"
    return notes | {name: "index" for name in pandas.get("index_columns", []) if isinstance(name, str)}


def _is_text(head: bytes) -> bool:
    packed_or_wide = head.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\xff\xfe", b"\xfe\xff"))
    return packed_or_wide or (bool(head) and not head.startswith(b"PAR") and not re.search(rb"[\x00-\x08]", head))
