"""What was written against an earlier release, or stored by it, still works. Each made its fixtures itself."""

import json
import pickle

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from pipeline import load_model
from pipeline.config.schema import all_keys
from pipeline.track.globals import pointed_at
from tests import surface
from tests.releases import NAMES, unpack_registry
from tests.samples import ROOT

RELEASE = ROOT / "tests" / "fixtures" / "release-0.1.0"
ROWS = RELEASE / "rows.parquet"


def released(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def test_python_names_keep_their_parameters():
    now = surface.python_names()
    for name, then in released("python").items():
        positional = [each for each in then if each[1] != "KEYWORD_ONLY"]
        assert now[name][: len(positional)] == positional, name
        assert all(each in now[name] for each in then), name
        assert all("_empty" not in each[2] for each in now[name] if each not in then), name


def test_commands_keep_their_arguments_and_flags():
    now = surface.commands()
    for name, then in released("commands").items():
        assert now[name]["arguments"] == then["arguments"]
        for flag, choices in then["flags"].items():
            assert set(now[name]["flags"][flag]) >= set(choices)


def test_config_keys_are_still_known():
    assert set(released("config")) <= set(all_keys())


def test_results_keep_their_fields(cli, name, tmp_path):
    now = surface.results(lambda *arguments: cli(*arguments).result, ROWS, name, tmp_path)
    for command, then in released("results").items():
        assert not set(then) - set(now[command]), command


@pytest.mark.parametrize("release", ["release-0.1.0", "release-0.2.0", "release-0.3.0", "release-0.4.0"])
def test_pickled_estimators_predict_the_same(release):
    pickled = (RELEASE.with_name(release) / "estimators.pickle").read_bytes()
    for name, (model, X, answers) in pickle.loads(pickled).items():
        if hasattr(model, "kernel") or name.startswith("Auto"):
            assert clone(model).get_params()["device"] == "cpu", name
        for method, then in answers.items():
            now = getattr(model, method)(X)
            if then.dtype.kind == "U":
                np.testing.assert_array_equal(now, then, err_msg=f"{name}.{method}")
            else:
                np.testing.assert_allclose(now, then, 1e-9, 1e-9, err_msg=f"{name}.{method}")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """Release 0.2.0's registry, for the tests that only read it."""
    return unpack_registry(tmp_path_factory.mktemp("release"))


def assert_as_then(found, then):
    pd.testing.assert_frame_equal(found, then, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("model", NAMES)
def test_an_old_champion_predicts_and_evaluates_as_it_did(model, old, cli, tmp_path):
    uri = f"models:/{model}@champion"
    cli("predict", uri, old.rows(model), tmp_path / "out.parquet", old.setting)
    assert_as_then(pd.read_parquet(tmp_path / "out.parquet"), old.predictions(model))
    now, then = cli("evaluate", uri, old.rows(model), old.setting).metrics, old.metrics(model)
    assert {key: now[key] for key in then} == pytest.approx(then)


@pytest.mark.parametrize("model", NAMES)
def test_an_old_champion_loads_in_python_and_with_its_own_code(model, old):
    uri, rows = f"models:/{model}@champion", pd.read_parquet(old.rows(model))
    then = old.predictions(model).drop(columns=["key", "row_id"], errors="ignore")
    assert_as_then(load_model(uri, old.tracking_uri).outputs(rows), then)
    with pointed_at(old.tracking_uri, old.tracking_uri):
        assert_as_then(mlflow.pyfunc.load_model(uri).predict(rows), then)


def test_an_old_registry_is_promoted_in_and_rolled_back(cli, tmp_path):
    old = unpack_registry(tmp_path)

    def aliases():
        return {alias: int(version) for alias, version in old.client.get_registered_model("churn").aliases.items()}

    assert aliases() == {"champion": 2, "challenger": 3}
    run = old.client.get_run(old.client.get_model_version("churn", "2").run_id)
    assert run.data.metrics["test_accuracy"] == pytest.approx(198 / 223)
    cli("promote", "churn", 3, old.setting)
    assert aliases() == {"champion": 3}
    assert [cli("rollback", "churn", old.setting).result["model_version"] for _ in range(2)] == [2, 1]
