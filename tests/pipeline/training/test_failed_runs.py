"""What a run that fails leaves behind, and the job's next try."""

import html
from pathlib import Path

import pytest
from mlflow import MlflowClient

from pipeline import Job
from pipeline.errors import DataError, Stopped, UnavailableError
from pipeline.track.run import Run

LDA = "model.type=lda"


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def report_of(tracking, run_id, folder):
    return html.unescape(Path(tracking.download_artifacts(run_id, "report.html", folder)).read_text())


def test_a_job_that_met_an_outage_is_retried_in_its_process(cli, tracking, name, small, tmp_path, monkeypatch):
    names = {"mlflow.experiment": name, "mlflow.model_name": name}
    job = Job({"data.train": str(small), "model.type": "lda", "mlflow.timeout": 0.01} | names)
    with monkeypatch.context() as outage:
        for method in ("log_batch", "set_tag", "set_terminated"):
            outage.setattr(MlflowClient, method, failing(ConnectionError("Connection refused")))
        with pytest.raises(UnavailableError) as failure:
            job.train()
    left_open = failure.value.result["run_id"]
    assert tracking.get_run(left_open).info.status == "RUNNING"
    assert [each["run_id"] for each in cli("status", name).result["failed_runs"]] == [left_open]
    assert job.train().model_version == 1
    assert tracking.get_run(left_open).info.status == "KILLED"
    assert "died without closing its run" in report_of(tracking, left_open, tmp_path)


@pytest.mark.parametrize(
    ("error", "code", "advice"),
    [(DataError("<b>size</b> is bad in s3://key:hunter-2@rows"), 3, "Mend the data"), (Stopped(15), 143, "again")],
)
def test_a_failed_run_has_a_report_that_says_what_failed(train, small, monkeypatch, error, code, advice):
    monkeypatch.setattr(Run, "log_data", failing(error))
    failed = train(small, LDA, code=code)
    report = Path(failed.result["report"]).read_text()
    assert failed.error in html.unescape(report)
    assert all(words in report for words in (advice, "No version is the champion"))
    assert not any(words in report for words in ("<b>", "hunter"))


def test_a_fault_in_the_program_is_reported_too(tracking, name, small, tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "log_data", failing(KeyError("odd")))
    with pytest.raises(KeyError):
        Job({"data.train": str(small), "mlflow.experiment": name}).train()
    (run,) = tracking.search_runs([tracking.get_experiment_by_name(name).experiment_id])
    assert "KeyError: 'odd'" in report_of(tracking, run.info.run_id, tmp_path)


def test_a_job_that_fails_before_its_run_reports_the_champion(train, small):
    train(small, LDA)
    report = Path(train(small, LDA, "data.label=absent", code=3).result["report"]).read_text()
    assert all(words in report for words in ("absent", "Version 1 is the champion"))
