"""What was written against release 0.1.0, or stored by it, still works. It made the fixtures itself."""

import json
import pickle

import numpy as np

from pipeline.config.schema import all_keys
from tests import surface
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


def test_its_pickled_estimators_predict_the_same():
    for name, (model, X, answers) in pickle.loads((RELEASE / "estimators.pickle").read_bytes()).items():
        for method, then in answers.items():
            np.testing.assert_allclose(getattr(model, method)(X), then, 1e-9, 1e-9, err_msg=f"{name}.{method}")
