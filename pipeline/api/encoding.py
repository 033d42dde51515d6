"""A frame's rows as the bytes of Parquet files, which a job then reads as it does any others."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.config.schema import Data
from pipeline.data.chunks import WINDOW
from pipeline.data.dataset import HEADER, spelled_as
from pipeline.errors import DataError, brief
from svm_core.stored.dtypes import as_text, has_periods, holds_labels, plain_series
from svm_core.stored.frames import index_levels, name_of

PIECE_BYTES = 64 << 20
_CANNOT_CONVERT = (pa.ArrowException, OverflowError, TypeError, ValueError, NotImplementedError)


def as_table(frame: Any, name: str, data: Data) -> Any:
    """An Arrow table that Parquet can hold, with pandas' notes on which columns are categories or the index."""
    if isinstance(frame, pd.DataFrame):
        require_distinct(frame.columns, name)
        table = _from_pandas(frame, name, data)
    else:
        try:
            table = pa.table(frame.to_arrow() if hasattr(frame, "to_arrow") else frame)
        except _CANNOT_CONVERT as error:
            raise DataError(f"{name} cannot be made an Arrow table: {brief(error)}") from None
    require_distinct(table.column_names, name)
    if "" in table.column_names and not data.features:
        raise DataError(f"{name} has a column named '', which may be a saved index: drop it, or give it a name")
    return table


def _from_pandas(frame: Any, name: str, data: Data) -> Any:
    """The named levels of the index become columns. An index without a name is left out."""
    columns = {name_of(label): series for label, series in frame.reset_index(drop=True).items()}
    levels = index_levels(frame, list(columns))
    columns |= {column: pd.Series(level) for column, level in levels.items()}

    def among(*names: str | None) -> set[str]:
        return {spelled_as(each, columns) for each in names if each}

    keys = among(data.label, data.weight, *data.id)
    needed = keys | among(data.time_column, *data.text, *(each[0] for each in data.filters))
    needed |= (among(*data.features) if data.features else set(columns)) - among(*data.exclude)
    periods_as_numbers = (keys | among(*data.features or ())) - among(data.time_column)
    arrays, notes = {}, []
    for column, series in columns.items():
        try:
            plain = _plain(series, column in periods_as_numbers)
            arrays[column] = pa.array(plain, from_pandas=True)
        except _CANNOT_CONVERT as error:
            if column in needed:
                raise _unfit(name, column, error) from None
            arrays[column] = pa.nulls(len(frame))
            continue
        kind = "categorical" if pa.types.is_dictionary(arrays[column].type) else "object"
        notes.append({"name": column, "field_name": column, "pandas_type": kind, "numpy_type": str(plain.dtype)})
    # A header equal to the name says that the frame had this column under a label that is no string, or in its index.
    otherwise = {name_of(label) for label in frame.columns if not isinstance(label, str)} | set(levels)
    fields = [
        pa.field(key, array.type, metadata={HEADER: key} if key in otherwise else None) for key, array in arrays.items()
    ]
    about = json.dumps({"columns": notes, "index_columns": list(levels)})
    return pa.table(list(arrays.values()), pa.schema(fields, {"pandas": about}))


def _plain(series: Any, periods_as_numbers: bool) -> Any:
    if holds_labels(series):
        return as_text(series)
    series = plain_series(series)
    return series.dt.to_timestamp() if has_periods(series) and not periods_as_numbers else series


def require_distinct(columns: Iterable[Any], name: str) -> None:
    for column, count in Counter(map(name_of, columns)).items():
        if count > 1:
            raise DataError(f"{name} has more than one column named {column!r}")


def encode_in_pieces(frame: Any, name: str, data: Data) -> Iterator[bytes]:
    """At least one file, each of a size that a task can take."""
    table = as_table(frame, name, data)
    rows, size = WINDOW, table.nbytes
    while rows < len(table) and 2 * rows * size <= PIECE_BYTES * len(table):
        rows *= 2
    for start in range(0, max(len(table), 1), rows):
        yield _encode(table.slice(start, rows), name)


def encode_whole(frame: Any, name: str, data: Data) -> bytes:
    return _encode(as_table(frame, name, data), name)


def _encode(table: Any, name: str) -> bytes:
    try:
        return _parquet(table)
    except _CANNOT_CONVERT as error:
        for column in table.column_names:  # Arrow's message does not say which
            try:
                _parquet(table.select([column]))
            except _CANNOT_CONVERT:
                raise _unfit(name, column, error) from None
        raise


def _parquet(table: Any) -> bytes:
    """The bytes name the job, so they must not depend on how the table lies in memory."""
    sink = pa.BufferOutputStream()
    pq.write_table(table.combine_chunks(), sink)
    return bytes(sink.getvalue())


def _unfit(name: str, column: str, error: Exception) -> DataError:
    return DataError(f"{name}: Parquet cannot hold column {column!r}: drop or convert it ({brief(error)})")
