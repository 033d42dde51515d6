"""The support vectors as a Parquet table, in which a large slack points to a doubtful label."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.columns.outputs import label_array, with_ids
from pipeline.columns.targets import Classes, Target, Values
from pipeline.tasks.task import FitInputs
from svm_core.methods.solutions import Support
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model
from svm_core.training import Fit


def write_support_table(path: Path, model: Model, fit: Fit, inputs: FitInputs[Any]) -> None:
    """One row for each support vector and output, written a few partitions at a time."""
    assert fit.solutions is not None
    assert fit.svm is not None
    partitions, target, writer = inputs.partitions, inputs.target, None
    labels = label_array(model, target.classes) if isinstance(target, Classes) else None
    shared = (target, labels, inputs.weighting, fit.svm.problem.bound * fit.solutions.certificate.scale, fit.pairwise)
    for wave in partitions.waves(range(len(partitions)), 8, first=8):
        table = pa.concat_tables(partitions.map(_rows, *shared, each=fit.solutions.support.by_partition(wave)))
        writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table.sort_by("row_id"))
    if writer:
        writer.close()


def _rows(
    partition: Partition,
    target: Target,
    labels: Any,
    weighting: Weighting,
    bounds: Array,
    pairwise: bool,
    support: Support,
) -> Any:
    found = support.of(partition)
    positions, alpha = found.positions, np.abs(found.beta)
    columns = {"row_id": partition.row_ids[positions]}
    if isinstance(target, Classes):
        columns["label"] = labels.take(partition.codes[positions])
        if pairwise:
            first, second = (side[found.outputs] for side in np.triu_indices(len(labels), 1))
            columns["rival"] = labels.take(np.where(found.beta > 0, first, second))
        else:  # the class that stands against the rest, of which a row may be on either side
            columns["class"] = labels.take(found.outputs)
    elif isinstance(target, Values):
        columns |= {"label": target.truth_in(partition)[positions], "above": found.beta > 0}
    bounded = alpha >= bounds[found.outputs] * weighting.of(partition)[positions] * (1 - 1e-14)
    table = pa.table(columns | {"alpha": alpha, "slack": found.slack, "bounded": bounded})
    return table if partition.ids is None else with_ids(table, partition.ids.take(positions))
