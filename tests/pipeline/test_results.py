import json

from pipeline import Job
from pipeline.results import AliasResult, EvaluateResult
from tests.samples import frame_of, noisy, write


def test_the_command_the_job_and_the_stored_file_show_one_result(train, tracking, name, tmp_path):
    path = write(frame_of(*noisy(300)), tmp_path / "a.parquet")
    result = Job({"data.train": path, "model.type": "lda", "mlflow": {"experiment": name, "model_name": name}}).train()
    with open(tracking.download_artifacts(result.run_id, "result.json")) as file:
        assert json.load(file) == dict(result) == train(path, "model.type=lda").result | {"status": "trained"}


def test_only_an_optional_field_is_left_out_while_it_is_none():
    assert list(EvaluateResult(metrics={}, intervals={}, drift=[])) == ["status", "metrics", "intervals", "drift"]
    assert (
        AliasResult(status="promoted", model_uri="", model_version=1, previous_version=None)["previous_version"] is None
    )
