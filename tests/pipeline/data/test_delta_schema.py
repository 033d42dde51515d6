"""A Delta table's columns are those of its log. The logs here are written as other engines leave them."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline import DataError, load_model
from pipeline.config.schema import Data
from pipeline.data import fingerprint
from pipeline.data.dataset import open_dataset
from pipeline.splitting.sources import open_for_scoring
from tests.pipeline.data.tables import whole
from tests.samples import frame_of, noisy, write

FEATURES = ["timestampNtz", "typeWidening"]
NOON = dt.datetime(2025, 3, 1, 12)
NOON_UTC = NOON.replace(tzinfo=dt.UTC)


def state(path, columns, partition_by=(), widened_from=None):
    """Commit a schema."""
    changes = {name: [{"fromType": kind, "toType": columns[name]}] for name, kind in (widened_from or {}).items()}
    notes = {name: {"delta.typeChanges": change} for name, change in changes.items()}
    fields = [{"name": n, "type": kind, "nullable": True, "metadata": notes.get(n, {})} for n, kind in columns.items()]
    about = {"id": "t", "format": {"provider": "parquet", "options": {}}, "configuration": {}}
    about |= {"schemaString": json.dumps({"type": "struct", "fields": fields}), "partitionColumns": list(partition_by)}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": FEATURES, "writerFeatures": FEATURES}
    commit(path, {"protocol": protocol}, {"metaData": about})


def append(path, rows, keys=None, bounds=None, **options):
    number = len(list(path.glob("*.parquet")))
    file = write(rows, path / f"{number}.parquet", **options)
    added = {"path": file.name, "size": file.stat().st_size, "modificationTime": number, "dataChange": True}
    if bounds:
        added["stats"] = json.dumps({"numRecords": 1, "minValues": bounds, "maxValues": bounds})
    commit(path, {"add": added | {"partitionValues": keys or {}}})


def commit(path, *actions):
    (log := path / "_delta_log").mkdir(exist_ok=True)
    (log / f"{len(list(log.iterdir())):020}.json").write_text("\n".join(map(json.dumps, actions)))


def list_of(kind):
    return {"type": "array", "elementType": kind, "containsNull": True}


@pytest.mark.parametrize(
    ("stored", "stated", "kind", "value"),
    [
        (pa.array([7], pa.int8()), "long", pa.int64(), 7),
        (pa.array([7], pa.uint32()), "long", pa.int64(), 7),
        (pa.array([2**31 - 1], pa.int32()), "double", pa.float64(), 2**31 - 1),
        (pa.array([7], pa.int32()), "decimal(12,2)", pa.decimal128(12, 2), 7),
        (pa.array([0.5], pa.float32()), "double", pa.float64(), 0.5),
        (pa.array([Decimal(10**19 + 1)]), "decimal(30,4)", pa.decimal128(30, 4), 10**19 + 1),
        (pa.array([NOON.date()]), "timestamp_ntz", pa.timestamp("us"), NOON.replace(hour=0)),
        (pa.array([NOON], pa.timestamp("ms")), "timestamp", pa.timestamp("us", "UTC"), NOON_UTC),
        (pa.array([NOON_UTC], pa.timestamp("us", "Asia/Tokyo")), "timestamp", pa.timestamp("us", "UTC"), NOON_UTC),
        (pa.array([NOON_UTC]), "timestamp_ntz", pa.timestamp("us"), NOON),
        (
            pa.array([1999], pa.timestamp("ns")),
            "timestamp_ntz",
            pa.timestamp("us"),
            dt.datetime(1970, 1, 1, 0, 0, 0, 1),
        ),
        (pa.array([b"a"]), "string", pa.string(), "a"),
        (pa.array(["a"]).dictionary_encode(), "string", pa.string(), "a"),
        (pa.array([[1, 2]], pa.list_(pa.int32(), 2)), list_of("double"), pa.list_(pa.float64()), [1, 2]),
        (pa.nulls(1, pa.float64()), "string", pa.string(), None),
    ],
)
def test_a_column_has_the_type_of_the_log(stored, stated, kind, value, tmp_path):
    state(tmp_path, {"x": stated})
    append(tmp_path, {"x": stored})
    found = whole(tmp_path)["x"]
    assert (found.type, found.to_pylist()) == (kind, [value])


@pytest.mark.parametrize(
    ("stored", "stated"),
    [
        *[([1], "string"), ([1], "timestamp"), ([2], "boolean"), ([1.5], "long"), ([300], "byte"), ([NOON], "date")],
        *[([0.1], "float"), ([2**53 + 1], "double"), ([0.125], "decimal(5,2)"), ([Decimal("0.1")], "float")],
        ([[0.1]], list_of("float")),
        (pa.array([2**64 - 1], pa.uint64()), "long"),
    ],
)
def test_a_file_that_contradicts_the_log_is_refused_if_the_column_is_read(stored, stated, tmp_path):
    state(tmp_path, {"x": stated, "y": "long"})
    append(tmp_path, {"x": stored, "y": [1]})
    assert whole(tmp_path, ["y"])["y"].to_pylist() == [1]
    with pytest.raises(DataError, match=r"(?=.*0\.parquet).*column 'x'"):
        whole(tmp_path)


def test_any_file_may_lack_a_column_and_only_the_log_can_add_one(tmp_path):
    state(tmp_path, {"b": "long", "never": "date", "a": "string"})
    append(tmp_path, {"a": ["x"], "b": [1], "dropped": [1]})
    append(tmp_path, {"b": [2]})
    append(tmp_path, {"dropped": [3]})
    table, dataset = whole(tmp_path), open_dataset(str(tmp_path))
    assert table.schema == pa.schema({"b": pa.int64(), "never": pa.date32(), "a": pa.string()})
    assert table.to_pydict() == {"b": [1, 2, None], "never": [None] * 3, "a": ["x", None, None]}
    for role in ("data.label", "data.filters", "data.id", "data.time", "data.weight"):
        assert dataset.column("b", role).name == "b"
    with pytest.raises(DataError, match="no column 'dropped'"):
        dataset.column("dropped")


def test_names_match_in_any_letter_case(tmp_path):
    state(tmp_path, {"Size": "long"})
    for rows in ({"size": [1]}, {"Size": [2]}, {"SIZE": [9], "Size": [3]}):
        append(tmp_path, rows)
    assert whole(tmp_path).to_pydict() == {"Size": [1, 2, 3]}
    append(tmp_path, {"size": [4], "SIZE": [5]})
    with pytest.raises(DataError, match=r"3\.parquet has more than one column named 'Size'"):
        whole(tmp_path)


def test_partition_values_are_the_logs_even_if_a_file_has_the_column(tmp_path):
    columns = {"code": "string", "n": "decimal(25,0)", "at": "timestamp", "day": "timestamp_ntz", "x": "long"}
    state(tmp_path, columns, partition_by=list(columns)[:4])
    keys = {"code": "01", "n": str(10**22 + 1), "at": str(NOON), "day": "2025-03-01 00:00:00"}
    append(tmp_path, {"x": [1], "code": [1], "AT": [NOON.date()]}, keys)
    append(tmp_path, {"x": [2]}, dict.fromkeys(keys, ""))
    assert whole(tmp_path).sort_by("x").to_pylist() == [
        {"code": "01", "n": 10**22 + 1, "at": NOON_UTC, "day": NOON.replace(hour=0), "x": 1},
        dict.fromkeys(keys) | {"x": 2},
    ]


@pytest.mark.parametrize("condition", [["f", ">", 0.1], ["day", "==", "2025-03-01 00:00"], ["n", ">", 6.5]])
def test_statistics_from_before_a_widening_rule_out_no_row(condition, tmp_path):
    before = {"f": "float", "day": "date", "n": "integer"}
    state(tmp_path, before)
    rows = {"f": pa.array([0.1], pa.float32()), "day": [NOON.date()], "n": pa.array([7], pa.int32())}
    append(tmp_path, rows, bounds={"f": 0.1, "day": "2025-03-01", "n": 7})
    state(tmp_path, {"f": "double", "day": "timestamp_ntz", "n": "double"}, widened_from=before)
    assert open_for_scoring(str(tmp_path), Data(filters=[condition])).rows == 1


def test_the_fingerprint_follows_what_the_log_says_of_the_files_columns(tmp_path):
    def digest(columns):
        state(tmp_path, columns)
        ranges = fingerprint.byte_ranges(open_dataset(str(tmp_path)))
        return fingerprint.combine(map(fingerprint.digest_ranges, ranges))

    state(tmp_path, first := {"at": "timestamp", "x": "long"})
    append(tmp_path, {"at": [NOON], "x": [1]})
    assert digest(first) == digest(first | {"planned": "long"})
    assert len({digest(first), digest({"at": "timestamp"}), digest(first | {"at": "timestamp_ntz"})}) == 3


def test_the_commands_read_an_evolved_table_as_they_do_its_rows(train, cli, tmp_path):
    (path := tmp_path / "table").mkdir()
    rows = frame_of(*noisy(300, 2)).assign(key=range(300), at=pd.date_range("2025-01-01", periods=300, unit="us"))
    rows = rows.assign(shop=["a", "b", "c"] * 100, never=np.nan)
    columns = {"x0": "double", "x1": "double", "label": "long", "key": "decimal(25,0)", "at": "timestamp_ntz"}
    state(path, columns | {"shop": "string", "never": "double", "planned": list_of("double"), "due": "date"})
    old = rows[:200].assign(at=rows["at"].dt.date, leak=rows["label"]).rename(columns={"at": "AT", "x0": "X0"})
    append(path, old.drop(columns="never"))
    append(path, rows[200:].drop(columns=["x1", "shop", "never"]))
    rows.loc[200:, ["x1", "shop"]] = None
    settings = [filters := "data.filters=[[shop, not in, [c]]]", "data.id=key", "data.time=at", "data.test_last=50d"]
    settings += ["model.tol=1e-8", "preprocess.timestamps=calendar"]
    delta, plain = train(path, *settings), train(file := write(rows, tmp_path / "plain.parquet"), *settings)
    assert delta.metrics["dual_objective"] == pytest.approx(plain.metrics["dual_objective"])

    uri, kept = delta.result["model_uri"], rows[rows["shop"] != "c"]
    assert cli("evaluate", uri, path, filters).metrics == cli("evaluate", uri, file, filters).metrics
    cli("predict", uri, path, tmp_path / "out.parquet", filters)
    predicted = pd.read_parquet(tmp_path / "out.parquet")
    assert predicted["key"].tolist() == kept["key"].tolist()
    np.testing.assert_allclose(predicted["score"], load_model(uri).outputs(kept)["score"])
