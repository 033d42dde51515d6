"""A table with column names is read by name, whichever library it comes from."""

import dask.dataframe as dd
import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline import Job, load_model
from svm_core import SVC
from tests.samples import frame_of, messy, noisy, write

LONG = [str(2**60 + 1), str(2**60 + 3)]


class NamedArray:
    """The least that a frame can be."""

    def __init__(self, frame):
        self.columns, self._values = list(frame), frame.to_numpy()

    def __array__(self, dtype=None, copy=None):
        return self._values


def polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


TABLES = {
    "polars": polars,
    "arrow": pa.Table.from_pandas,
    "record batch": pa.RecordBatch.from_pandas,
    "arrow stream": lambda frame: pa.Table.from_pandas(frame).to_reader(),
    "dask": lambda frame: dd.from_pandas(frame.drop(columns="pair"), 2).assign(pair=None),
    "named array": NamedArray,
    "records": lambda frame: frame.to_dict("records"),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tracking):
    frame = messy(200).assign(code=np.resize(LONG, 200), pair=list(noisy(200, 2)[0]))
    frame["seen"] = frame["seen"].dt.tz_localize("Asia/Tokyo")
    config = {"data.train": str(write(frame, tmp_path_factory.mktemp("rows") / "a.parquet")), "data.id": "key"}
    config |= {"model.type": "lda", "preprocess.timestamps": "calendar", "mlflow.model_name": "loaded-frames"}
    frame["code"] = pd.array([None, *map(int, frame["code"][1:])], "Int64")
    return Job(config).train().model_uri, frame


@pytest.mark.parametrize("kind", TABLES)
def test_a_loaded_model_reads_reordered_columns_by_name(kind, trained):
    uri, frame = trained
    model = load_model(uri)
    if kind == "dask":
        frame = frame.assign(pair=None)
    reordered = frame[frame.columns[::-1]]
    if kind == "records":
        reordered = reordered.astype({"code": "string"})
    pd.testing.assert_frame_equal(model.outputs(TABLES[kind](reordered)), model.outputs(frame))
    assert model.score(TABLES[kind](reordered), frame["label"]) > 0.85
    with pytest.raises(ValueError, match="'size' is missing"):
        model.predict(TABLES[kind](reordered.rename(columns={"size": "other"})))


def test_what_is_no_table_is_refused(trained):
    uri, frame = trained
    with pytest.raises(ValueError, match="table of named columns"):
        load_model(uri).predict(pa.chunked_array([[1.0]]))
    with pytest.raises(ValueError, match="LazyFrame is lazy"):
        load_model(uri).predict(polars(frame).lazy())


@pytest.mark.parametrize("kind", ["polars", "arrow"])
def test_the_other_ways_in_never_read_by_position(kind, trained):
    with pytest.raises(mlflow.MlflowException, match="Expected input to be DataFrame"):
        mlflow.pyfunc.load_model(trained[0]).predict(TABLES[kind](trained[1]))
    frame = frame_of(*noisy(50))
    y = frame.pop("label")
    with pytest.raises(ValueError, match="same order"):
        SVC().fit(frame, y).predict(TABLES[kind](frame[frame.columns[::-1]]))


def test_score_takes_labels_of_dtype_object(train, tmp_path):
    frame = frame_of(*noisy(100, 2)).astype({"label": bool})
    model = load_model(train(write(frame, tmp_path / "a.parquet"), "model.type=lda").result["model_uri"])
    assert model.score(frame, frame["label"].astype(object)) == np.mean(model.predict(frame) == frame["label"])
