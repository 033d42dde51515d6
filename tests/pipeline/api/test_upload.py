"""Frames as a job's data."""

import os
import pickle
import time

import dask
import dask.dataframe as dd
import mlflow
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster

from pipeline import ConfigError, DataError, Job, load_model
from pipeline.api.upload import uploaded
from pipeline.config.schema import Config
from pipeline.data.chunks import WINDOW, plan_chunks
from pipeline.data.dataset import dataset_of
from tests.processes import wait_until
from tests.samples import frame_of, noisy, write


def rows(count=300, seed=0):
    frame = frame_of(*noisy(count, 3, seed=seed))
    frame.loc[::7, "x1"] = np.nan
    plans = np.resize(["basic", "pro", None], count)
    return frame.assign(
        plan=plans, code=pd.Categorical(np.resize(["1", "2"], count)), key=np.arange(count) + 10**6 * seed
    )


@pytest.fixture
def job(name, tracking):
    def make(train, client=None, **data):
        config = {"data": {"train": train, "id": "key", **data}, "model": {"C": 1, "tol": 1e-7}}
        return Job(config | {"mlflow": {"experiment": name, "model_name": name}}, client)

    return make


def scores(result):
    return load_model(result.model_uri).outputs(rows(seed=2))["score"]


def test_a_frame_gives_the_model_of_its_parquet_and_is_known_by_its_rows(job, tmp_path):
    frame, spill = rows(), tmp_path / "spill"
    spill.mkdir()
    with dask.config.set({"temporary-directory": str(spill)}):
        result = job(frame).train()
    assert not os.listdir(spill)
    assert not [file for file in psutil.Process().open_files() if str(spill) in file.path]
    pd.testing.assert_frame_equal(frame, rows())
    np.testing.assert_array_equal(scores(result), scores(job(write(frame, tmp_path / "a.parquet")).train()))

    again = job(pd.concat([frame[:100], frame[100:]], ignore_index=True))
    assert (again.train().status, again.train().metrics) == ("skipped", result.metrics)
    frame.loc[299, "x0"] += 1e-9
    assert job(frame).train().status == "trained"


@pytest.mark.slow
def test_every_kind_of_frame_gives_one_model(job, tmp_path):
    train, test = rows(), rows(seed=1)
    expected = job(write(train, tmp_path / "a.parquet"), test=write(test, tmp_path / "b.parquet")).train()
    for convert in (pl.from_pandas, pa.table, lambda frame: dd.from_pandas(frame, npartitions=3)):
        result = job(convert(train), test=convert(test)).train()
        assert result.metrics["test_accuracy"] == expected.metrics["test_accuracy"]
        np.testing.assert_allclose(scores(result), scores(expected), atol=1e-5)
        assert job(convert(train), test=convert(test)).train().status == "skipped"


@pytest.mark.slow
def test_frames_on_a_cluster_leave_nothing_there(job, cluster, tmp_path):
    train, test = rows(3000), rows(seed=1)
    expected = job(write(train, tmp_path / "a.parquet"), test=test, filters=[["x0", "<", 1]]).train()
    with Client(cluster, set_as_default=False) as client:
        persisted = client.persist(dd.from_pandas(train, npartitions=5))
        result = job(persisted, client, test=test, filters=[["x0", "<", 1]]).train()
        with pytest.raises(ConfigError, match="give Job its client"):
            job(persisted).check()
        del persisted
        wait_until(lambda: not any(client.has_what().values()))
    np.testing.assert_allclose(scores(result), scores(expected), atol=1e-5)


def read(chunk, schema):
    return pa.concat_tables(batch.table for batch in chunk.batches(schema))["x"].to_pylist()


@pytest.mark.slow
def test_a_worker_finds_a_piece_on_another_and_waits_for_a_lost_one():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    frame = dd.from_map(lambda at: pd.DataFrame({"x": np.arange(5000) + 5000 * at}), range(4))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **loopback) as local,
        Client(local, set_as_default=False) as client,
        uploaded({"rows": frame}, Config(), client) as (files, _),
    ):
        dataset = dataset_of("rows", files["rows"])
        (chunk,) = plan_chunks(dataset, WINDOW, 10**6)
        assert len(pickle.dumps(chunk)) < 2000
        reader, other = client.nthreads()
        assert client.has_what()[other]

        def on_reader():
            return client.submit(read, chunk, dataset.schema(["x"]), workers=[reader], pure=False, priority=9)

        assert on_reader().result(60) == list(range(20_000))
        busy = client.submit(time.sleep, 2, workers=[reader], priority=99)
        waiting = on_reader()
        client.sync(local.scheduler.remove_worker, other, stimulus_id="test")
        assert waiting.result(60) == list(range(20_000))
        busy.result()


@pytest.mark.parametrize(
    ("frame", "error", "words"),
    [
        (lambda: rows().rename(columns={"x1": "x0"}), DataError, "frame has more than one column named 'x0'"),
        (lambda: pa.table([[1], [2]], ["a", "a"]), DataError, "more than one column named 'a'"),
        (lambda: pd.DataFrame({1: [1], "1": [2]}), DataError, "more than one column named '1'"),
        (lambda: rows().assign(odd=[1, "a", [2.0]] * 100), DataError, "cannot hold column 'odd'"),
        (lambda: rows()[:0], DataError, "the training frame has no rows"),
        (lambda: rows().drop(columns="label"), DataError, "the training frame has no column 'label'"),
        (lambda: rows().assign(x0=np.inf), DataError, "the training frame: column 'x0'"),
        (lambda: pl.from_pandas(rows()).lazy(), ConfigError, "collect it"),
        (lambda: rows()["x0"], ConfigError, "not this Series"),
        (lambda: dd.from_pandas(rows(), npartitions=2)["x0"], ConfigError, "not this Series"),
        (lambda: pa.table(rows()).to_reader(), ConfigError, "not this RecordBatchReader"),
        (lambda: np.zeros((3, 3)), ConfigError, "not this ndarray"),
    ],
)
def test_a_frame_that_cannot_be_used_gets_one_message(job, frame, error, words):
    with pytest.raises(error, match=words):
        job(frame()).check()


def test_one_frame_cannot_both_train_and_test():
    with pytest.raises(DataError, match="cannot be tested on its training rows"):
        Job({"data.train": rows(), "data.test": rows()}).check()


@pytest.mark.slow
def test_the_automatic_model_on_a_dask_frame_in_time(name, tracking, tmp_path):
    frame = rows(600).assign(at=pd.date_range("2025-01-01", periods=600, freq="h"))
    data = {"train": dd.from_pandas(frame, npartitions=2), "id": "key", "time": "at", "test_last": "100h"}
    result = Job({"data": data, "mlflow": {"experiment": name, "model_name": name}}).train()
    assert result.metrics["test_rows"] == 100
    assert result.metrics["refit_rows"] == 600
    tested = load_model(f"{mlflow.artifacts.download_artifacts(result.model_uri, dst_path=tmp_path)}/tested")
    assert result.metrics["test_accuracy"] == tested.score(frame[500:], frame["label"][500:])
