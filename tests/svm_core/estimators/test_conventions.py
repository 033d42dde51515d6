"""scikit-learn's own checks of its conventions, and its own tests of its SVMs, on our estimators."""

import os
import subprocess
import sys

import numpy as np
import pytest
import skops.io
from sklearn.utils.estimator_checks import parametrize_with_checks

from svm_core import SVC, SVR, LinearDiscriminantAnalysis, LogisticRegression, NuSVC, NuSVR, OneClassSVM, Perceptron
from tests.samples import ROOT, noisy

WEIGHTS_AS_REPEATS = ("check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data")
SVMS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM)


def exceptions(estimator):
    """scikit-learn's own SVMs fail these too."""
    reason = "gamma='scale' ignores weights, and tol=1e-3 cannot agree to 1e-7"
    found = dict.fromkeys(WEIGHTS_AS_REPEATS, reason) if isinstance(estimator, SVMS) else {}
    if isinstance(estimator, NuSVC):
        found["check_class_weight_classifiers"] = "nu=0.5 is infeasible for classes of such unequal weight"
    return found


@parametrize_with_checks(
    [
        *(kind() for kind in SVMS),
        Perceptron(),
        LogisticRegression(),
        LinearDiscriminantAnalysis(),
    ],
    expected_failed_checks=exceptions,
)
def test_estimator_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", SVMS)
@pytest.mark.parametrize("name", WEIGHTS_AS_REPEATS)
def test_with_a_fixed_gamma_and_a_tight_tol_weights_are_repeats(kind, name):
    from sklearn.utils import estimator_checks

    getattr(estimator_checks, name)(kind.__name__, kind(gamma=0.5, tol=1e-11, **{"nu": 0.1} if kind is NuSVC else {}))


@pytest.mark.slow
def test_scikit_learns_own_tests_of_its_svms(tmp_path):
    """The plug-in lists those that are expected to fail."""
    modules = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
    plugin = ["-p", "tests.svm_core.estimators.as_scikit_learn", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", *plugin, "--pyargs", *modules]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr


@pytest.mark.parametrize("kind", [*SVMS, Perceptron, LogisticRegression, LinearDiscriminantAnalysis])
def test_mlflows_default_serialisation_takes_them(kind, tmp_path):
    import mlflow.sklearn

    X, y = noisy(80)
    model = kind().fit(X, y)
    expected, trusted = model.predict(X), skops.io.get_untrusted_types(data=skops.io.dumps(model))
    mlflow.sklearn.save_model(model, tmp_path / "model", skops_trusted_types=trusted, pip_requirements=[])
    np.testing.assert_array_equal(mlflow.sklearn.load_model(str(tmp_path / "model")).predict(X), expected)
