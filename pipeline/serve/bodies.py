"""A request's body, of any content type, as the model's columns."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import brief
from pipeline.serve.csv_body import read_csv
from pipeline.serve.json_body import read_json
from pipeline.serve.refusals import Refusal, require_few_cells
from svm_core.stored.columns import Column, places_of
from svm_core.stored.frames import columns_of, columns_of_lists
from svm_core.stored.inputs import Input

JSON, CSV, PARQUET = "application/json", "text/csv", "application/vnd.apache.parquet"


def media_type(content_type: str) -> str:
    kind, *parameters = (part.strip().lower() for part in content_type.split(";"))
    if kind not in (JSON, CSV, PARQUET):
        raise Refusal(f"the Content-Type must be {JSON}, {CSV} or {PARQUET}, not {content_type!r}", 415)
    if others := [each for each in parameters if each.replace('"', "") not in ("charset=utf-8", "")]:
        raise Refusal(f"the Content-Type takes only the parameter charset=utf-8, not {others[0]!r}", 415)
    return kind


def read_body(body: bytes, kind: str, inputs: Sequence[Input], most_bytes: int) -> tuple[dict[str, Column], bool]:
    """The columns, and whether the answer is a bare list."""
    if kind == PARQUET:
        return columns_of(_read_parquet(body, inputs, most_bytes), inputs), False
    if kind == CSV:
        return columns_of_lists(read_csv(body, inputs), inputs), False
    try:
        lists, bare = read_json(body, [spec.name for spec in inputs], most_bytes)
        return columns_of_lists(lists, inputs), bare
    except RecursionError:
        raise Refusal("the request's JSON is nested too deeply") from None


def _read_parquet(body: bytes, inputs: Sequence[Input], most_bytes: int) -> Any:
    try:
        file = pq.ParquetFile(pa.BufferReader(body))
        given = file.schema_arrow.names
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Refusal(f"the request is not a Parquet file: {brief(error)}") from None
    names = [given[at] for at in places_of([spec.name for spec in inputs], given)]
    require_few_cells(file.metadata.num_rows, len(names), most_bytes)
    try:
        return file.read(names).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise Refusal(f"the request's Parquet file cannot be read: {brief(error)}") from None
