"""The support vectors as a Parquet table, in which a large slack points to a doubtful label."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from svm_core.methods.solutions import Solutions, Support
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model


def label_array(model: Model) -> Any:
    return pa.array(
        model.classes, pa.string() if model.label_type == "string" else pa.from_numpy_dtype(np.dtype(model.label_type))
    )


def with_ids(table: Any, ids: Any) -> Any:
    """The id columns come last, under their own names unless one of ours has it."""
    for name, column in zip(ids.column_names, ids.columns, strict=True):
        while name in table.column_names:
            name = f"input_{name}"
        table = table.append_column(name, column)
    return table


def write_support_table(
    partitions: Partitions, solutions: Solutions, model: Model, weighting: Weighting, C: float, path: Path
) -> None:
    """One row for each support vector and class pair, written a few partitions at a time."""
    writer = None
    for wave in partitions.waves(range(len(partitions)), 8, first=8):
        each, bounds = solutions.support.by_partition(wave), C * solutions.certificate.scale
        table = pa.concat_tables(
            partitions.map(_rows, model.classifier.pairs, label_array(model), weighting, bounds, each=each)
        )
        writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table.sort_by("row_id"))
    if writer:
        writer.close()


def _rows(
    partition: Partition, pairs: Array, labels: Any, weighting: Weighting, bounds: Array, support: Support
) -> Any:
    found = support.of(partition)
    positions, beta, slack = found.positions, found.beta, found.slack
    rivals = np.where(beta > 0, *pairs[found.outputs].T)
    columns = {
        "row_id": partition.store["row_ids"][positions],
        "label": labels.take(partition.codes[positions]),
        "rival": labels.take(rivals),
        "alpha": np.abs(beta),
        "slack": slack,
        "bounded": np.abs(beta) >= bounds[found.outputs] * weighting.of(partition)[positions] * (1 - 1e-14),
    }
    return (
        with_ids(pa.table(columns), partition.store["ids"].take(positions))
        if "ids" in partition.store
        else pa.table(columns)
    )
