"""S3, a Dask cluster, MLflow on PostgreSQL and the model server, as real processes."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake

from svm_core import SVC
from tests.processes import http
from tests.samples import ROOT, frame_of, messy, noisy
from tests.stack.services import Stack, compose_config

pytestmark = pytest.mark.stack
LONG = (
    "data.train=s3://data/long",
    "data.holdout=0",
    "preprocess.scale=none",
    "model.gamma=0.3",
    "cascade.max_rows=512",
)


@pytest.fixture(scope="module")
def stack():
    with Stack() as stack:
        stack.postgres()
        stack.s3()
        stack.mlflow = stack.up("mlflow")
        stack.up("scheduler")
        stack.workers = [stack.worker() for _ in range(stack.services["worker"]["deploy"]["replicas"])]
        yield stack


@pytest.fixture(scope="module")
def s3(stack):
    import boto3

    settings = stack.environment("train")
    keys = {key.lower(): settings[key] for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    return boto3.client("s3", "us-east-1", endpoint_url=settings["AWS_ENDPOINT_URL"], **keys)


@pytest.fixture(scope="module")
def optimum(s3):
    X, y = noisy(40_000)
    s3.put_object(Bucket="data", Key="long", Body=frame_of(X, y).to_parquet())
    return pytest.approx(SVC(gamma=0.3, tol=1e-7).fit(X, y).dual_objective_, rel=1e-6)


def in_mid_fit(stack, name):
    job = stack.run("train", *LONG, f"mlflow.model_name={name}")
    job.wait_for_log("feedback round")
    return job


def test_the_compose_file_keeps_its_promises():
    services = compose_config()["services"]
    for service in services.values():
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        assert "healthcheck" in service or "restart" not in service
        for other, need in service.get("depends_on", {}).items():
            assert need["condition"] != "service_healthy" or "healthcheck" in services[other]
        assert service.get("build", {}).get("context", str(ROOT)) == str(ROOT)
    lines = [line.split() for line in (ROOT / "Dockerfile").read_text().splitlines()]
    assert ["USER", "svm"] in lines
    assert any("onnx" in word for line in lines if "pip" in line for word in line)
    assert all((ROOT / source).exists() for line in lines if line[:1] == ["COPY"] for source in line[1:-1])


def test_no_two_services_build_one_tag():
    tags = [each["image"] for each in compose_config()["services"].values() if "build" in each and "image" in each]
    assert len(tags) == len(set(tags))


def test_running_a_job_builds_no_image_again_and_so_replaces_no_service():
    assert [name for name, each in compose_config()["services"].items() if "pull_policy" in each] == []


def test_the_number_of_workers_is_part_of_the_config(monkeypatch):
    monkeypatch.setenv("WORKERS", "4")
    assert compose_config()["services"]["worker"]["deploy"]["replicas"] == 4


def test_from_s3_to_a_served_champion_a_worse_model_and_a_rollback(stack, s3):
    def command(*arguments, code=0):
        return stack.job(*arguments, env=stack.environment("train")).finish(code)

    frames = [messy(1500, seed) for seed in range(2)]
    for day, frame in enumerate(frames, 1):
        s3.put_object(Bucket="data", Key=f"train/day=2026-01-0{day}/part.parquet", Body=frame.to_parquet())
    assert command("check", *map(stack.local, stack.services["train"]["entrypoint"][2:]))["status"] == "ok"
    first = stack.run("train", "data.id=key").finish()
    assert (first["model_version"], first["promoted"]) == (1, True)
    assert stack.run("train", "data.id=key").finish()["status"] == "skipped"
    assert not stack.run("train", "data.id=key", "model.C=1e-6").finish()["promoted"]
    assert command("promote", "svm-pipeline", 2)["previous_version"] == 1
    assert command("rollback", "svm-pipeline")["model_version"] == 1

    cluster = stack.local("cluster.address=tcp://scheduler:8786")
    command("predict", "models:/svm-pipeline@champion", "s3://data/train", "s3://data/out/scores.parquet", cluster)
    assert [each["Key"] for each in s3.list_objects_v2(Bucket="data", Prefix="out/")["Contents"] if each["Size"]] == [
        "out/scores.parquet"
    ]
    batch = pd.read_parquet(io.BytesIO(s3.get_object(Bucket="data", Key="out/scores.parquet")["Body"].read()))
    rows = pd.concat(frames, ignore_index=True).drop(columns="seen")
    assert (batch["prediction"] == rows["label"]).mean() > 0.85
    server = stack.up("serve")
    answer = http(
        stack.ports[5001],
        "/invocations",
        {"dataframe_split": json.loads(rows.to_json(orient="split", double_precision=15))},
    )
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(answer[1])["predictions"]), batch)
    command("promote", "svm-pipeline", 2)
    server.wait_for_log("now serving version 2")
    server.kill()


def test_a_worker_killed_in_mid_fit(stack, optimum, name):
    job = in_mid_fit(stack, name)
    stack.workers.pop().kill()
    stack.workers.append(stack.worker())
    assert job.finish()["metrics"]["dual_objective"] == optimum


def test_the_driver_killed_and_resumed_from_s3(stack, s3, optimum, name):
    in_mid_fit(stack, name).kill()
    resumed = stack.run("train", *LONG, f"mlflow.model_name={name}").finish()
    assert (resumed["resumed"], resumed["metrics"]["dual_objective"]) == (True, optimum)
    assert not s3.list_objects_v2(Bucket="checkpoints").get("Contents")


def test_mlflow_stopped_and_restarted_in_mid_fit(stack, optimum, name):
    job = in_mid_fit(stack, name)
    stack.mlflow.kill()
    job.wait_for_log("MLflow is not answering")
    stack.mlflow = stack.up("mlflow")
    result = job.finish()
    assert result["metrics"]["dual_objective"] == optimum
    history = http(
        stack.ports[5000],
        f"/api/2.0/mlflow/metrics/get-history?run_id={result['run_id']}&metric_key=round_gap&max_results=9999",
    )
    assert len(json.loads(history[1])["metrics"]) == result["metrics"]["feedback_rounds"] + 1


def test_an_outage_that_outlasts_the_job_does_not_lose_the_fit(stack, optimum, name):
    job = stack.run("train", *LONG, f"mlflow.model_name={name}", "mlflow.timeout=1")
    job.wait_for_log("feedback round")
    stack.mlflow.kill()
    job.finish(75)
    stack.mlflow = stack.up("mlflow")
    again = stack.run("train", *LONG, f"mlflow.model_name={name}")
    assert again.finish()["metrics"]["dual_objective"] == optimum
    assert "feedback round" not in again.log


def test_a_delta_table_on_s3(stack, s3, tmp_path):
    write_deltalake(tmp_path, frame := frame_of(*noisy(400)).assign(shop=["a b", "c"] * 200), partition_by="shop")
    DeltaTable(tmp_path).create_checkpoint()
    DeltaTable(tmp_path).delete("x0 > 1")
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        s3.put_object(Bucket="data", Key=f"delta/{path.relative_to(tmp_path)}", Body=path.read_bytes())
    settings = ("data.train=s3://data/delta", "data.holdout=0", "model.type=lda", "mlflow.model_name=delta")
    assert stack.run("train", *settings).finish()["metrics"]["train_rows"] == (frame["x0"] <= 1).sum()
