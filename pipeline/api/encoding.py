"""A frame's rows as the bytes of Parquet files, which a job then reads as it does any others."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.data.chunks import WINDOW
from pipeline.errors import DataError, brief

PIECE_BYTES = 64 << 20
_CANNOT_CONVERT = (pa.ArrowException, OverflowError, TypeError, ValueError)


def as_table(frame: Any, name: str) -> Any:
    """An Arrow table with the types and the notes that the frame's own Parquet writer would store."""
    if isinstance(frame, pd.DataFrame):
        require_distinct(frame.columns, name)
    try:
        if isinstance(frame, pd.DataFrame):
            table = pa.Table.from_pandas(frame)
        else:
            table = pa.table(frame.to_arrow() if hasattr(frame, "to_arrow") else frame)
    except _CANNOT_CONVERT as error:
        raise _unfit(name, error) from None
    require_distinct(table.column_names, name)
    return table


def require_distinct(columns: Iterable[Any], name: str) -> None:
    for column, count in Counter(map(str, columns)).items():
        if count > 1:
            raise DataError(f"{name} has more than one column named {column!r}")


def encode_in_pieces(frame: Any, name: str) -> Iterator[bytes]:
    """At least one file, each of a size that a task can take."""
    table = as_table(frame, name)
    rows, size = WINDOW, table.nbytes
    while rows < len(table) and 2 * rows * size <= PIECE_BYTES * len(table):
        rows *= 2
    for start in range(0, max(len(table), 1), rows):
        yield _encode(table.slice(start, rows), name)


def encode_whole(frame: Any, name: str) -> bytes:
    return _encode(as_table(frame, name), name)


def _encode(table: Any, name: str) -> bytes:
    """The bytes name the job, so they must not depend on how the table lies in memory."""
    sink = pa.BufferOutputStream()
    try:
        pq.write_table(table.combine_chunks(), sink)
    except _CANNOT_CONVERT as error:
        raise _unfit(name, error) from None
    return bytes(sink.getvalue())


def _unfit(name: str, error: Exception) -> DataError:
    return DataError(f"{name} has a column that Parquet cannot hold: drop or convert it ({brief(error)})")
