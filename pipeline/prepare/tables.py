"""A model's labels and a row's ids, as columns of the tables that jobs write."""

from typing import Any

import numpy as np
import pyarrow as pa

from svm_core.stored.matrices import Array
from svm_core.stored.model import Model


def label_array(model: Model, labels: Array | tuple[Any, ...]) -> Any:
    text = model.label_type == "string"
    return pa.array(labels, pa.string() if text else pa.from_numpy_dtype(np.dtype(model.label_type)))


def with_ids(table: Any, ids: Any) -> Any:
    """The id columns come last, under their own names unless one of ours has it."""
    for name, column in zip(ids.column_names, ids.columns, strict=True):
        while name in table.column_names:
            name = f"input_{name}"
        table = table.append_column(name, column)
    return table
