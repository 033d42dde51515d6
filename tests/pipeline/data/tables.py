"""Reading a whole table as a job does."""

import pyarrow as pa

from pipeline.data.chunks import WINDOW, plan_chunks
from pipeline.data.dataset import open_dataset


def whole(location, names=None):
    dataset = open_dataset(str(location))
    schema = dataset.schema(names or list(dataset.columns))
    return pa.concat_tables(
        batch.table for chunk in plan_chunks(dataset, WINDOW, WINDOW) for batch in chunk.batches(schema)
    )
