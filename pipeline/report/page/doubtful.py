"""The training rows that a model disagrees with most."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

LISTED, CANDIDATES = 10, 500  # a row may be a support vector of many outputs
_TITLES = {"row_id": "row", "rival": "looks like", "farthest_columns": "unusual in", "above": "above the prediction"}
_HIDDEN = ("alpha", "bounded", "class")


def doubtful_rows(folder: Path) -> list[dict[str, Any]] | None:
    """By their slack; a model of outliers has its most unusual rows. None if the model has no support vectors."""
    if (path := folder / "unusual_rows.parquet").exists():
        rows = pq.read_table(path).slice(0, LISTED).to_pylist()
    elif (path := folder / "support_vectors.parquet").exists():
        rows = _of_largest_slack(pq.ParquetFile(path))
    else:
        return None
    return [{_TITLES.get(key, key): _cell(value) for key, value in row.items() if key not in _HIDDEN} for row in rows]


def _of_largest_slack(file: Any) -> list[dict[str, Any]]:
    """Of classes, only those on the wrong side of the boundary."""
    least, parts = 0 if "above" in file.schema_arrow.names else 1, []
    for batch in file.iter_batches(1 << 18):
        batch = batch.filter(pc.greater(batch["slack"], least))
        if "class" in batch.schema.names:  # against the rest, it is the row's own class that rejects it
            batch = batch.filter(pc.equal(batch["class"], batch["label"]))
        parts.append(batch.take(pc.array_sort_indices(batch["slack"], "descending")[:CANDIDATES]))
    rows: dict[int, dict[str, Any]] = {}
    for row in (
        pa.Table.from_batches(parts, file.schema_arrow).sort_by([("slack", "descending")])[:CANDIDATES].to_pylist()
    ):
        rows.setdefault(row["row_id"], row)
    return list(rows.values())[:LISTED]


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.4g}" if isinstance(value, float) and not value.is_integer() else str(value)[:200]
