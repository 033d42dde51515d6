"""A request's body, of any content type, as the model's columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.serve.csv_body import read_csv
from pipeline.serve.json_body import read_json
from pipeline.serve.parquet_body import read_parquet
from pipeline.serve.refusals import Refusal, too_large
from pipeline.serve.tables import Table
from svm_core.stored.columns import Column
from svm_core.stored.frames import columns_of, columns_of_lists
from svm_core.stored.model import Model

JSON, CSV, PARQUET = "application/json", "text/csv", "application/vnd.apache.parquet"


def media_type(content_type: str) -> str:
    kind, *parameters = (part.strip().lower() for part in content_type.split(";"))
    if kind not in (JSON, CSV, PARQUET):
        raise Refusal(f"the Content-Type must be {JSON}, {CSV} or {PARQUET}, not {content_type!r}", 415)
    if others := [each for each in parameters if each.replace('"', "") not in ("charset=utf-8", "")]:
        raise Refusal(f"the Content-Type takes only the parameter charset=utf-8, not {others[0]!r}", 415)
    return kind


def read_body(body: bytes, kind: str, model: Model, most_bytes: int) -> tuple[dict[str, Column], Table]:
    """Returns the model's columns, and all that the request has."""
    inputs = model.preprocessor.inputs
    names = [spec.name for spec in inputs]
    vectors = [(at, size) for at, spec in enumerate(inputs) if (size := kind_for(spec).values_per_null(spec))]
    if kind == PARQUET:
        table = read_parquet(body, inputs, model.ids, most_bytes)
        _require_few_null_vectors([(table.inputs.iloc[:, at], size) for at, size in vectors], most_bytes)
        return columns_of(table.inputs, inputs), table
    try:
        table = read_csv(body, inputs, model.ids) if kind == CSV else read_json(body, names, model.ids, most_bytes)
        _require_few_null_vectors([(table.inputs[at], size) for at, size in vectors], most_bytes)
        return columns_of_lists(table.inputs, inputs), table
    except RecursionError:
        raise Refusal("the request's JSON is nested too deeply") from None


def _require_few_null_vectors(columns: list[tuple[Iterable[Any], int]], most_bytes: int) -> None:
    """Refuses too many null vectors. Each takes a few bytes in a request, and becomes a whole row of values."""
    values = sum(size for rows, size in columns for row in rows if not isinstance(row, list | dict | np.ndarray))
    if values > most_bytes:
        raise too_large(f"a table whose null vectors have {values} values, at one byte a value,", most_bytes)
