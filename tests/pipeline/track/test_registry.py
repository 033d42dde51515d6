"""Promotion and stored models."""

import json
import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import Stopped
from pipeline.track.registry import Registry
from svm_core.kernels.predict import Predictor
from svm_core.stored.files import load_model
from svm_core.stored.frames import columns_of
from svm_core.stored.machines import KernelMachine
from tests.samples import ROOT, frame_of, noisy, write

FIXTURES = sorted(path for path in (ROOT / "tests" / "fixtures").glob("format-*/*") if path.is_dir())


def test_only_a_model_that_is_no_worse_goes_into_service(train, cli, tracking, name, tmp_path):
    def aliases():
        return {alias: int(version) for alias, version in tracking.get_registered_model(name).aliases.items()}

    data = write(frame_of(*noisy(1000, noise=0.1)), tmp_path / "a.parquet")
    first = train(data, "model.type=lda", "data.exclude=x4")
    worse = train(data, "model.type=lda", "data.features=x0,x3", "promotion.metric=roc_auc")
    assert (first.result["promoted"], worse.result["promoted"], aliases()) == (
        True,
        False,
        {"champion": 1, "challenger": 2},
    )
    assert "worse than version 1" in tracking.get_model_version(name, "2").tags["promotion_reason"]
    floored = train(data, "promotion.min_accuracy=0.9999", code=5)
    assert (floored.result["status"], floored.result["model_version"], floored.result["promoted"]) == (
        "trained",
        3,
        False,
    )
    assert "no test rows" in train(data, "data.holdout=0").result["promotion_reason"]
    assert aliases() == {"champion": 1, "challenger": 4}
    assert train(data, "promotion.min_accuracy=0.8").result["promoted"]

    cli("promote", name, 4)
    assert aliases() == {"champion": 4}
    assert [cli("rollback", name).result["model_version"] for _ in range(2)] == [5, 1]
    assert "no earlier champion" in cli("rollback", name, code=2).error
    assert "99" in cli("promote", name, 99, code=2).error
    assert "nobody" in cli("evaluate", "models:/nobody@champion", data, code=2).error
    assert aliases() == {"champion": 1}


def test_the_champion_is_scored_on_the_current_test_rows(train, tmp_path):
    X, y = noisy(600, noise=0)
    old = train(write(frame_of(X, y), tmp_path / "a.parquet"))
    X, y = noisy(600, noise=1, seed=1)
    new = train(write(frame_of(X, 1 - y), tmp_path / "b.parquet"))
    assert new.metrics["test_accuracy"] < old.metrics["test_accuracy"]
    assert new.result["promoted"]


def test_a_logged_model_that_predicts_otherwise_is_not_registered(train, tracking, name, tmp_path, monkeypatch):
    def shifted(file, savez=np.savez, **arrays):
        savez(file, **{key: value + 0.01 if key == "intercepts" else value for key, value in arrays.items()})

    monkeypatch.setattr(np, "savez", shifted)
    assert "does not repeat" in train(write(frame_of(*noisy(100)), tmp_path / "a.parquet"), code=1).error
    assert not tracking.search_model_versions(f"name = '{name}'")


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_models_of_every_released_format_still_predict_the_same(cli, folder, tmp_path, monkeypatch):
    expected, rows = pd.read_parquet(folder / "expected.parquet"), folder / "rows.parquet"
    cli("predict", folder, rows, tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected, rtol=1e-9)
    monkeypatch.setattr(KernelMachine, "_compiled", None)
    plain = load_model(folder).predict(pd.read_parquet(rows))
    pd.testing.assert_frame_equal(plain, expected[plain.columns], rtol=1e-9)


@pytest.mark.parametrize("kind", ["laplacian", "poly-lists", "rbf-classes", "rbf-sparse", "sigmoid"])
def test_the_code_inside_released_models_can_still_call_the_compiled_kernels(kind):
    """That code hands over its own classes, which will never have more than these attributes."""
    folder = ROOT / "tests" / "fixtures" / "format-1" / kind
    model, rows = load_model(folder), pd.read_parquet(folder / "rows.parquet")
    machine, X = model.classifier.machine, model.preprocessor.transform(columns_of(rows, model.preprocessor.inputs))

    def only(value, *names):
        return namedtuple("Released", names)(*(getattr(value, name) for name in names))

    released = only(machine, "kernel", "vectors", "beta", "index", "starts", "intercepts")
    released = released._replace(kernel=only(machine.kernel, "name", "gamma", "degree", "coef0", "radial", "definite"))
    np.testing.assert_allclose(Predictor(released)(X, 1, False), machine.decide_with_numpy(X), atol=1e-9)


def test_a_newer_or_damaged_model_is_refused(cli, tmp_path):
    folder, rows = Path(shutil.copytree(FIXTURES[0], tmp_path / "model")), FIXTURES[0] / "rows.parquet"
    (folder / "arrays.npz").write_bytes((folder / "arrays.npz").read_bytes()[:-40])
    assert "damaged" in cli("evaluate", folder, rows, code=3).error
    (folder / "model.json").write_text(json.dumps({"format": "svm-pipeline-model", "format_version": 99}))
    assert "format version 99, newer" in cli("evaluate", folder, rows, code=3).error


def test_an_interrupted_promotion_does_not_undo_a_later_one(train, cli, tracking, name, tmp_path):
    data = write(frame_of(*noisy(300)), tmp_path / "a.parquet")
    train(data, "model.type=lda")
    second = train(data, "model.type=lda", "model.tol=0.01", "force=true").result
    assert second["promoted"]
    cli("promote", name, "1")
    tracking.set_terminated(second["run_id"], "KILLED")
    again = train(data, "model.type=lda", "model.tol=0.01").result
    assert (again["status"], again["promoted"]) == ("skipped", False)
    assert "has replaced it" in again["promotion_reason"]


def test_a_kill_just_after_registering_leaves_one_version(train, tracking, name, tmp_path, monkeypatch):
    def killed(*_):
        raise Stopped(15)

    data = write(frame_of(*noisy(300)), tmp_path / "a.parquet")
    with monkeypatch.context() as dying:
        dying.setattr(Registry, "carry_out", killed)
        train(data, "model.type=lda", code=143)
    again = train(data, "model.type=lda").result
    assert (again["status"], again["model_version"], again["promoted"]) == ("skipped", 1, True)
    assert len(tracking.search_model_versions(f"name = '{name}'")) == 1


@pytest.mark.parametrize("label", ["z" * 6000, 'z?key="x'], ids=["long", "like a secret"])
def test_a_job_with_any_label_is_skipped_the_second_time(train, tmp_path, label):
    X, y = noisy(300)
    data = write(frame_of(X, np.where(y, label, "a")), tmp_path / "a.parquet")
    assert train(data, "model.type=lda").result | {"status": "skipped"} == train(data, "model.type=lda").result
