"""A model's labels and a row's ids, as columns of the tables that jobs write."""

from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.data.chunks import Batch
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model


def label_array(model: Model, labels: Array | tuple[Any, ...]) -> Any:
    text = model.label_type == "string"
    return pa.array(labels, pa.string() if text else pa.from_numpy_dtype(np.dtype(model.label_type)))


def source_columns(batch: Batch) -> Any:
    """The path or URL of each row's file, and the row's number there, counted from 0."""
    files = pa.array([str(span.file.place) for span in batch.spans], pa.string())
    return pa.table({"source_file": files.take(batch.span_numbers), "source_row": batch.rows_in_file})


def with_ids(table: Any, ids: Any) -> Any:
    """The id columns come last, under their own names unless one of ours has it."""
    for name, column in zip(ids.column_names, ids.columns, strict=True):
        while name in table.column_names:
            name = f"input_{name}"
        table = table.append_column(name, column)
    return table
