"""LIBSVM text: `label index:value ...`, to a label and a sparse vector column."""

import io
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.convert.source import Source
from pipeline.data.types import GROWABLE_SIZE, SPARK_VECTOR
from pipeline.errors import DataError, brief
from svm_core.stored.matrices import Array, Matrix

BLOCK_BYTES = 4 << 20
_LINE = re.compile(r"[-+]?[\d.]\S*(\s+qid:\d+)?(\s+\d+:[^\s:,;]+)*")


def looks_like_libsvm(lines: list[str]) -> bool:
    uncommented = (line.partition("#")[0].strip() for line in lines)
    rows = [line for line in uncommented if line][:20]
    return any(re.search(r"\s\d+:", row) for row in rows) and bool(_LINE.fullmatch(rows[0]))


def read_libsvm(source: Source, zero_based: bool) -> tuple[Any, Iterator[Any]]:
    """The schema, from a first pass, and the batches."""
    rows, least, most, whole = 0, 1, 0, True
    for X, y in _blocks(source):
        rows += len(y)
        whole = whole and bool((y % 1 == 0).all())
        least, most = int(X.indices.min(initial=least)), int(X.indices.max(initial=most))
    if not rows:
        raise DataError(f"{source.place} has no rows")
    if least == 0 and not zero_based:
        raise DataError(
            f"{source.place} has the index 0, though LIBSVM counts from 1: "
            "give --zero-based, for this file and for those that go with it"
        )
    first = 0 if zero_based else 1
    size = max(most + 1 - first, 1)
    features = pa.field("features", SPARK_VECTOR, metadata={GROWABLE_SIZE: str(size)})
    schema = pa.schema([features, ("label", pa.int64() if whole else pa.float64())])

    def batch(X: Matrix, y: Array) -> Any:
        starts = pa.array(X.indptr, pa.int32())
        lists = [pa.ListArray.from_arrays(starts, values) for values in ((X.indices - first).astype(np.int32), X.data)]
        parts = [np.zeros(len(y), np.int8), np.full(len(y), size, np.int32), *lists]
        vectors = pa.StructArray.from_arrays(parts, fields=list(SPARK_VECTOR))
        return pa.record_batch([vectors, pa.array(y).cast(schema[1].type)], schema=schema)

    return schema, (batch(X, y) for X, y in _blocks(source))


def _blocks(source: Source) -> Iterator[tuple[Matrix, Array]]:
    number = 1
    with source.lines() as text:
        while lines := text.readlines(BLOCK_BYTES):
            try:
                yield _parse("".join(lines))
            except (ValueError, OverflowError):
                for at, line in enumerate(lines, number):
                    try:
                        _parse(line)
                    except (ValueError, OverflowError) as error:
                        raise DataError(
                            f"{source.place}, line {at}: not `label index:value ...` ({brief(error)})"
                        ) from None
                raise
            number += len(lines)


def _parse(text: str) -> tuple[Matrix, Array]:
    from sklearn.datasets import load_svmlight_file  # a second to import, which a CSV file need not wait for

    plain = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{MINUS SIGN}", "-").replace("\x1a", "")
    try:
        X, y = load_svmlight_file(io.BytesIO(plain.encode()), zero_based=True)
    except ValueError:  # it takes indices only in rising order
        ordered = "\n".join(map(_in_order, plain.split("\n")))
        X, y = load_svmlight_file(io.BytesIO(ordered.encode()), zero_based=True)
    return X, y


def _in_order(line: str) -> str:
    words = line.partition("#")[0].split()
    pairs = sorted((int(word.partition(":")[0]), word) for word in words[1:] if not word.startswith("qid:"))
    for (index, _), (following, _) in pairwise(pairs):
        if index == following:
            raise ValueError(f"the index {index} is given twice")
    return " ".join(words[:1] + [word for _, word in pairs])
