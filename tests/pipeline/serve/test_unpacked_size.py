"""A small request that stands for a huge table gets a 413 before it takes the memory."""

import io
import json
import tracemalloc
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.serve import served
from pipeline.serve.bodies import CSV, JSON, PARQUET
from pipeline.serve.refusals import Refusal
from svm_core.stored.inputs import Category, Number, Vector
from tests.pipeline.serve.test_requests import adder, answer, predictions

LIMIT = 1 << 16
POOLS = []
TEXT = adder(Category("a", ("red",), null=True))
ENCODINGS = {
    "dictionary": {"dictionary_pagesize_limit": 1 << 30},
    "plain": {"use_dictionary": False},
    "prefixes": {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "data_page_size": 1 << 30},
    "lengths": {"use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY"},
}


def parquet(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), compression="zstd", write_statistics=False, **options)
    return file.getvalue()


def long_strings(kind=None):
    return pa.array(["x" * 10_000] * 2000, kind)


def one_list(values):
    return pa.ListArray.from_arrays([0, len(values)], values)


BOMBS = {
    **{name: lambda options=options: parquet({"a": long_strings()}, **options) for name, options in ENCODINGS.items()},
    "row groups": lambda: parquet({"a": long_strings()}, row_group_size=50),
    "string views": lambda: parquet({"a": long_strings(pa.string_view())}),
    "an extension": lambda: parquet({"a": long_strings(pa.json_())}),
    "fixed length": lambda: parquet({"a": long_strings().cast(pa.binary(10_000))}),
    "one long string": lambda: parquet({"a": ["x" * 20_000_000]}),
    "strings in a list": lambda: parquet({"a": one_list(long_strings())}),
    "strings in a struct": lambda: parquet({"a": pa.StructArray.from_arrays([long_strings()], ["b"])}),
    "a long list": lambda: parquet({"a": one_list(np.zeros(2_000_000))}),
    "null lists of a fixed size": lambda: parquet({"a": pa.nulls(200, pa.list_(pa.float64(), 10_000))}),
}


@pytest.fixture
def pool():
    """Counts what Arrow allocates. It is kept for good, since a buffer may outlive its test."""
    usual = pa.default_memory_pool()
    POOLS.append(pa.proxy_memory_pool(usual))
    yield POOLS[-1]
    pa.set_memory_pool(usual)


@pytest.mark.parametrize("bomb", BOMBS)
def test_parquet_that_unpacks_to_megabytes(bomb, pool):
    body = BOMBS[bomb]()
    assert len(body) < LIMIT
    pa.set_memory_pool(pool)
    with pytest.raises(Refusal, match="--max-request-mb") as refusal:
        answer(body, PARQUET, TEXT, LIMIT)
    assert refusal.value.status == 413
    assert pool.max_memory() < 32 * LIMIT


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("rows", [0, 900])
def test_ordinary_text_is_read_in_every_encoding(encoding, rows):
    text = pa.array(["red", None, "pink"] * 300)[:rows]
    body = parquet({"unused": long_strings()[:rows], "a": text}, row_group_size=400, **ENCODINGS[encoding])
    assert predictions(body, PARQUET, TEXT, LIMIT) == ([1, 10, 0] * 300)[:rows]


def test_numbers_of_any_type_beside_text():
    columns = {"a": ["1", None], "a.1": [Decimal(2), None], "b": pa.array([[3, 4], None], pa.list_(pa.int8(), 2))}
    model = adder(Number("a"), Number("a.1"), Vector("b", 2))
    assert predictions(parquet(columns), PARQUET, model) == [4321, 7777]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (json.dumps({"inputs": {"a": [None] * 1000}}).encode(), JSON),
        (b"a\n" + b"\n" * 1000, CSV),
        (parquet({"a": pa.nulls(1000, pa.list_(pa.float64()))}), PARQUET),
    ],
    ids=["json", "csv", "parquet"],
)
def test_a_null_vector_counts_as_all_its_values(body, kind):
    with pytest.raises(Refusal, match="null vectors have 100000 values") as refusal:
        answer(body, kind, adder(Vector("a", 100)), LIMIT)
    assert refusal.value.status == 413


def test_indicators_are_made_for_a_block_of_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(served, "MOST_FEATURES_AT_ONCE", 30_000)
    model = adder(Category("a", tuple(f"c{at}" for at in range(300))))
    tracemalloc.start()
    try:
        assert predictions(b"a\n" + b"c0\nc2\nnew\n" * 2000, CSV, model) == [1, 100, 0] * 2000
        assert tracemalloc.get_traced_memory()[1] < 4 * 300 * 6000  # all the indicators, in float32
    finally:
        tracemalloc.stop()
