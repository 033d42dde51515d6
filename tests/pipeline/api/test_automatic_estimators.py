"""`AutoSVC` and `AutoSVR`."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from pipeline import AutoSVC, AutoSVR, Job, load_model
from tests.samples import write

# Only a few candidates are left.
NARROW = {"model.C": 1, "model.gamma": 1, "model.loss": "hinge", "preprocess.scale": "standard", "tune.folds": 2}
WEIGHTS_AS_REPEATS = ("check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data")


def customers(rows=200, seed=0):
    draw = np.random.default_rng(seed)
    X = pd.DataFrame({"age": draw.uniform(18, 80, rows), "plan": draw.choice(["free", "paid", None], rows)})
    X["noise"], X.index = draw.normal(size=rows), np.arange(rows)[::-1]
    return X, pd.Series(X.age / 20 + (X.plan == "free") + draw.normal(0, 0.3, rows), name="spent")


def churned(spent):
    return pd.Series(np.where(spent > 3.7, "gone", "stayed"), spent.index, name="churned")


@parametrize_with_checks(
    [AutoSVC(settings=NARROW), AutoSVR(settings=NARROW)],
    expected_failed_checks=lambda _: dict.fromkeys(WEIGHTS_AS_REPEATS, "scikit-learn's own SVMs fail these too"),
)
def test_estimator_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [AutoSVC, AutoSVR])
def test_it_is_the_model_of_a_job_without_a_holdout(kind, name, tracking):
    (X, y), new = customers(), customers(seed=1)[0]
    y, weights, groups = churned(y) if kind is AutoSVC else y, 1.0 + np.arange(200) % 3, np.arange(200) // 2
    ours = kind(random_state=3).fit(X, y, weights, groups)
    data = {"train": X.assign(y=y, w=weights, who=groups), "label": "y", "weight": "w", "id": "who", "holdout": 0}
    model = {"type": "svm" if kind is AutoSVC else "svr"}
    job = Job({"data": data, "model": model, "seed": 3, "mlflow.model_name": name}).train()
    assert (ours.best_params_, ours.best_score_) == (job.best_params, job.best_score)
    assert ours.converged_
    assert ours.metrics_["dual_objective"] == job.metrics["dual_objective"]
    pd.testing.assert_frame_equal(ours.outputs(new), load_model(job.model_uri).outputs(new))


def test_a_saved_or_pickled_model_predicts_the_same_and_the_commands_take_it(cli, tmp_path):
    (X, spent), (new, new_spent) = customers(), customers(seed=1)
    model = AutoSVC().fit(X, churned(spent), groups=np.arange(200))
    expected = model.predict(new)
    assert np.mean(expected == churned(new_spent)) > 0.85
    assert model.best_params_["threshold.maximize"]
    np.testing.assert_array_equal(model.classes_[(model.decision_function(new) > 0).astype(int)], expected)
    for rows in (new[["plan", "noise", "age"]], new.to_numpy(), pl.from_pandas(new)):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(rows), expected)

    model.save(folder := tmp_path / "model")
    path = write(new.assign(churned=churned(new_spent)), tmp_path / "new.parquet")
    cli("predict", folder, path, tmp_path / "out.parquet", "predict.reasons=1")
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "out.parquet")["prediction"], expected)
    assert cli("evaluate", folder, path).metrics["accuracy"] == model.score(new, churned(new_spent))
    assert cli("export", folder, tmp_path / "model.onnx").result["status"] == "exported"


def test_it_works_in_a_pipeline_under_cross_validation_with_probabilities():
    X, spent = customers()
    model = make_pipeline(FunctionTransformer(), AutoSVC(probability=True, settings=NARROW))
    assert cross_val_score(model, X, churned(spent), cv=2, scoring="neg_log_loss").mean() > -0.35


def test_groups_that_are_a_column_are_no_feature_and_a_column_named_as_y_still_is():
    X, spent = customers()
    X = X.rename(columns={"age": "spent"}).assign(who=np.arange(200) // 4)
    model = AutoSVR(settings=NARROW).fit(X, spent, groups=X["who"])
    assert model.score(X.drop(columns="who"), spent) > 0.7
    assert list(X) == ["spent", "plan", "noise", "who"]


def test_groups_that_are_derived_from_a_column_leave_it_a_feature():
    X, spent = customers()
    assert AutoSVR(settings=NARROW).fit(X, spent, groups=X["age"].round()).score(X, spent) > 0.8


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_rows_without_names_may_hold_strings(form):
    X, spent = customers()
    assert AutoSVR(settings=NARROW).fit(form(X.to_numpy()), spent).score(X.to_numpy(), spent) > 0.8


def test_sparse_rows_stay_sparse():
    X = sparse.random_array((300, 100_000), density=1e-4, rng=0).tolil()
    X[:, 7] = (y := np.arange(300) % 2)[:, None]
    assert clone(AutoSVC(settings={"model.C": 1})).fit(X.tocsr()[:200], y[:200]).score(X.tocsr()[200:], y[200:]) > 0.95


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"mlflow.experiment": "x"}, "cannot hold 'mlflow.experiment'"), ({"model": {"C": -1}}, "bad value for model.C")],
)
def test_bad_settings_are_value_errors(settings, words):
    with pytest.raises(ValueError, match=words):
        AutoSVR(settings=settings).fit(*customers())


@pytest.mark.slow
def test_it_imports_no_mlflow_starts_no_cluster_and_writes_no_file(tmp_path):
    script = (
        "import sys; from pipeline import AutoSVC; from sklearn.datasets import load_iris;"
        "assert AutoSVC().fit(*(iris := load_iris(return_X_y=True))).score(*iris) > 0.9;"
        "assert not {'mlflow', 'distributed', 'matplotlib'} & set(sys.modules)"
    )
    folders = {"SVM_PIPELINE_HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | folders, check=True)
    assert not list(tmp_path.iterdir())
