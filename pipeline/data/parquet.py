"""Opening a Parquet file such that INT96, the type in which Spark, Hive and Impala store times, is read right."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


def open_parquet(source: Any, **options: Any) -> Any:
    """A `ParquetFile` that reads INT96 as microseconds. As nanoseconds, 9999-12-31 would wrap round to 1816."""
    return pq.ParquetFile(source, coerce_int96_timestamp_unit="us", **options)


def schema_of(parquet: Any) -> Any:
    """The file's Arrow schema, with the zone UTC on its INT96 columns: they hold instants, which pyarrow omits."""
    schema = parquet.schema_arrow
    int96 = {column.path for column in parquet.schema if column.physical_type == "INT96"}
    if not int96:
        return schema
    fields = [
        field.with_type(pa.timestamp("us", "UTC"))
        if field.name in int96 and pa.types.is_timestamp(field.type)
        else field
        for field in schema
    ]
    return pa.schema(fields, schema.metadata)
