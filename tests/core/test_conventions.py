"""scikit-learn's own checks of its estimator conventions."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from svm_core import SVC, LinearDiscriminantAnalysis, LogisticRegression, Perceptron

WEIGHTS_AS_REPEATS = ("check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data")


def exceptions(estimator):
    if isinstance(estimator, SVC) and estimator.gamma == "scale":
        reason = "as in scikit-learn's SVC, gamma='scale' ignores weights, and tol=1e-3 cannot agree to 1e-7"
        return dict.fromkeys(WEIGHTS_AS_REPEATS, reason)
    return {}


@parametrize_with_checks(
    [SVC(), SVC(gamma=0.5, tol=1e-11), Perceptron(), LogisticRegression(), LinearDiscriminantAnalysis()],
    expected_failed_checks=exceptions,
)
def test_estimator_conventions(estimator, check):
    check(estimator)
