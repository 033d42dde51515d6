"""An id keeps every digit, whatever types its files have, or is refused by name."""

from decimal import Decimal
from itertools import combinations

import pyarrow as pa
import pytest

from pipeline.columns.hashing import id_hashes
from pipeline.data.chunks import WINDOW, plan_chunks
from pipeline.data.dataset import open_dataset
from pipeline.data.filters import Condition
from pipeline.errors import DataError
from tests.pipeline.data.tables import whole
from tests.samples import write

EXACT = [
    pa.array([-128, None], pa.int8()),
    pa.array([-(2**63), 2**63 - 1]),
    pa.array([2**53 + 1, None]),
    pa.array([2**64 - 1, 2**64 - 2], pa.uint64()),
    pa.array([Decimal("1234567.89")], pa.decimal32(9, 2)),
    pa.array([Decimal(10**19 + 1), None], pa.decimal128(20, 0)),
    pa.array([Decimal("0." + "1" * 30)], pa.decimal128(38, 30)),
    pa.array([Decimal(10**44 + 1)], pa.decimal256(45, 0)),
    pa.nulls(2),
    pa.nulls(2, pa.float64()),
    pa.nulls(2, pa.string()),
]


def ids_of(folder, *arrays):
    for at, array in enumerate(arrays):
        write({"key": array}, folder / f"{at}.parquet")
    dataset = open_dataset(str(folder))
    (chunk,) = plan_chunks(dataset, WINDOW, WINDOW)
    return pa.concat_tables(batch.table for batch in chunk.batches(dataset.schema(["key"], ["key"])))["key"]


def test_any_two_types_of_integers_and_decimals_keep_every_digit(tmp_path):
    for at, (first, second) in enumerate(combinations(EXACT, 2)):
        assert ids_of(tmp_path / str(at), first, second).to_pylist() == first.to_pylist() + second.to_pylist()


def test_signed_and_unsigned_ids_stay_integers_if_none_is_negative(tmp_path):
    assert ids_of(tmp_path, pa.array([1]), pa.array([2**64 - 1], pa.uint64())).type == pa.uint64()


@pytest.mark.parametrize("short", [pa.array([2**53]), pa.array([Decimal(2**53)]), pa.array([Decimal("7.25"), None])])
def test_ids_that_a_float_holds_may_lie_beside_floats(short, tmp_path):
    assert ids_of(tmp_path, short, pa.array([3.0], pa.float32())).to_pylist() == [*short.to_pylist(), 3]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([2**53 + 1], [1.0]),
        ([Decimal(2**53 + 1)], [1.0]),
        ([Decimal(10**19 + 10**4)], [1.0]),
        ([Decimal("1.00000000000000000001")], [1.0]),
        ([Decimal(10**75)], [Decimal("0.5")]),
        ([1], ["1"]),
    ],
)
def test_ids_that_no_one_type_holds_are_refused_by_name(first, second, tmp_path):
    with pytest.raises(DataError, match="column 'key'"):
        ids_of(tmp_path, pa.array(first), pa.array(second))


@pytest.mark.parametrize(("kind", "base"), [(pa.decimal128(25, 0), 10**22), (pa.int64(), 2**60), (pa.uint64(), 2**63)])
def test_a_filter_tells_neighbouring_ids_apart(kind, base):
    ids = pa.array([base, base + 1, base + 2, None, 5], kind)

    def rows(operator, value):
        return Condition("key", operator, value).holds(ids).nonzero()[0].tolist()

    assert rows("==", str(base + 1)) == rows("==", f"{base + 1}.0") == [1]
    assert rows("in", [str(base + 2), "5", "-1", "0.5"]) == [2, 4]
    assert rows(">", str(base)) == rows(">=", f"{base}.5") == [1, 2]
    assert rows("<", f"{base}.5") == [0, 4]
    assert rows("<", "inf") == rows(">", "-1") == [0, 1, 2, 4]


def test_a_partition_key_too_long_for_a_float_stays_text(tmp_path):
    keys = ["12345678901234567.1", "12345678901234567.2"]
    for key in keys:
        write({"x": [1]}, tmp_path / f"key={key}" / "a.parquet")
    assert whole(tmp_path)["key"].to_pylist() == keys


def test_the_file_of_floats_is_blamed_for_long_ids_beside_it(tmp_path):
    with pytest.raises(DataError, match=r"1\.parquet: column 'key' is double, .* int64 values in .*0\.parquet"):
        ids_of(tmp_path, pa.array([2**60 + 1]), pa.array([1.0]))


def test_a_whole_decimal_is_the_id_of_its_integer():
    def hashes(values, kind=None):
        return id_hashes(pa.table({"key": pa.array(values, kind)}), ["key"]).tolist()

    assert hashes([7, 0, -300], pa.decimal128(20, 8)) == hashes([7, 0, -300])
    assert hashes([Decimal("7.50")]) == hashes(["7.50"])
    assert hashes(["7.00"]) != hashes([7])
