"""The kernel model that reads a text as the scores of a linear SVM."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pipeline import AutoSVC, load_model
from pipeline.cluster.engine import Threads
from pipeline.config.loading import load_config
from pipeline.search import text_scores
from pipeline.search.plan import Budget, Step
from pipeline.search.running import run_search
from pipeline.search.trials import TrialLog
from pipeline.serve.served import Served
from pipeline.training.preparing import prepare
from pipeline.training.spec import job_spec
from svm_core.monitor import Monitor
from tests.samples import write

WORDS = ["".join(each) for each in np.random.default_rng(0).choice(list("abcdefghiklmnoprstu"), (300, 5))]
URGENT, CALM = ["urgent", "escalate", "immediately", "outage"], ["whenever", "convenient", "thanks", "kindly"]
SMALL = Budget(sample_rows=2000, fit_rows=250, validation_rows=500, moves=1)


def tickets(rows, seed=0):
    """The label is the text's signal XOR a band of the number. No sum of the two columns' effects is right."""
    draw = np.random.default_rng(seed)
    urgent, size = draw.random(rows) < 0.3, draw.normal(size=rows)
    words = [[*draw.choice(WORDS, 6), *(URGENT if each else CALM)] for each in urgent]
    texts = [" ".join(draw.permutation(each)) for each in words]
    return pd.DataFrame({"note": texts, "size": size, "label": urgent ^ (np.abs(size) < 0.3)})


def searched(frame, tmp_path, *settings, without=(), log=None):
    """Returns the search's result, and whether it tried text scores."""
    config = load_config([f"data.train={write(frame, tmp_path / 'a.parquet')}", "data.holdout=0", *settings])
    spec, log = job_spec(config, tune=False), log or TrialLog(Monitor())
    plan = replace(spec.plan, budget=SMALL, transform_budget=SMALL, steps=spec.plan.steps - set(without))
    with closing(Threads()) as engine:
        result = run_search(prepare(spec, engine, lambda: None).data, plan, log)
    return result, any("text scores" in key for key in log.trials)


def test_an_interaction_with_a_text_is_learnt_and_works_wherever_a_model_goes(train, cli, tmp_path):
    frame, new = tickets(500), tickets(200, seed=1)
    frame.loc[:2, "note"] = [None, "", "?"]
    first = train(write(frame, tmp_path / "a.parquet"), automatic=True).result
    uri, model = first["model_uri"], load_model(first["model_uri"])
    assert first["best_params"]["preprocess.scale"] == "learned"
    scores = model.decision_function(new)
    assert roc_auc_score(new.label, scores) > 0.95  # a sum of the two columns' effects gives 0.8
    assert model.model.preprocessor.inputs[0].coefficients.shape[1] == 1  # and not those of the folds

    told = cli("predict", uri, write(new, tmp_path / "new.parquet"), tmp_path / "out.parquet", "predict.reasons=2")
    assert told.result["drift"] == []
    out = pd.read_parquet(tmp_path / "out.parquet")
    assert np.allclose(out["score"], scores)
    assert np.allclose(out["baseline"] + [sum(each["effect"] for each in row) for row in out["reasons"]], scores)
    urgent = out["reasons"][new.note.str.contains("urgent") & ((new["size"].abs() - 0.3).abs() > 0.15)]
    named = [word for row in urgent for each in row if each["column"] == "note" for word in each["words"][:1]]
    assert sum(word in URGENT for word in named) > 0.9 * len(urgent)

    body = json.dumps({"dataframe_records": new.head(3).to_dict("records")}).encode()
    answer = json.loads(Served(model.model, "1").answer(body, "application/json", 1 << 20, 1).body)
    assert np.allclose([each["score"] for each in answer["predictions"]], scores[:3])
    for form in ("onnx", "libsvm"):
        assert "cannot hold the text of 'note'" in cli("export", uri, tmp_path / "m", "--format", form, code=2).error

    config = mlflow.artifacts.download_artifacts(run_id=first["run_id"], artifact_path="config.yaml", dst_path=tmp_path)
    named = cli("train", config).result
    assert "best_params" not in named
    assert named["drift"] == []
    assert np.allclose(load_model(named["model_uri"]).decision_function(new), scores)


def test_coin_flips_validate_at_chance(tmp_path):
    frame = tickets(500).assign(label=np.random.default_rng(1).random(500) < 0.5)
    result, tried = searched(frame, tmp_path, "data.text=note", "preprocess.scale=learned")
    assert tried
    assert result.validation.score == pytest.approx(0.5, abs=0.08)  # three standard errors


def test_a_second_search_finds_all_its_trials_in_the_log(tmp_path):
    log = TrialLog(Monitor())
    first, count = searched(tickets(400), tmp_path, log=log)[0], len(log.trials)
    assert first.chosen.scale == "learned"
    assert searched(tickets(400), tmp_path, log=log)[0].chosen == first.chosen
    assert len(log.trials) == count


@pytest.mark.parametrize(
    ("frame", "without"),
    [
        (tickets(200).drop(columns="size"), []),
        (tickets(200).assign(label=lambda rows: rows.note.str.contains("urgent")), []),
        (tickets(200).assign(label=lambda rows: rows["size"] > 0), []),
        (tickets(200), [Step.TEXT_SCORES]),
    ],
    ids=["no other column", "the text is enough", "the text is noise", "left out"],
)
def test_they_are_not_tried_where_they_cannot_help(tmp_path, frame, without):
    assert not searched(frame, tmp_path, without=without)[1]


def test_scores_are_fitted_on_a_bounded_sample_of_many_rows(tmp_path, monkeypatch):
    sizes, fit = [], text_scores.fit_scores
    monkeypatch.setattr(text_scores, "MOST_ROWS", 2500)
    monkeypatch.setattr(text_scores, "fit_scores", lambda spec, rows: sizes.append(len(rows)) or fit(spec, rows))
    searched(tickets(3000), tmp_path, "data.text=note", "preprocess.scale=learned", "model.kernel=laplacian")
    assert sizes == [pytest.approx(2500, abs=2)]


@pytest.mark.slow
def test_a_regression_on_workers_and_the_stored_code_agree(train, cluster, tmp_path):
    frame = tickets(600).assign(label=lambda rows: np.where(rows.note.str.contains("urgent"), -1, 1) * rows["size"])
    frame["label"] += frame.note.str.contains("urgent")
    data = write(frame, tmp_path / "a.parquet")
    outcome = train(data, "model.type=svr", f"cluster.address={cluster.scheduler_address}", automatic=True)
    assert outcome.metrics["test_r2"] > 0.8  # a sum of the two columns' effects explains 0.3

    folder = mlflow.artifacts.download_artifacts(outcome.result["model_uri"], dst_path=tmp_path / "model")
    assert "scipy" in (tmp_path / "model/requirements.txt").read_text()
    alone = (
        "import sys; sys.modules['svm_core'] = sys.modules['numba'] = None; import mlflow, pandas;"
        "print(mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.read_parquet(sys.argv[2]))['prediction'].tolist())"
    )
    printed = subprocess.run([sys.executable, "-c", alone, folder, data], capture_output=True, check=True, text=True)
    assert np.allclose(json.loads(printed.stdout), load_model(outcome.result["model_uri"]).predict(frame))


@pytest.mark.slow
def test_each_of_three_classes_has_a_score_in_the_estimator():
    frame, new = (
        rows.assign(label=(rows.note.str.contains("urgent") + 1 * (rows["size"] > 0.5) + 1 * (rows["size"] > -1)) % 3)
        for rows in (tickets(600), tickets(200, seed=1))
    )
    model = AutoSVC().fit(frame.drop(columns="label"), frame.label)
    assert model.best_params_["preprocess.scale"] == "learned"
    assert model.score(new.drop(columns="label"), new.label) > 0.9
