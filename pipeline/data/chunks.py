"""A dataset's rows in tasks of even size, each streamed in batches of bounded size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from pipeline.data.dataset import Dataset
from pipeline.data.file import File
from pipeline.data.parquet import open_parquet
from pipeline.data.types import EXACT, cast
from pipeline.errors import DataError
from svm_core.stored.columns import ColumnError
from svm_core.stored.matrices import Array

Result = TypeVar("Result")
WINDOW = 1024  # chunks and batches are cut at multiples of this many rows of a file
BATCH_BYTES = 16 << 20
MOST_BATCH_ROWS = 128 * WINDOW
MOST_FILES = 256


class Span(NamedTuple):
    file: File
    start: int
    stop: int


@dataclass(frozen=True)
class Batch:
    table: Any
    spans: tuple[Span, ...]
    kept: Array | None = None  # the positions among the spans' rows that the table holds, unless it holds them all

    def __len__(self) -> int:
        return len(self.table)

    @property
    def row_ids(self) -> Array:
        """Each row's number in the whole dataset."""
        return self._of_kept([span.file.first_row + np.arange(span.start, span.stop) for span in self.spans])

    @property
    def span_numbers(self) -> Array:
        """Which of `spans` each row is from."""
        return self._of_kept([np.full(span.stop - span.start, at) for at, span in enumerate(self.spans)])

    @property
    def rows_in_file(self) -> Array:
        """Each row's number in its own file."""
        return self._of_kept([np.arange(span.start, span.stop) for span in self.spans])

    def where(self, mask: Array) -> "Batch":
        if mask.all():
            return self
        kept = np.flatnonzero(mask) if self.kept is None else self.kept[mask]
        return Batch(self.table.filter(mask), self.spans, kept)

    def _of_kept(self, values: list[Array]) -> Array:
        return np.concatenate(values) if self.kept is None else np.concatenate(values)[self.kept]

    def _by_file(self) -> Iterator["Batch"]:
        edges = np.cumsum([0, *(span.stop - span.start for span in self.spans)])
        kept = np.arange(edges[-1]) if self.kept is None else self.kept
        for span, edge, (start, stop) in zip(self.spans, edges, pairwise(np.searchsorted(kept, edges)), strict=False):
            yield Batch(self.table.slice(start, stop - start), (span,), kept[start:stop] - edge)

    def apply(self, function: Callable[["Batch"], Result]) -> Result:
        """`function(self)`, with the file named in any complaint about a column."""
        try:
            return function(self)
        except (ColumnError, OverflowError, UnicodeDecodeError) as error:
            for part in self._by_file() if len(self.spans) > 1 else ():
                part.apply(function)
            others = f" and the {len(self.spans) - 1} file(s) after it" if len(self.spans) > 1 else ""
            reason = self._bad_text() if isinstance(error, UnicodeDecodeError) else None
            raise DataError(f"{self.spans[0].file.place}{others}: {reason or error}") from None

    def _bad_text(self) -> ColumnError | None:
        """Arrow does not check text as it reads it."""
        for name in self.table.column_names:
            try:
                self.table[name].validate(full=True)
            except pa.ArrowInvalid:
                return ColumnError(name, "has text that is not UTF-8")
        return None


@dataclass(frozen=True)
class Chunk:
    spans: tuple[Span, ...]
    batch_rows: int

    @property
    def rows(self) -> int:
        return sum(span.stop - span.start for span in self.spans)

    def batches(self, schema: Any) -> Iterator[Batch]:
        """Small files share a batch, and a large row group is never in memory whole."""
        pending: list[Any] = []
        spans: list[Span] = []
        for whole in self.spans:
            for records, span in _read(whole, schema, self.batch_rows):
                pending.append(records)
                if spans and spans[-1].file is span.file:
                    span = span._replace(start=spans.pop().start)
                spans.append(span)
                spare = 0 if span.stop == whole.stop else span.stop % WINDOW
                if (rows := sum(map(len, pending)) - spare) > self.batch_rows - WINDOW // 2:
                    table, cut = pa.Table.from_batches(pending, schema), span.stop - spare
                    yield Batch(table.slice(0, rows), (*spans[:-1], span._replace(stop=cut)))
                    pending, spans = (table.slice(rows).to_batches(), [span._replace(start=cut)]) if spare else ([], [])
        if spans:
            yield Batch(pa.Table.from_batches(pending, schema), tuple(spans))


def batch_rows_for(row_bytes: float) -> int:
    return int(np.clip(BATCH_BYTES // max(row_bytes, 1) // WINDOW * WINDOW, WINDOW, MOST_BATCH_ROWS))


def plan_chunks(dataset: Dataset, batch_rows: int, chunk_rows: int, most_cuts: int = 1) -> list[Chunk]:
    """Chunks of about `chunk_rows`. A reader must decode a row group from its start, so one is cut into at most
    `most_cuts` chunks, however large it is."""
    chunks: list[Chunk] = []
    spans: list[Span] = []
    held = 0
    for file in dataset.files:
        start, rows = 0, file.rows
        for end, size in zip(accumulate(file.row_groups), file.row_groups, strict=True):
            cuts = min(most_cuts, max(1, size // chunk_rows))
            for cut in range(1, cuts + 1):
                stop = min(rows, -(-(end - size + size * cut // cuts) // WINDOW) * WINDOW)
                if stop > start and (stop == rows or held + stop - start > chunk_rows - WINDOW // 2):
                    spans.append(Span(file, start, stop))
                    start, held = stop, held + stop - start
                    if held > chunk_rows - WINDOW // 2 or len(spans) == MOST_FILES:
                        chunks.append(Chunk(tuple(spans), batch_rows))
                        spans, held = [], 0
    return chunks + ([Chunk(tuple(spans), batch_rows)] if spans else [])


def _read(span: Span, schema: Any, batch_rows: int) -> Iterator[tuple[Any, Span]]:
    file, place = span.file, span.file.place
    ends = np.cumsum(file.row_groups)
    groups = range(np.searchsorted(ends, span.start, "right"), np.searchsorted(ends, span.stop) + 1)
    position = int(ends[groups[0]]) - file.row_groups[groups[0]]
    names = [
        file.stored_as.get(name, name) for name in schema.names if name not in file.hive and name not in file.lacks
    ]
    file.require_unchanged()
    try:
        with place.explained("read the Parquet file"):
            for records in _decode(file, list(groups), names, min(batch_rows, span.stop - position)):
                start, stop = max(position, span.start), min(position + len(records), span.stop)
                if start < stop:
                    yield _conform(records.slice(start - position, stop - start), file, schema), Span(file, start, stop)
                if (position := position + len(records)) >= span.stop:
                    break
            else:
                raise DataError(f"{place} is corrupt: it holds fewer rows than its footer says")
    except DataError:
        file.require_unchanged()  # the likelier cause, if it applies
        raise
    file.require_unchanged()


def _decode(file: File, groups: list[int], names: list[str], size: int) -> Iterator[Any]:
    @contextmanager
    def opened() -> Iterator[Any]:
        with file.place.filesystem.open_input_file(file.place.path) as source:
            yield open_parquet(source, buffer_size=1 << 18, pre_buffer=False, page_checksum_verification=True)

    def whole(group: int, missing: list[str]) -> Any:
        with opened() as parquet:
            return parquet.read_row_group(group, missing, use_threads=False)

    if file.decoded.enabled and names:
        for group in groups:
            yield from file.decoded.row_group(group, names, partial(whole, group)).to_batches(size)
        return
    with opened() as parquet:
        yield from parquet.iter_batches(size, groups, names, use_threads=False)


def _conform(records: Any, file: File, schema: Any) -> Any:
    if records.schema.equals(schema):
        return records
    arrays = []
    for field in schema:
        if field.name in file.lacks:
            arrays.append(pa.nulls(len(records), field.type))
            continue
        own = file.stored_as.get(field.name, field.name)
        array = pa.repeat(file.hive[field.name], len(records)) if field.name in file.hive else records[own]
        try:
            arrays.append(cast(array, field.type, EXACT in (field.metadata or {})))
        except pa.ArrowException as error:
            raise DataError(f"{file.place}: column {field.name!r} cannot be read as {field.type}: {error}") from None
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
