"""`convert`: text to one Parquet file, which appears whole or not at all."""

from collections.abc import Sequence

import pyarrow.parquet as pq

from pipeline.convert.dialect import find_dialect
from pipeline.convert.libsvm import looks_like_libsvm, read_libsvm
from pipeline.convert.source import open_source
from pipeline.convert.table import read_table
from pipeline.data.outputs import output_place
from pipeline.data.storage import locate
from pipeline.data.writers import refuse_if_misnamed
from pipeline.results import ConvertResult

HEAD_LINES, HEAD_LETTERS = 300, 4 << 20


def convert(
    location: str,
    output: str,
    form: str | None,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    skip_rows: int | None,
    header: bool | None,
    nulls: Sequence[str],
    text_columns: Sequence[str],
    day_first: bool | None,
    keep_names: bool,
    zero_based: bool,
) -> ConvertResult:
    source = open_source(locate(location), encoding)
    target = output_place(output, source.place.path.rpartition("/")[2].removesuffix(".gz") + ".parquet", [source.place])
    with source.lines() as text:
        head = text.readlines(HEAD_LETTERS)[: HEAD_LINES + (skip_rows or 0)]
    if form == "libsvm" or (form is None and separator is None and looks_like_libsvm(head)):
        form = "libsvm"
        schema, batches = read_libsvm(source, zero_based)
    else:
        if form == "tsv":
            separator = separator or "\t"
        dialect = find_dialect(str(source.place), head, separator or None, skip_rows, header, keep_names)
        form = "tsv" if dialect.separator == "\t" else "csv"
        schema, batches = read_table(source, dialect, decimal, nulls, text_columns, day_first)
    rows = 0
    refuse_if_misnamed(target)
    with target.written_whole() as stream, pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)
            rows += len(batch)
    columns = {
        field.name: "sparse vector" if form == "libsvm" and field.metadata else str(field.type) for field in schema
    }
    return ConvertResult(format=form, rows=rows, output=str(target), columns=columns)
