import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.metrics import get_scorer

from pipeline import ConfigError, DataError, FloorError, Job, load_model
from tests.samples import curved, frame_of, messy, write


def names(name):
    return {"mlflow": {"experiment": name, "model_name": name}}


def test_a_job_from_python_is_the_commands_job(train, cli, name, tmp_path):
    rows, frame = write(messy(), tmp_path / "rows.parquet"), messy(seed=1)
    model = {"C": 10, "probability": True, "class_weight": {">50K": 2}}
    result = Job({"data": {"train": rows, "id": ["key"], "positive": "<=50K"}, "model": model} | names(name)).train()
    again = train(
        rows,
        "data.id=key",
        "data.positive=<=50K",
        "model.C=10",
        "model.probability=true",
        "model.class_weight={'>50K': 2}",
    )
    assert (result.status, again.result["status"], again.result["run_id"]) == ("trained", "skipped", result.run_id)
    assert json.loads(json.dumps(dict(result))).keys() == again.result.keys()

    cli("predict", result.model_uri, write(frame, tmp_path / "new.parquet"), tmp_path / "out.parquet")
    loaded, written = load_model(result.model_uri), pd.read_parquet(tmp_path / "out.parquet")
    assert loaded.predict(frame).tolist() == written["prediction"].tolist()
    np.testing.assert_allclose(
        loaded.predict_proba(frame), written[[f"probability_{each}" for each in loaded.classes_]]
    )
    assert get_scorer("roc_auc")(loaded, frame, frame["label"]) > 0.9


def test_on_the_callers_client_with_a_yaml_file(cluster, name, tmp_path):
    rows = write(frame := frame_of(*curved(300)), tmp_path / "rows.parquet")
    (path := tmp_path / f"{name}.yaml").write_text(
        f"data: {{train: {rows}}}\nmodel: {{type: svr}}\ntune: {{grid: {{C: [0.01, 3]}}}}"
    )
    with Client(cluster, set_as_default=False) as client:
        assert "2 worker(s)" in Job(path, client).check().cluster
        result = Job(str(path), client=client).tune()
        assert client.submit(abs, -1).result() == 1
    assert result.best_params == {"C": 3}
    assert load_model(f"models:/{name}@champion").score(frame, frame["label"]) > 0.8


def test_failures_are_typed(name, tmp_path):
    rows = {"data.train": write(messy(), tmp_path / "rows.parquet"), "model.type": "lda"} | names(name)
    with pytest.raises(ConfigError, match=r"did you mean model\.C"):
        Job({"model": {"c": 1}})
    with pytest.raises(DataError, match="'nothing'"):
        Job(rows | {"data.label": "nothing"}).check()
    with pytest.raises(FloorError) as caught:
        Job(rows | {"promotion.min_accuracy": 1}).train()
    assert caught.value.result["model_version"] == 1


@pytest.mark.slow
def test_the_process_is_left_as_it_was_found(new_store, tmp_path):
    script = """
import logging, os, signal, mlflow, pipeline
logging.basicConfig(level=logging.ERROR)
mine = logging.getLogger("mine")
mlflow.set_tracking_uri("sqlite:///theirs.db")
def state():
    root, signals = logging.getLogger(), [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    uris = mlflow.get_tracking_uri(), mlflow.get_registry_uri()
    active, variables = (mlflow.active_run().info.run_id, mlflow.get_active_model_id()), os.environ.items()
    ours = {name: value for name, value in variables if "MLFLOW" in name}
    return root.level, list(root.handlers), mine.disabled, signals, uris, active, ours
with mlflow.start_run() as run:
    before = state()
    result = pipeline.Job({"data.train": "rows.parquet", "mlflow.tracking_uri": "sqlite:///ours.db"}).train()
    pipeline.load_model(result.model_uri, "sqlite:///ours.db")
    assert state() == before, (before, state())
    mlflow.log_metric("theirs", 1)
found = mlflow.get_run(run.info.run_id)
assert (found.data.metrics, found.data.params, found.info.status) == ({"theirs": 1}, {}, "FINISHED")
"""
    write(messy(), tmp_path / "rows.parquet")
    for database in ("theirs.db", "ours.db"):
        new_store(tmp_path / database)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_threads_load_from_two_stores(train, new_store, name, tmp_path):
    rows = write(frame_of(*curved(200)), tmp_path / "rows.parquet")
    stores = {new_store(tmp_path / f"{each}.db"): each for each in ("x0", "x1")}
    for uri, column in stores.items():
        train(rows, "model.type=svr", f"data.features={column}", "data.holdout=0", f"mlflow.tracking_uri={uri}")
    with ThreadPoolExecutor(4) as pool:
        models = pool.map(partial(load_model, f"models:/{name}@champion"), [*stores] * 8)
    assert [each.feature_names_in_[0] for each in models] == ["x0", "x1"] * 8
