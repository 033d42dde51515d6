"""From columns to features: scaling, imputing, categories and vectors."""

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from pipeline.data.types import SPARK_VECTOR
from pipeline.errors import DataError
from svm_core.stored.frames import columns_of
from tests.pipeline.prepared import prepared
from tests.samples import frame_of, messy, noisy, write


@pytest.mark.parametrize(("scale", "scaler"), [("standard", StandardScaler()), ("minmax", MinMaxScaler((-1, 1)))])
def test_scaling_and_imputation_come_from_the_training_rows_alone(tmp_path, monkeypatch, scale, scaler):
    monkeypatch.setattr("pipeline.data.chunks.MOST_BATCH_ROWS", 1024)
    X, y = noisy(5000)
    X[:, 0], X[::7, 1] = X[:, 0] + 1e8, np.nan
    preprocessor, block = prepared(
        write(frame_of(X, y), tmp_path / "a.parquet", row_group_size=900), f"preprocess.scale={scale}"
    )
    rows = X[block["row_ids"]]
    expected = scaler.fit_transform(np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows))
    np.testing.assert_allclose(preprocessor.scaling.apply(block["X"]), expected, atol=1e-6)


def test_categories_rare_values_nulls_and_unseen_ones(tmp_path):
    frame = pd.DataFrame(
        {"c": ["b"] * 5 + ["a"] * 4 + ["r", "s", None], "d": ["x", "y"] * 6, "same": 0.2, "label": [0, 1] * 6}
    )
    preprocessor, _ = prepared(write(frame, tmp_path / "a.parquet"), "data.holdout=0", "preprocess.max_categories=2")
    new = pd.DataFrame({"same": [0.2, 9, 0.2, 0.2], "d": ["y", "new", None, "x"], "c": ["a", "r", "new", None]})
    expected = [[1, 0, 0, 0, 0, 1, 0], [0, 0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0, 0]]
    np.testing.assert_array_equal(preprocessor.transform(columns_of(new, preprocessor.inputs)), expected)


def test_columns_that_cannot_be_features_are_named_and_left_out(tmp_path, caplog):
    frame = messy().assign(empty=np.nan, nothing=None, story=[f"{at % 150} " + "word " * 20 for at in range(600)])
    preprocessor, _ = prepared(write(frame, tmp_path / "a.parquet"), "data.exclude=flag", "model.kernel=rbf")
    assert [spec.name for spec in preprocessor.inputs] == ["size", "colour", "shape", "count"]
    assert sorted(record.args[0] for record in caplog.records) == ["empty", "key", "nothing", "seen", "story"]
    with pytest.raises(DataError, match=r"'seen' in data\.features"):
        prepared(tmp_path, "data.features=size,seen")


def spark(X):
    rows = [
        {"type": 0, "size": X.shape[1], "indices": row.indices, "values": row.data}
        for row in (X[[at]] for at in range(X.shape[0]))
    ]
    return pa.array(rows, SPARK_VECTOR)


def test_sparse_vectors_stay_sparse_from_file_to_served_model(train, tmp_path):
    X = sparse.random_array((300, 40), density=0.1, rng=0, format="csr")
    y, wide = X @ np.arange(-20, 20) > 0, sparse.csr_array((X.data, X.indices * 50_000, X.indptr), (300, 2_000_000))
    settings = ("data.holdout=0", "model.gamma=0.02", "model.tol=1e-7", "preprocess.scale=standard")
    thin = train(write({"v": spark(wide), "label": y}, tmp_path / "a.parquet"), *settings)
    full = train(write(frame_of(X.toarray(), y), tmp_path / "b.parquet"), *settings)
    assert thin.metrics["dual_objective"] == pytest.approx(full.metrics["dual_objective"], rel=1e-9)
    models = [mlflow.pyfunc.load_model(each.result["model_uri"]) for each in (thin, full)]
    assert sparse.issparse(models[0].get_raw_model().classifier.machine.vectors)
    scores = [
        model.predict(pd.read_parquet(tmp_path / f"{name}.parquet"))["score"]
        for model, name in zip(models, "ab", strict=True)
    ]
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_too_many_features_are_refused(tmp_path):
    data = write(
        {"v": pa.FixedSizeListArray.from_arrays(np.ones(4 * 100_001, np.int8), 100_001), "label": [0, 1] * 2},
        tmp_path / "a",
    )
    with pytest.raises(DataError, match=r"limit of 100,000.*'v'"):
        prepared(data, "data.holdout=0")


def test_batch_and_served_models_find_a_category_that_arrives_as_a_number(train, cli, tmp_path):
    text = pd.DataFrame(
        {
            "zip": np.resize(["01234", "90210", "00501"], 120),
            "member": np.resize(["True", "False"], 120),
            "dose": np.resize(["1.0", "2.50", "10", "1e3", "0.1"], 120),
            "twins": np.resize(["07", "007", "8", "8"], 120),
        }
    ).assign(label=np.random.default_rng(0).integers(0, 2, 120))
    uri = train(write(text, tmp_path / "text.parquet"), "data.holdout=0").result["model_uri"]
    model = mlflow.pyfunc.load_model(uri)
    parsed = text.astype({"zip": int, "dose": float}).assign(member=text["member"] == "True")
    cli("predict", uri, write(parsed, tmp_path / "parsed.parquet"), tmp_path / "out.parquet")
    for scores in (pd.read_parquet(tmp_path / "out.parquet"), model.predict(parsed)):
        pd.testing.assert_frame_equal(scores, model.predict(text))
    unclear = write(parsed.astype({"twins": int}), tmp_path / "unclear.parquet")
    assert "any of ['007', '07']" in cli("predict", uri, unclear, tmp_path / "out.parquet", code=3).error


def test_a_blank_column_may_have_any_type(train, cli, tmp_path):
    day, blanks = messy(100, seed=1), {"colour": pa.float64(), "size": pa.string(), "seen": pa.int32()}
    clean = pa.Table.from_pandas(pd.concat([messy(), day.assign(**dict.fromkeys(blanks))], ignore_index=True))
    odd = pa.table({name: pa.nulls(100, blanks[name]) if name in blanks else day[name] for name in day})
    write(messy(), tmp_path / "days" / "1")
    write(odd, tmp_path / "days" / "2", row_group_size=30)
    expected, found = (train(data, "data.id=key") for data in (write(clean, tmp_path / "clean"), tmp_path / "days"))
    assert found.metrics["dual_objective"] == pytest.approx(expected.metrics["dual_objective"], rel=1e-9)
    cli("predict", found.result["model_uri"], tmp_path / "days" / "2", tmp_path / "odd.out")
    cli("predict", found.result["model_uri"], write(clean[600:], tmp_path / "day"), tmp_path / "clean.out")
    pd.testing.assert_frame_equal(*(pd.read_parquet(tmp_path / f"{name}.out") for name in ("odd", "clean")))

    one_value = odd.set_column(odd.column_names.index("size"), "size", pa.array([None] * 99 + ["big"]))
    write(one_value, tmp_path / "days" / "3", row_group_size=30)
    assert "column 'size' is string" in train(tmp_path / "days", code=3).error


def test_a_pandas_period_is_a_feature_only_if_asked_for(train, cli, tmp_path):
    frame = messy().assign(day=lambda frame: frame["seen"].dt.to_period("D"))
    data = write(frame, tmp_path / "a")
    assert "column 'day' is left out: its type, period" in train(data, "model.type=lda").log
    uri = train(data, "model.type=lda", "data.features=day,size").result["model_uri"]
    cli("predict", uri, data, tmp_path / "out")
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(uri).predict(frame), pd.read_parquet(tmp_path / "out"))
