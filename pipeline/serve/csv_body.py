"""A CSV request, read by what the model knows of its columns.

Left to guess, pandas makes nulls of the categories `None` and `NA`, and one number of `01` and `1`.
"""

import csv
import io
from collections.abc import Sequence
from typing import Any

from pipeline.convert.values import MISSING
from pipeline.errors import brief
from pipeline.serve.refusals import Refusal
from pipeline.serve.tables import Table, from_rows, sent
from svm_core.stored.categories import unpadded
from svm_core.stored.inputs import NULL_WORDS, Category, Input
from svm_core.stored.text import Text

_NUMBER_WORDS = dict.fromkeys(["", *MISSING]) | {"true": 1, "false": 0}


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
    values = [_values(spec, texts) for spec, texts in zip(inputs, columns, strict=False)]
    return Table(values, dict(zip(ids, columns[len(inputs) :], strict=True)))


def _values(spec: Input, texts: Sequence[str]) -> list[Any]:
    if isinstance(spec, Category):
        return [_category(spec, text) for text in texts]
    if isinstance(spec, Text):
        return [text or None for text in texts]
    return [_number(text) for text in texts]


def _category(spec: Category, text: str) -> str | None:
    """A word for null, as R writes one, is null unless it is a category.

    There are fewer such words than among numbers, since "?" or "missing" may be a rare category.
    """
    if unpadded(text) in NULL_WORDS and not (text and spec.spelling(text) in spec.places):
        return None
    return text


def _number(text: str) -> Any:
    """Reads the words for null, true and false. Other text is left for the model to parse or refuse."""
    return _NUMBER_WORDS.get(text.strip().lower(), text)
