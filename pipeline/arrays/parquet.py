"""Parquet as aligned Dask arrays."""

import os
from collections.abc import Sequence
from functools import partial
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from pipeline.columns.kinds import columns_of, kind_for
from pipeline.columns.roles import Roles, label_type, training_roles
from pipeline.config.schema import Data
from pipeline.data.chunks import WINDOW, Batch, Chunk, batch_rows_for, plan_chunks
from pipeline.data.columns import distinct
from pipeline.data.dataset import open_dataset
from pipeline.errors import DataError
from svm_core.stored.columns import ColumnError, category_name
from svm_core.stored.matrices import Array, is_sparse, stack, to_sparse
from svm_core.stored.preprocessor import Preprocessor

CHUNK_BYTES = 64 << 20


def read_parquet(
    path: str | os.PathLike[str],
    label: str | None = "label",
    *,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    chunk_rows: int | None = None,
) -> tuple[Any, Any]:
    """Read a Parquet file, folder, glob or URL lazily, as ``X, y`` with the same, known row chunks.

    ``X`` is float64, with NaN for nulls; sparse vector columns give SciPy CSR blocks. ``y`` keeps the label's type,
    and is None with ``label=None``. String features are refused, because encoding them is fitted by the training
    job: name them in ``exclude``. Bad data raises ``ValueError``.
    """
    dataset = open_dataset(os.fspath(path))
    data = Data.model_validate({"label": label or "\0", "features": features, "exclude": exclude})
    roles = training_roles(dataset, data, labelled=label is not None)
    if text := [spec.name for spec in roles.inputs if kind_for(spec).is_categorical]:
        raise DataError(
            f"{path}: the columns {text} are not numbers: exclude them, or use `svm-pipeline train`, which encodes them"
        )
    width = sum(spec.width for spec in roles.inputs)
    rows = -(-chunk_rows // WINDOW) * WINDOW if chunk_rows else max(WINDOW, int(CHUNK_BYTES // roles.row_bytes))
    chunks = plan_chunks(dataset, batch_rows_for(roles.row_bytes), rows, most_cuts=dataset.rows)
    sparse = roles.sparse_input
    preprocessor = Preprocessor(roles.inputs, np.full(width, np.nan), None, sparse)

    files = [(str(file.place), file.size, file.modified, file.log_digest) for file in dataset.files]
    token = tokenize(files, roles.schema.names, label, rows)
    reads = {
        (f"read-parquet-{token}", at): (partial(_read, chunk, roles, preprocessor),) for at, chunk in enumerate(chunks)
    }
    heights = tuple(chunk.rows for chunk in chunks)

    def array(part: int, tail: tuple[int, ...], meta: Any) -> Any:
        name = f"{'Xy'[part]}-{token}"
        graph: Any = reads | {(name, key[1], *(0 for _ in tail)): (getitem, key, part) for key in reads}
        return da.Array(graph, name, (heights, *((size,) for size in tail)), meta=meta)

    X = array(0, (width,), to_sparse(np.zeros((0, 0))) if sparse else np.zeros((0, 0)))
    return X, None if label is None else array(1, (), np.zeros(0, _dtype(roles)))


def _dtype(roles: Roles) -> Any:
    return object if label_type(roles) == "string" else label_type(roles)


def _read(chunk: Chunk, roles: Roles, preprocessor: Preprocessor) -> tuple[Any, Array | None]:
    def convert(batch: Batch) -> tuple[Any, Array | None]:
        X = preprocessor.encode(columns_of(batch.table, roles.inputs))
        X = X if is_sparse(X) else X.astype(np.float64, copy=False)
        if roles.label is None:
            return X, None
        codes, values = distinct(batch.table[roles.label])
        if (codes < 0).any():
            raise ColumnError(roles.label, "has a null label")
        labels = [category_name(each) if isinstance(each, bytes) else each for each in values]
        return X, np.array(labels, _dtype(roles))[codes]

    features, labels = zip(*(batch.apply(convert) for batch in chunk.batches(roles.schema)), strict=True)
    return stack(features), None if roles.label is None else np.concatenate(labels)
