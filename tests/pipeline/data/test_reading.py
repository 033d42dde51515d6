"""Parquet as people save it."""

import runpy
import shutil
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow.parquet import encryption
from sklearn.datasets import load_breast_cancer

from pipeline import read_parquet
from pipeline.data import fingerprint
from pipeline.data.chunks import WINDOW, plan_chunks
from pipeline.data.columns import distinct, numbers
from pipeline.data.dataset import open_dataset
from pipeline.data.types import SPARK_VECTOR, kind_of
from pipeline.errors import DataError
from svm_core import SVC
from tests.samples import SHARED, frame_of, messy, noisy, shared, write

MAKER = SHARED / "parquet-forms" / "make_forms.py"
FORMS = runpy.run_path(str(MAKER)) if MAKER.exists() else {"FORMS": {}}
FAULTS = {
    "truncated": ["part-1.parquet"],
    "missing_column": ["part-1.parquet", "mean_texture"],
    "missing_column_first": ["part-0.parquet", "mean_texture"],
    "infinite_value": ["part-1.parquet", "mean_texture"],
    "one_class": ["'label'"],
    "zero_rows": ["no rows"],
}


def whole(location, names=None):
    dataset = open_dataset(str(location))
    schema = dataset.schema(names or list(dataset.columns))
    return pa.concat_tables(
        batch.table for chunk in plan_chunks(dataset, WINDOW, WINDOW) for batch in chunk.batches(schema)
    )


@pytest.mark.parametrize(("group", "form"), FORMS["FORMS"])
def test_each_form_trains_to_the_clean_objective_or_names_its_fault(train, tmp_path, group, form):
    FORMS["FORMS"][group, form](FORMS["clean_table"](), tmp_path)
    if group == "forms_bad":
        error = train(tmp_path, code=3).error
        assert [word for word in FAULTS[form] if word not in error] == []
        return
    X, y = load_breast_cancer(return_X_y=True)
    clean = SVC(tol=1e-8).fit((X - X.mean(axis=0)) / X.std(axis=0), y).dual_objective_
    found = train(tmp_path, "data.holdout=0", "model.tol=1e-8").metrics
    assert (found["train_rows"], found["n_features"], found["dual_objective"]) == (
        569,
        30,
        pytest.approx(clean, rel=1e-10),
    )


@pytest.mark.parametrize("name", sorted(path.name for path in SHARED.glob("parquet-testing/*.parquet")))
def test_apaches_test_files_give_pyarrows_values(name):
    expected, found = pq.read_table(path := shared(f"parquet-testing/{name}")), whole(path)
    assert found.column_names == expected.column_names
    for column, theirs in zip(found.columns, expected.columns, strict=True):
        values = theirs.to_pylist()
        if kind_of(column.type) == "number":
            np.testing.assert_array_equal(
                numbers(column), [np.nan if value is None else float(value) for value in values]
            )
        elif kind_of(column.type) == "category":
            codes, names = distinct(column)
            assert [names[code] if code >= 0 else None for code in codes] == values
        elif pa.types.is_timestamp(column.type):  # all are INT96, which pyarrow reads without its zone
            assert column.type.tz == "UTC"
            assert column.cast(theirs.type).equals(theirs)
        else:
            assert column.equals(theirs)


@given(
    files=st.lists(st.tuples(st.integers(0, 6000), st.integers(100, 7000)), min_size=1, max_size=4),
    batch=st.integers(1, 3),
    chunk=st.integers(1, 5),
    cuts=st.integers(1, 4),
)
def test_chunks_give_every_row_once_in_order_and_in_whole_windows(tmp_path_factory, files, batch, chunk, cuts):
    folder, edges = tmp_path_factory.mktemp("rows"), np.cumsum([0, *(rows for rows, _ in files)])
    for number, (_, group) in enumerate(files):
        write({"row": np.arange(edges[number], edges[number + 1])}, folder / f"{number}.parquet", row_group_size=group)
    dataset, seen = open_dataset(str(folder), allow_empty=True), []
    for each in plan_chunks(dataset, batch * WINDOW, chunk * WINDOW, cuts):
        for found in each.batches(dataset.schema(["row"])):
            assert len(found) <= 2 * batch * WINDOW
            assert all(span.start % WINDOW == 0 for span in found.spans)
            assert found.table["row"].to_pylist() == found.row_ids.tolist()
            seen += found.row_ids.tolist()
    assert seen == list(range(edges[-1]))


def test_small_files_are_packed(tmp_path):
    for number in range(300):
        write({"row": [number]}, tmp_path / f"part-{number}.parquet")
    assert len(plan_chunks(open_dataset(str(tmp_path)), WINDOW, WINDOW)) == 2
    assert whole(tmp_path)["row"].to_pylist() == list(range(300))


def test_globs_hidden_files_and_folder_values(tmp_path):
    for number, name in enumerate(
        [
            "k=01/n=1/a",
            "k=1/n=2/b.parquet",
            "k=a%2Fb/n=10/c.parquet",
            "k=__HIVE_DEFAULT_PARTITION__/n=3/d",
            "_temporary/0/e",
            "k=1/.f",
        ]
    ):
        write({"row": [number]}, tmp_path / name)
    (tmp_path / "README.md").write_text("notes")
    assert whole(tmp_path).sort_by("row").to_pydict() == {
        "row": [0, 1, 2, 3],
        "k": ["01", "1", "a/b", None],
        "n": [1, 2, 10, 3],
    }
    assert whole(tmp_path / "**" / "*.parquet")["row"].to_pylist() == [1, 2]
    assert whole(tmp_path / "k=*1")["row"].to_pylist() == [0, 1]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.array([1], pa.int8()), pa.array([1.5]), [1, 1.5]),
        (pa.array([0.5], pa.float32()), pa.array([2**24 + 1]), [0.5, 2**24 + 1]),
        (pa.array([255], pa.uint8()), pa.array([-1], pa.int8()), [255, -1]),
        (pa.array([Decimal("0.07")]), pa.array([Decimal("123.4567")]), [0.07, 123.4567]),
        (pa.nulls(1), pa.array(["a"]).dictionary_encode(), [None, "a"]),
        (pa.array([[1, 2]]), pa.array([[0.5, 1]], pa.list_(pa.float32(), 2)), [[1, 2], [0.5, 1]]),
    ],
)
def test_drifting_types_keep_their_values(tmp_path, first, second, expected):
    write({"x": first}, tmp_path / "1")
    write({"x": second}, tmp_path / "2")
    assert whole(tmp_path)["x"].to_pylist() == expected


def test_spark_vectors_may_mix_sparse_dense_and_lists(tmp_path):
    rows = [{"type": 0, "size": 3, "indices": [2, 0], "values": [3.0, 1.0]}, {"type": 1, "values": [4.0, 5.0, 6.0]}]
    write({"v": pa.array(rows * 2, SPARK_VECTOR), "label": [0, 1] * 2}, tmp_path / "1")
    write({"v": [[7, 8, 9]], "label": [0]}, tmp_path / "2")
    np.testing.assert_array_equal(
        read_parquet(tmp_path)[0].compute().toarray(), [[1, 0, 3], [4, 5, 6]] * 2 + [[7, 8, 9]]
    )


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (pa.array(["1", "2"]), r"'v' is string in .*2\.parquet"),
        (pa.array([[1.0, 2.0], [3.0]]), r"2\.parquet: column 'v' has lists of different lengths"),
        (pa.array([[1.0], [3.0]]), r"2\.parquet: column 'v' has 1 values"),
        (
            pa.array([{"type": 0, "size": 2, "indices": [2], "values": [1.0]}] * 2, SPARK_VECTOR),
            r"2\.parquet: column 'v' has a sparse index outside",
        ),
        (
            pa.array([{"type": 0, "size": 2, "indices": [1, 1], "values": [1.0, 1.0]}] * 2, SPARK_VECTOR),
            "repeats an index",
        ),
    ],
)
def test_a_column_that_cannot_be_read_names_its_file(tmp_path, second, message):
    write({"v": [[1.0, 2.0]], "label": [0]}, tmp_path / "1.parquet")
    write({"v": second, "label": [0, 1]}, tmp_path / "2.parquet")
    with pytest.raises(DataError, match=message):
        read_parquet(tmp_path)[0].compute()


def test_a_named_pandas_index_is_no_feature(tmp_path):
    frame = frame_of(*noisy(10)).set_index(pd.Index(np.arange(10) ** 2, name="customer"))
    assert read_parquet(write(frame, tmp_path / "a.parquet"))[0].shape == (10, 5)


def test_a_file_rewritten_after_its_footer_was_read_is_an_error(tmp_path):
    X, _ = read_parquet(write(frame_of(*noisy(50)), tmp_path / "a.parquet"))
    write(frame_of(*noisy(50, seed=1)), tmp_path / "a.parquet")
    with pytest.raises(DataError, match=r"a\.parquet changed"):
        X.compute()


def test_the_fingerprint_follows_content_alone(tmp_path):
    def digest(path):
        return fingerprint.combine(map(fingerprint.digest_ranges, fingerprint.byte_ranges(open_dataset(str(path)))))

    frame = frame_of(*noisy(30_000))
    original = write(frame, tmp_path / "a.parquet")
    frame.loc[[29_000, 29_001], "x0"] = frame.loc[[29_001, 29_000], "x0"].to_numpy()
    assert (
        digest(shutil.copy(original, tmp_path / "copy"))
        == digest(original)
        != digest(write(frame, tmp_path / "b.parquet"))
    )


def test_training_on_text_prints_the_convert_command(train, tmp_path):
    (tmp_path / "my rows.csv").write_text("x,label\n1,0\n")
    for location in (tmp_path, tmp_path / "my rows.csv"):
        assert (
            f"svm-pipeline convert '{tmp_path}/my rows.csv' '{tmp_path}/my rows.parquet'"
            in train(location, code=3).error
        )


def test_a_column_name_that_is_not_utf_8_names_its_file(train, tmp_path):
    path = write({"caf_": [1.0, 2.0], "label": [0, 1]}, tmp_path / "old.parquet", store_schema=False)
    path.write_bytes(path.read_bytes().replace(b"caf_", b"caf\xe9"))
    assert "old.parquet: 'utf-8'" in train(path, code=3).error


def test_an_encrypted_column_is_an_error_only_if_it_is_needed(train, tmp_path):
    class Keys(encryption.KmsClient):
        def wrap_key(self, key, name):
            return key.hex()

    settings = encryption.EncryptionConfiguration("footer", column_keys={"own": ["key"]}, plaintext_footer=True)
    keys = encryption.CryptoFactory(lambda _: Keys()).file_encryption_properties(
        encryption.KmsConnectionConfig(), settings
    )
    write(pa.Table.from_pandas(messy()), tmp_path / "locked", encryption_properties=keys)
    write(messy(seed=1).assign(key=1.5), tmp_path / "open")
    assert train(tmp_path, "data.exclude=key", "data.holdout=0", "model.type=lda").metrics["train_rows"] == 1200
    assert "locked" in train(tmp_path / "locked", code=3).error


@pytest.mark.parametrize("column", ["town", "label", "key"])
def test_text_that_is_not_utf_8_names_its_file_and_column(train, tmp_path, column):
    good = {"town": ["a", "b"] * 20, "label": ["x", "y"] * 20, "key": list(map(str, range(40)))}
    write(good, tmp_path / "1")
    write(good | {column: pa.array([b"caf\xe9", b"tea"] * 20).view(pa.string())}, tmp_path / "2")
    assert f"/2: column '{column}' has text that is not UTF-8" in train(tmp_path, "data.id=key", code=3).error
