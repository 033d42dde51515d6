"""Parquet as other tools write it."""

import runpy

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.parquet import encryption
from sklearn.datasets import load_breast_cancer

from pipeline import read_parquet
from pipeline.data.columns import distinct, numbers
from pipeline.data.types import kind_of
from svm_core import SVC
from tests.pipeline.data.tables import whole
from tests.samples import SHARED, frame_of, messy, noisy, shared, write

MAKER = SHARED / "parquet-forms" / "make_forms.py"
FORMS = runpy.run_path(str(MAKER)) if MAKER.exists() else {"FORMS": {}}
FAULTS = {
    "truncated": ["part-1.parquet"],
    "infinite_value": ["part-1.parquet", "mean_texture"],
    "one_class": ["'label'"],
    "zero_rows": ["no rows"],
}
GAPS = {"missing_column": "part-1.parquet", "missing_column_first": "part-0.parquet"}  # the last file has the column


def test_duckdbs_null_folder_binary_views_and_bare_sparse_vectors_train(train, cli, tmp_path):
    X, y = noisy(300, 4)
    vectors = pa.array([{"indices": [0, 1, 2 + at % 7], "values": row[:3].tolist()} for at, row in enumerate(X)])
    table = pa.table({"v": vectors, "kind": pa.array([b"a", b"b"] * 150, pa.binary_view())})
    for value, part in ((0, np.flatnonzero(y == 0)), (1, np.flatnonzero(y == 1)), ("NULL", np.arange(15))):
        write(
            pa.concat_tables(table.slice(at, 1) for at in part).combine_chunks(),
            tmp_path / f"in/label={value}/a.parquet",
        )
    outcome = train(tmp_path / "in", "preprocess.scale=none")
    assert (outcome.metrics["null_label_rows"], outcome.metrics["n_features"], outcome.result["positive"]) == (
        15,
        11,
        1,
    )
    cli("predict", outcome.result["model_uri"], write(table, tmp_path / "new.parquet"), tmp_path / "out.parquet")
    assert np.mean(pd.read_parquet(tmp_path / "out.parquet")["prediction"] == y) > 0.8


@pytest.mark.parametrize(("group", "form"), FORMS["FORMS"])
def test_each_form_trains_to_the_clean_objective_or_names_its_fault(train, tmp_path, group, form):
    FORMS["FORMS"][group, form](FORMS["clean_table"](), tmp_path)
    if form in GAPS:
        log = train(tmp_path, command="check").log
        assert f"'mean_texture' is missing from 1 older file(s), such as {tmp_path / GAPS[form]}" in log
        return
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


def test_a_named_pandas_index_is_no_feature(tmp_path):
    frame = frame_of(*noisy(10)).set_index(pd.Index(np.arange(10) ** 2, name="customer"))
    assert read_parquet(write(frame, tmp_path / "a.parquet"))[0].shape == (10, 5)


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
