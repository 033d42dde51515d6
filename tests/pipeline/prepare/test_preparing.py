"""The holdout, the preprocessing, and the same rules at prediction."""

from contextlib import closing

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from pipeline.cluster.engine import Threads
from pipeline.cluster.partitioning import join
from pipeline.config.loading import load_config
from pipeline.data.dataset import open_dataset
from pipeline.data.types import SPARK_VECTOR
from pipeline.errors import DataError
from pipeline.prepare.preparing import prepare
from pipeline.prepare.roles import training_roles
from pipeline.prepare.targets import Classes
from svm_core.stored.frames import columns_of
from tests.samples import frame_of, messy, noisy, write


def prepared(location, *settings):
    """The preprocessor, and the training rows."""
    config, dataset = load_config(settings), open_dataset(str(location))
    with closing(Threads()) as engine:
        found = prepare(engine, dataset, training_roles(dataset, config.data), Classes(config.data.label), config)
    return found.training.preprocessor, join(
        [block for chunk in found.chunks for block in found.training.blocks(chunk)]
    )


def training_rows(location, *settings):
    return set(prepared(location, *settings)[1]["row_ids"].tolist())


def test_the_holdout_follows_the_seed_and_not_the_chunks_or_new_files(tmp_path, monkeypatch):
    frame = frame_of(*noisy(10_000))
    frame.iloc[5000:6000], frame.iloc[9000:, :5] = frame.iloc[:1000], 0  # with copies, and with common values
    rows = training_rows(write(frame, tmp_path / "one" / "b.parquet"))
    assert len(rows) == pytest.approx(8000, abs=200)
    assert len(rows & training_rows(tmp_path / "one", "seed=1")) == pytest.approx(6400, abs=200)
    monkeypatch.setattr("pipeline.data.chunks.MOST_BATCH_ROWS", 1024)
    assert training_rows(write(frame[frame.columns[::-1]], tmp_path / "two.parquet", row_group_size=777)) == rows
    write(frame_of(*noisy(300, seed=1)), tmp_path / "one" / "a.parquet")
    assert {row - 300 for row in training_rows(tmp_path / "one") if row >= 300} == rows


def test_a_table_of_few_distinct_rows_keeps_every_pattern_on_both_sides(tmp_path):
    X = np.random.default_rng(0).integers(0, 2, (4000, 2))
    kept = np.isin(np.arange(4000), list(training_rows(write(frame_of(X, X[:, 0] ^ X[:, 1]), tmp_path / "a.parquet"))))
    shares = pd.Series(kept).groupby(X @ [1, 2]).mean()
    assert shares.between(0.7, 0.9).all()


def test_an_id_keeps_its_side_whatever_else_changes(tmp_path):
    frame = frame_of(*noisy(2000)).assign(key=np.arange(2000))
    before = training_rows(write(frame, tmp_path / "a.parquet"), "data.id=key")
    later = frame_of(*noisy(3000, seed=1)).assign(key=np.arange(3000).astype(str)).sample(frac=1, random_state=0)
    ids = prepared(write(later, tmp_path / "b.parquet"), "data.id=key")[1]["ids"]["key"].to_pylist()
    assert {int(key) for key in ids if int(key) < 2000} == before


@pytest.mark.parametrize(("scale", "scaler"), [("standard", StandardScaler()), ("minmax", MinMaxScaler((-1, 1)))])
def test_scaling_and_imputation_come_from_the_training_rows_alone(tmp_path, monkeypatch, scale, scaler):
    monkeypatch.setattr("pipeline.data.chunks.MOST_BATCH_ROWS", 1024)
    X, y = noisy(5000)
    X[:, 0], X[::7, 1] = X[:, 0] + 1e8, np.nan
    steps, block = prepared(
        write(frame_of(X, y), tmp_path / "a.parquet", row_group_size=900), f"preprocess.scale={scale}"
    )
    rows = X[block["row_ids"]]
    expected = scaler.fit_transform(np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows))
    np.testing.assert_allclose(steps.scaling.apply(block["X"]), expected, atol=1e-6)


def test_categories_rare_values_nulls_and_unseen_ones(tmp_path):
    frame = pd.DataFrame(
        {"c": ["b"] * 5 + ["a"] * 4 + ["r", "s", None], "d": ["x", "y"] * 6, "same": 0.2, "label": [0, 1] * 6}
    )
    steps, _ = prepared(write(frame, tmp_path / "a.parquet"), "data.holdout=0", "preprocess.max_categories=2")
    new = pd.DataFrame({"same": [0.2, 9, 0.2, 0.2], "d": ["y", "new", None, "x"], "c": ["a", "r", "new", None]})
    expected = [[1, 0, 0, 0, 0, 1, 0], [0, 0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0, 0]]
    np.testing.assert_array_equal(steps.transform(columns_of(new, steps.inputs)), expected)


def test_columns_that_cannot_be_features_are_named_and_left_out(tmp_path, caplog):
    frame = messy().assign(empty=np.nan, nothing=None, story=[f"{at % 150} " + "word " * 20 for at in range(600)])
    steps, _ = prepared(write(frame, tmp_path / "a.parquet"), "data.exclude=flag")
    assert [spec.name for spec in steps.inputs] == ["size", "colour", "shape", "count"]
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
    thin = train(
        write({"v": spark(wide), "label": y}, tmp_path / "a.parquet"),
        "data.holdout=0",
        "model.gamma=0.02",
        "model.tol=1e-7",
    )
    full = train(
        write(frame_of(X.toarray(), y), tmp_path / "b.parquet"), "data.holdout=0", "model.gamma=0.02", "model.tol=1e-7"
    )
    assert thin.metrics["dual_objective"] == pytest.approx(full.metrics["dual_objective"], rel=1e-9)
    assert ["preprocess.scale=none" in each.log for each in (thin, full)] == [True, False]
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


@pytest.mark.parametrize(
    "labels",
    [pa.array([False, True]), pa.array([-1, 1], pa.int8()), pa.array([2.0, 10.0], pa.float32()), pa.array(["01", "1"])],
    ids=lambda a: str(a.type),
)
def test_labels_come_back_in_their_type_and_null_ones_are_counted(train, cli, tmp_path, labels):
    X, y = noisy(200, noise=0)
    data = write(
        {"a": X[:, 0], "b": X[:, 1], "label": labels.take(pa.array(y, mask=np.arange(200) < 7))}, tmp_path / "a.parquet"
    )
    outcome = train(data, "data.holdout=0", "model.type=lda", f"model.class_weight={{{labels[0].as_py()!s}: 1.1}}")
    assert (outcome.metrics["null_label_rows"], outcome.metrics["train_rows"]) == (7, 193)
    assert "7 row(s) have a null" in outcome.log
    cli("predict", outcome.result["model_uri"], data, tmp_path / "out.parquet")
    predicted = pq.read_table(tmp_path / "out.parquet")["prediction"]
    assert (predicted.type, set(predicted.to_pylist())) == (labels.type, set(labels.to_pylist()))
    served = mlflow.pyfunc.load_model(outcome.result["model_uri"]).predict(pd.read_parquet(data))["prediction"]
    pd.testing.assert_series_equal(served, predicted.to_pandas(), check_names=False)


def test_predict_keeps_order_and_ids_and_appears_whole_or_not_at_all(train, cli, cluster, tmp_path):
    uri = train(write(messy(), tmp_path / "train.parquet"), "data.id=key").result["model_uri"]
    frame, out = messy(12_000, seed=1), tmp_path / "out" / "scores.parquet"
    for part, rows in ((1, frame[:9000]), (2, frame[:0]), (10, frame[9000:][frame.columns[::-1]])):
        write(rows, tmp_path / "in" / f"part-{part}.parquet")
    cli("predict", uri, tmp_path / "in", out, f"cluster.address={cluster.scheduler_address}")
    expected = mlflow.pyfunc.load_model(uri).predict(frame).assign(key=frame["key"])
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected)

    write(frame[:5].assign(size=np.inf), tmp_path / "in" / "part-11.parquet")
    assert "part-11.parquet: column 'size'" in cli("predict", uri, tmp_path / "in", out, code=3).error
    assert "'colour'" in cli("predict", uri, write(frame.drop(columns="colour"), tmp_path / "b"), out, code=3).error
    assert "'size'" in cli("evaluate", uri, write(frame.assign(size="big"), tmp_path / "c"), code=3).error
    assert "input" in cli("predict", uri, out, out, code=2).error
    assert list(out.parent.iterdir()) == [out]
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected)

    assert cli("predict", uri, tmp_path / "in" / "part-2.parquet", out).result["rows"] == 0
    assert list(pd.read_parquet(out).columns) == ["prediction", "score", "key"]
    frame[:500].to_csv(tmp_path / "rows.csv", index=False)
    cli("convert", tmp_path / "rows.csv", tmp_path / "rows.parquet")
    cli("predict", uri, tmp_path / "rows.parquet", out)
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected[:500])


@pytest.mark.parametrize("role", ["id", "label"])
def test_an_id_or_label_that_widening_would_round_is_refused(train, tmp_path, role):
    names = {"key": np.arange(40), "label": np.arange(40) % 2}
    column = "key" if role == "id" else "label"
    write({"x": np.arange(40.0), **names, column: names[column] + 2**60}, tmp_path / "data" / "ints.parquet")
    write({"x": np.arange(40.0), **names, column: names[column] * 1.0}, tmp_path / "data" / "floats.parquet")
    assert f"ints.parquet: column '{column}'" in train(tmp_path / "data", "data.id=key", code=3).error


def test_a_held_out_label_that_training_lacks_is_reported(train, tmp_path):
    keys = np.arange(200)
    held = ~np.isin(
        keys, list(training_rows(write({"key": keys, "x": keys, "label": keys % 2}, tmp_path / "a"), "data.id=key"))
    )
    labels = np.where(keys == keys[held][0], 2, keys % 2)
    outcome = train(write({"key": keys, "x": labels + keys / 1000, "label": labels}, tmp_path / "a"), "data.id=key")
    assert "1 row(s) with a label that the model lacks" in outcome.log
    assert outcome.metrics["test_accuracy"] == pytest.approx(1 - 1 / held.sum())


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
