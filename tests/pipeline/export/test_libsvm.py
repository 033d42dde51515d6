"""LIBSVM's own `svm-scale` and `svm-predict` repeat `predict`."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.commands.export import export
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from svm_core.stored.class_model import OutlierModel
from svm_core.stored.inputs import Number
from svm_core.stored.machines import LinearMachine
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.regression_model import Logarithm, RegressionModel
from tests.pipeline.export.made_up import (
    NUMBERS,
    TASKS,
    fixture,
    made_up,
    model_of,
    raw_numbers,
    rows,
    stored,
    transform,
    wide_and_sparse,
    with_transforms,
)
from tests.samples import frame_of, noisy, write

REFUSED = {
    "platt and threshold": "a threshold together with probabilities",
    "platt and weights": "class weights together with probabilities",
    "log-odds and weights": "class weights together with probabilities",
    "coupled and weights": "class weights together with probabilities",
    "softmax and weights": "class weights together with probabilities",
    "rest and platt": "probabilities of each class against the rest",
}


def answers(path, model, frame, probabilities=False):
    if not (shutil.which("svm-scale") and shutil.which("svm-predict")):
        pytest.skip("svm-scale and svm-predict are not installed (Debian's libsvm-tools)")
    X = np.hstack([raw_numbers(spec, frame) for spec in model.preprocessor.inputs])
    raw, scaled, found = (path.with_name(name) for name in ("raw", "scaled", "found"))
    raw.write_text("".join(f"0 {' '.join(f'{at + 1}:{row[at]}' for at in np.flatnonzero(row))}\n" for row in X))
    scaled.write_bytes(subprocess.check_output(["svm-scale", "-r", f"{path}.range", raw]))
    subprocess.run(["svm-predict", "-q", "-b", str(int(probabilities)), scaled, path, found], check=True)
    return np.loadtxt(found, skiprows=int(probabilities), ndmin=2)


@pytest.fixture
def repeats(tmp_path):
    def call(model, frame):
        export(stored(model, tmp_path), str(path := tmp_path / "m"), "libsvm", Config())
        expected = model.predict(frame)
        labels, chances = expected["prediction"].to_numpy(float), expected.filter(like="probability_").to_numpy()
        if "probA" not in path.read_text():
            assert not chances.size or model.classifier.curve or model.classifier.probability_threshold
            chances = chances[:, :0]
        if isinstance(model, RegressionModel):  # svm-scale writes six digits
            np.testing.assert_allclose(answers(path, model, frame)[:, 0], labels, rtol=0, atol=1e-4 * labels.std())
            return labels
        labels = 1 - 2 * labels if isinstance(model, OutlierModel) else labels
        if chances.shape[1] <= 2 or model.classifier.softmax:
            np.testing.assert_array_equal(answers(path, model, frame)[:, 0], labels)
        if chances.size:  # LIBSVM stops its coupling of more than two classes early
            found, error = answers(path, model, frame, True), 1e-4 if chances.shape[1] == 2 else 5e-3
            np.testing.assert_allclose(found[:, 1:], chances, rtol=0, atol=error)
            clear = np.diff(np.sort(chances))[:, -1] > 2 * error
            assert clear.mean() > 0.8
            np.testing.assert_array_equal(found[clear, 0], labels[clear])
        return labels

    return call


@pytest.mark.parametrize(
    "name",
    ["lda", "linear", "logistic", "poly-lists", "rbf-classes", "rbf-sparse", "sigmoid", "outliers", "regression"],
)
def test_stored_models(name, repeats):
    assert len(set(repeats(*fixture(name)))) > 1


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", None])
@pytest.mark.parametrize("task", [task for task in TASKS if task not in REFUSED])
def test_every_rule_with_every_kernel(task, kernel, repeats):
    assert len(set(repeats(made_up(task, kernel, NUMBERS), rows(nulls=False)))) > 1


def test_sparse_rows_are_scaled_but_not_shifted(repeats):
    assert len(set(repeats(*wide_and_sparse("rbf", 400)))) > 1


@pytest.mark.parametrize(
    "task", ["two", "threshold", "threshold for the first", "votes", "rest", "outliers", "outliers and threshold"]
)
def test_a_row_exactly_on_a_border(task, repeats):
    outputs = len(made_up(task).machine.intercepts)
    machine = LinearMachine(np.arange(1.0, outputs + 1)[:, None], np.zeros(outputs))
    model = model_of(task, machine, Preprocessor((Number("a"),), None, None, False))
    if model.classifier.threshold:
        model = replace(model, classifier=replace(model.classifier, threshold=0.5))
    assert len(set(repeats(model, pd.DataFrame({"a": [-1, -0.5, 0, 0.5, 1]})))) == 2


def test_a_support_vector_is_listed_once_under_its_class(tmp_path):
    model, _ = fixture("rbf-classes")
    export(stored(model, tmp_path), str(tmp_path / "m"), "libsvm", Config())
    assert f"total_sv {len(model.machine.vectors)}\n" in (tmp_path / "m").read_text()


def test_text_classes_that_spell_integers(repeats):
    model = replace(made_up(inputs=NUMBERS), classes=("-10", "9"), label_type="string")
    assert set(repeats(model, rows(nulls=False))) == {-10, 9}


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        *((made_up(task, None, NUMBERS), reason) for task, reason in REFUSED.items()),
        (made_up(kernel=None), "the categories of 'colour', 'shape'"),
        (
            with_transforms({"b": (transform([0, 1]),)}, inputs=NUMBERS),
            "the learned transforms of 'b'. Use --format onnx.*scale=standard",
        ),
        (replace(made_up("regression", None, NUMBERS), non_negative=True), "the lower limit of model.non_negative"),
        (replace(made_up("regression", None, NUMBERS), logarithm=Logarithm(1, 9)), "the logarithm.*target=plain"),
        (fixture("laplacian")[0], "the laplacian kernel"),
        (made_up("two", "binned", NUMBERS), "the grids of a binned kernel"),
        (fixture("calendar")[0], "the calendar features of 'seen'; classes that are not 32-bit integers: '<=50K'"),
        (replace(made_up("two", None, NUMBERS), classes=("01", "1"), label_type="string"), r"integers: '01'\."),
        (replace(made_up("two", None, NUMBERS), classes=(0.5, 2.0**31), label_type="float64"), "0.5, 2147483648"),
    ],
)
def test_what_the_format_cannot_hold_is_refused_by_name(model, reason, tmp_path):
    with pytest.raises(ConfigError, match=reason):
        export(stored(model, tmp_path), str(tmp_path / "m"), "libsvm", Config())
    assert [each.name for each in tmp_path.iterdir()] == ["stored"]


def test_an_rbf_model_by_the_command(train, cli, name, tmp_path):
    from pipeline.track.models import open_model

    X, y = noisy(600, classes=3)
    frame = frame_of(X * [1, 1e3, 1e-3, 5, 0] + [0, 1e6, 0, -40, 7], y)
    write(frame[:300], data := tmp_path / "rows.parquet")
    train(data, "model.kernel=rbf")
    result = cli("export", uri := f"models:/{name}@champion", path := tmp_path / "m", "--format", "libsvm").result
    assert (result["format"], result["range"], result["inputs"]) == ("libsvm", f"{path}.range", list(frame)[:-1])
    model = open_model(uri, Config().mlflow)
    np.testing.assert_array_equal(answers(path, model, frame)[:, 0], model.predict(frame)["prediction"])
