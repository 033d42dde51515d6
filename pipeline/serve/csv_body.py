"""A CSV request, read by what the model knows of its columns.

Left to guess, pandas makes nulls of the categories `None` and `NA`, and one number of `01` and `1`.
"""

import csv
import io
from collections.abc import Sequence

from pipeline.columns.kinds import kind_for
from pipeline.errors import brief
from pipeline.serve.refusals import Refusal
from pipeline.serve.tables import Table, from_rows, sent
from svm_core.stored.inputs import Input


def read_csv(body: bytes, inputs: Sequence[Input], ids: Sequence[str]) -> Table:
    csv.field_size_limit(1 << 30)
    try:
        lines = csv.reader(io.StringIO(body.decode("utf-8-sig"), newline=""), strict=True)
        header = next((line for line in lines if line), None)
        if header is None:
            raise Refusal("the request is not a CSV table: it is empty")
        # A blank line is skipped, but in a table of one column it is an empty cell.
        rows = [row or [""] for row in lines if row or len(header) == 1]
    except (UnicodeDecodeError, csv.Error) as error:
        raise Refusal(f"the request is not a CSV table in UTF-8: {brief(error)}") from None
    ids = sent(ids, header)
    columns = from_rows(header, rows, [*(spec.name for spec in inputs), *ids])
    values = [kind_for(spec).from_csv(spec, texts) for spec, texts in zip(inputs, columns, strict=False)]
    return Table(values, dict(zip(ids, columns[len(inputs) :], strict=True)))
