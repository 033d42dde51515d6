"""A table as Parquet, or as text where the file's name says so."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv, types

from pipeline.data.storage import Place
from pipeline.data.types import is_bytes, is_text
from pipeline.errors import ConfigError

_TEXT_NAME = re.compile(r"\.(csv|tsv)(\.gz)?$", re.IGNORECASE)
# A spreadsheet would run a cell that begins so. A plain number may keep its sign.
_FORMULA, _NUMBER = r"^\s*[=+\-@]|^[\t\r\n]", r"^[+\-]?[0-9]+(\.[0-9]+)?$"
_OTHER_FORMAT = re.compile(r"\.(csv|tsv|txt|xlsx?|ods|json|jsonl|feather|arrow)(\.gz)?$", re.IGNORECASE)


def refuse_if_misnamed(target: Place) -> None:
    """Raise ConfigError if a file that will be Parquet is named as another format."""
    if other := _OTHER_FORMAT.search(target.path):
        raise ConfigError(f"cannot write {target} as {other[1]}: end its name with .parquet")


def columns_written(target: Place, schema: Any, facts: Mapping[str, str]) -> list[str]:
    return list(
        _with_facts(schema.empty_table(), facts).column_names if _TEXT_NAME.search(target.path) else schema.names
    )


@contextmanager
def table_writer(target: Place, schema: Any, facts: Mapping[str, str]) -> Iterator[Callable[[Any], None]]:
    """Gives the function that appends a table. `facts` go into Parquet's metadata; text has only columns for them."""
    text = _TEXT_NAME.search(target.path)
    if not text:
        refuse_if_misnamed(target)
    with target.written_whole() as stream:
        if not text:
            with pq.ParquetWriter(stream, schema.with_metadata(dict(facts))) as writer:
                yield writer.write_table
            return
        options = csv.WriteOptions(delimiter="\t" if text[1].lower() == "tsv" else ",")
        with (
            pa.CompressedOutputStream(stream, "gzip") if text[2] else nullcontext(stream) as sink,
            csv.CSVWriter(sink, _as_cells(schema.empty_table(), facts).schema, write_options=options) as writer,
        ):
            yield lambda table: writer.write_table(_as_cells(table, facts))


def _with_facts(table: Any, facts: Mapping[str, str]) -> Any:
    """A column of the input gives way, as it does to an output."""
    table = table.rename_columns([f"input_{name}" if name in facts else name for name in table.column_names])
    for name, value in facts.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def _as_cells(table: Any, facts: Mapping[str, str]) -> Any:
    table = _with_facts(table, facts)
    return pa.table(list(map(_cells, table.columns)), _inert(pa.array(table.column_names)).to_pylist())


def _cells(column: Any) -> Any:
    kind = column.type
    if types.is_timestamp(kind) and kind.tz:  # in UTC: for any zone, Arrow would need the system's own database
        return pc.binary_join_element_wise(column.cast(pa.timestamp(kind.unit)).cast(pa.string()), "Z", "")
    if types.is_nested(kind):
        return pa.array([json.dumps(value, ensure_ascii=False) for value in column.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType) or is_bytes(kind) or types.is_fixed_size_binary(kind):
        column = pa.array(map(_spelled, column.to_pylist()), pa.string())
    return _inert(column.cast(pa.string())) if is_text(column.type) else column


def _spelled(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)


def _inert(text: Any) -> Any:
    runs = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
