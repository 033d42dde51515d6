"""What was written against release 0.1.0, or stored by it, still works. It made the fixtures itself."""

import json
import pickle
import re
import shutil

import numpy as np
import pytest

from pipeline.config.loading import load_config
from pipeline.jobs.identity import job_id
from pipeline.jobs.preflight import preflight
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


def test_config_keys_keep_their_defaults():
    then, now = released("config"), surface.config_defaults()
    assert {key: now[key] for key in then} == then


def test_results_keep_their_fields(cli, name, tmp_path):
    now = surface.results(lambda *arguments: cli(*arguments).result, ROWS, name, tmp_path)
    for command, then in released("results").items():
        assert not set(then) - set(now[command]), command


def identity(line):
    command, *settings = line.replace("ROWS", str(ROWS)).split()
    with preflight(config := load_config([f"data.train={ROWS}", *settings])) as setup:
        return job_id(config, setup.datasets["train"], setup.fingerprints(), command == "tune")


@pytest.mark.parametrize(("line", "then"), released("jobs").items())
def test_a_job_keeps_its_identity_unless_it_had_class_weights_with_probabilities(line, then):
    corrected = "probability" in line and ("class_weight" in line or line.startswith("tune model.type=lda"))
    assert (identity(line) != then) == corrected


def test_its_checkpoint_is_resumed(cli, tmp_path):
    """It was stopped in the second fold of its calibration, after the main fit."""
    shutil.copy(next(RELEASE.glob("*.checkpoint")), tmp_path)
    job = (f"data.train={ROWS}", "data.id=key", "cascade.partitions=4", "cascade.max_rows=32", "model.probability=true")
    outcome = cli("train", *job, f"checkpoint.location={tmp_path}")
    assert outcome.result["resumed"]
    assert re.findall(r"(\S+) leaves 4/4", outcome.log) == ["fold2", "fold3", "fold4"]
    assert {key: outcome.metrics[key] for key in released("resumed")} == pytest.approx(released("resumed"), rel=1e-3)


def test_its_pickled_estimators_predict_the_same():
    for name, (model, X, answers) in pickle.loads((RELEASE / "estimators.pickle").read_bytes()).items():
        for method, then in answers.items():
            np.testing.assert_allclose(getattr(model, method)(X), then, 1e-9, 1e-9, err_msg=f"{name}.{method}")


def test_a_new_key_counts_only_where_it_is_set():
    keys = ["train_last=9d", "train_last=8d", "test_last=9d", "test_last=8d"]
    lines = [f"train data.time=seen data.{key}" for key in keys] + [
        "train threshold.value=0",
        "train data.positive=>50K",
    ]
    assert len({identity("train"), *map(identity, lines)}) == 1 + len(lines)
    assert identity("train preprocess.timestamps=ignore predict.reasons=3") == identity("train")
