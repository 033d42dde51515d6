"""The support vectors as a Parquet table, in which a large slack points to a doubtful label."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.prepare.tables import with_ids
from svm_core.methods.solutions import Solutions, Support, Vectors
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.matrices import Array

Labels = Callable[[Partition, Vectors], dict[str, Any]]  # the columns that say what each vector is


def write_support_table(
    partitions: Partitions, solutions: Solutions, labels: Labels, weighting: Weighting, C: float, path: Path
) -> None:
    """One row for each support vector and output, written a few partitions at a time."""
    writer, bounds = None, C * solutions.certificate.scale
    for wave in partitions.waves(range(len(partitions)), 8, first=8):
        each = solutions.support.by_partition(wave)
        table = pa.concat_tables(partitions.map(_rows, labels, weighting, bounds, each=each))
        writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table.sort_by("row_id"))
    if writer:
        writer.close()


def _rows(partition: Partition, labels: Labels, weighting: Weighting, bounds: Array, support: Support) -> Any:
    found = support.of(partition)
    positions, alpha = found.positions, np.abs(found.beta)
    bounded = alpha >= bounds[found.outputs] * weighting.of(partition)[positions] * (1 - 1e-14)
    columns = {"row_id": partition.row_ids[positions]} | labels(partition, found)
    table = pa.table(columns | {"alpha": alpha, "slack": found.slack, "bounded": bounded})
    return with_ids(table, partition.ids.take(positions)) if partition.ids is not None else table
