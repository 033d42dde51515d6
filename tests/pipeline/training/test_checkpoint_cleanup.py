"""What killed jobs leave does not pile up."""

import os

from filelock import FileLock

from pipeline.data.storage import locate
from pipeline.track.claims import local_claim
from pipeline.training.checkpoints import Checkpoints


def test_only_checkpoints_that_nothing_will_resume_are_removed(tmp_path):
    ours, theirs, jobs = "a" * 12, "b" * 12, [digit * 24 for digit in "1234"]
    kept = [f"{ours}-{jobs[0]}.checkpoint", f"{theirs}-{jobs[1]}.checkpoint", "my.checkpoint"]
    stale = [f"{theirs}-{jobs[2]}.checkpoint", f"{jobs[2]}.checkpoint"]
    for name in (*kept, *stale, f"{ours}-{jobs[3]}.checkpoint"):
        (tmp_path / name).touch()
    for name in (*stale, kept[0], kept[2]):
        os.utime(tmp_path / name, (0, 0))
    Checkpoints(locate(tmp_path), jobs[0], ours).remove_orphans()
    assert sorted(os.listdir(tmp_path)) == sorted(kept)


def test_the_same_data_under_another_path_resumes(tmp_path):
    first = Checkpoints(locate(tmp_path), "1" * 24, "a" * 12)
    first.offer("fit", lambda: {"round": 3})
    first.flush()
    second = Checkpoints(locate(tmp_path), "1" * 24, "b" * 12)
    assert second.saved("fit")["round"] == 3
    second.remove()
    assert not os.listdir(tmp_path)


def test_only_a_running_jobs_lock_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("SVM_PIPELINE_HOME", str(tmp_path))
    with FileLock(tmp_path / "locks" / "running.lock", thread_local=False):
        (tmp_path / "locks" / "killed.lock").touch()
        with local_claim("own"):
            pass
        assert [path.name for path in (tmp_path / "locks").glob("[!.]*")] == ["running.lock"]
