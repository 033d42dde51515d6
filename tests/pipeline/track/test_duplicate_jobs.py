"""A job is skipped if it is done, and refused while it is running."""

import os
import shlex
import shutil
import sys
import time

from tests.samples import ROOT, frame_of, noisy, write


def test_an_unchanged_job_is_skipped_and_any_change_is_not(train, tracking, name, small, tmp_path):
    first = train(small, "model.type=lda")
    again = train(shutil.copy(small, tmp_path / "copy"), "model.type=lda", "max_seconds=100")
    assert again.result == first.result | {"status": "skipped"}
    assert train(small, "model.type=lda", "force=true").result["model_version"] == 2
    tracking.delete_model_version(name, "2")
    assert train(small, "model.type=lda").result["status"] == "trained"
    assert train(write(frame_of(*noisy(300, seed=1)), small), "model.type=lda").result["status"] == "trained"


def test_a_run_from_another_machine_lives_as_long_as_its_heartbeat(train, tracking, name, small):
    experiment = tracking.get_run(train(small, "model.type=lda").result["run_id"]).info.experiment_id
    runs = [
        tracking.create_run(
            experiment,
            tags={
                "svm_pipeline.job": "x",
                "svm_pipeline.machine": "far",
                "svm_pipeline.heartbeat": str(time.time() - age),
            },
        )
        for age in (0, 1000)
    ]
    runs.append(tracking.create_run(experiment))  # somebody else's
    train(small, "model.type=lda")
    assert [tracking.get_run(run.info.run_id).info.status for run in runs] == ["RUNNING", "KILLED", "RUNNING"]


def test_eight_jobs_at_once_share_a_new_store(processes, small, tmp_path):
    environment = os.environ | {"SVM_PIPELINE_HOME": str(tmp_path / "new")}
    jobs = [shlex.join(["train", f"data.train={small}", f"model.C={number + 1}"]) for number in range(8)]
    results = processes.start(sys.executable, "-m", "tests.forks", *jobs, env=environment, cwd=ROOT).finish()
    assert sorted(result["model_version"] for result in results) == list(range(1, 9))
