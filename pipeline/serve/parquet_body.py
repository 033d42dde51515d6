"""A Parquet request, read within a bound on what it unpacks to.

A few hundred bytes can stand for gigabytes: by compression, by long lists, or by repeating one long string. The
footer gives the first two away before anything is read. Text is measured as it is read.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.columns.kinds import kind_for
from pipeline.data.parquet import open_parquet
from pipeline.errors import brief
from pipeline.serve.refusals import Refusal, require_few_cells, too_large
from pipeline.serve.tables import Table, sent
from svm_core.stored.columns import places_of
from svm_core.stored.inputs import Input

BYTES_PER_VALUE = 8  # so the most values that a request may have take 8 times its limit
MOST_BATCHES = 20_000


def read_parquet(body: bytes, inputs: Sequence[Input], ids: Sequence[str], most_bytes: int) -> Table:
    """The model's columns are a pandas frame, in their order. The others are never unpacked."""
    try:
        file = open_parquet(pa.BufferReader(body))
        given = file.schema_arrow.names
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Refusal(f"the request is not a Parquet file: {brief(error)}") from None
    wanted, ids = [spec.name for spec in inputs], sent(ids, given)
    names = [given[at] for at in places_of([*wanted, *ids], given)]
    require_few_cells(file.metadata.num_rows, len(names), most_bytes)
    try:
        table = _read_within(body, file, names, most_bytes)
        schema = file.schema_arrow
        columns = [
            kind_for(spec).restore(table[name], schema.field(name)) for spec, name in zip(inputs, names, strict=False)
        ]
        frame = pa.table(columns, names[: len(wanted)]).to_pandas(ignore_metadata=True, integer_object_nulls=True)
        return Table(frame, {name: table[len(wanted) + at].to_pylist() for at, name in enumerate(ids)})
    except (pa.ArrowException, OSError, ValueError) as error:
        raise Refusal(f"the request's Parquet file cannot be read: {brief(error)}") from None


def _read_within(body: bytes, file: Any, names: list[str], most_bytes: int) -> Any:
    leaves = _leaves(file, names)
    _refuse_by_the_footer(file, names, leaves, most_bytes)
    texts = {leaf.name: chunks for leaf, chunks in leaves if _is_text(leaf) and leaf.path == leaf.name}
    # In a dictionary a repeated string is held once. Arrow cannot read the delta encodings into one.
    as_dictionaries = [name for name, chunks in texts.items() if not _has_deltas(chunks)]
    file = open_parquet(pa.BufferReader(body), metadata=file.metadata, read_dictionary=as_dictionaries)
    others = [name for name in names if name not in texts]
    table = file.read(others)
    columns, text_bytes = {name: table[name] for name in others}, 0
    for name, chunks in texts.items():
        pieces = []
        for piece, size in _pieces_of_text(file, name, chunks, most_bytes):
            text_bytes += size
            if text_bytes > most_bytes:
                raise too_large("the text in the request's Parquet file, unpacked,", most_bytes)
            pieces.append(piece)
        columns[name] = pa.chunked_array(pieces, file.schema_arrow.field(name).type)
    return pa.table({name: columns[name] for name in names})


def _leaves(file: Any, names: list[str]) -> list[tuple[Any, list[Any]]]:
    """Each of Parquet's own columns that reading these names unpacks, with its chunk in each row group."""
    groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
    wanted, found = set(names), []
    for at in range(file.metadata.num_columns):
        leaf = file.schema.column(at)
        parts = leaf.path.split(".")
        if any(".".join(parts[: depth + 1]) in wanted for depth in range(len(parts))):
            found.append((leaf, [group.column(at) for group in groups]))
    return found


def _refuse_by_the_footer(file: Any, names: list[str], leaves: list[tuple[Any, list[Any]]], most_bytes: int) -> None:
    schema = file.schema_arrow
    values = sum(chunk.num_values for _, chunks in leaves for chunk in chunks)
    null_lists = file.metadata.num_rows * sum(_fixed_size(schema.field(name).type) for name in names)
    if max(values, null_lists) > most_bytes:
        raise too_large(f"a table of {max(values, null_lists)} values, at one byte a value,", most_bytes)
    unpacked = sum(_unpacked_bytes(leaf, chunk) for leaf, chunks in leaves for chunk in chunks)
    if unpacked > BYTES_PER_VALUE * most_bytes:
        raise too_large(f"the request's Parquet file, which unpacks to {unpacked} bytes,", most_bytes)


def _fixed_size(kind: Any) -> int:
    """How many values Arrow sets aside for a row of this type, even for a null."""
    if isinstance(kind, pa.BaseExtensionType):
        return _fixed_size(kind.storage_type)
    inner = sum(_fixed_size(kind.field(at).type) for at in range(kind.num_fields))
    if pa.types.is_fixed_size_list(kind):
        return int(kind.list_size * inner)
    return max(inner, 1)


def _unpacked_bytes(leaf: Any, chunk: Any) -> int:
    """The chunk's size without compression, or the most that its strings could take if they cannot be measured."""
    size = int(chunk.total_uncompressed_size)
    if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY":
        return max(size, int(chunk.num_values * leaf.length))
    if _is_text(leaf) and leaf.path != leaf.name:  # within a list, where one row can hold any number of them
        return size * int(chunk.num_values)
    return size


def _pieces_of_text(file: Any, name: str, chunks: list[Any], most_bytes: int) -> Iterator[tuple[Any, int]]:
    """The column in pieces that are safe to read, each with the bytes that its text takes when written out."""
    if pa.types.is_dictionary(file.schema_arrow.field(name).type):
        for piece in file.read([name])[name].chunks:
            yield piece, pc.sum(pc.binary_length(piece.dictionary).take(piece.indices)).as_py() or 0
        return
    longest = max((chunk.total_uncompressed_size for chunk in chunks), default=0)  # no string outgrows its chunk
    rows = BYTES_PER_VALUE * most_bytes // max(longest, 1)
    if file.metadata.num_rows > rows * MOST_BATCHES:
        raise too_large(f"what column {name!r} of the request's Parquet file may unpack to", most_bytes)
    for batch in file.iter_batches(rows, columns=[name]):
        yield batch[name], batch[name].nbytes


def _is_text(leaf: Any) -> bool:
    return bool(leaf.physical_type == "BYTE_ARRAY")


def _has_deltas(chunks: list[Any]) -> bool:
    return any(encoding.startswith("DELTA") for chunk in chunks for encoding in chunk.encodings)
