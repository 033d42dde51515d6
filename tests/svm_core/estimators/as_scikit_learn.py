"""A pytest plug-in that puts our classes in place of scikit-learn's, and keeps the tests that use one of its SVMs.

All must pass, but for those listed here, which must fail.
"""

import inspect
import re

import pytest
import sklearn.svm

import svm_core

# By the reason. Each is a test's name, or a pattern for its name and parameters.
EXPECTED_FAILURES = {
    "errors and warnings have their own words": [
        "test_svr_errors",
        "test_negative_weights_svc_leave_just_one_label",
        "test_svc_nonfinite_params",
        "test_libsvm_convergence_warnings",
        "test_timeout",
    ],
    "scikit-learn's private attributes do not exist": [
        "test_tweak_params",
        "test_svc_raises_error_internal_representation",
    ],
    "probability, probA_ and probB_ are not deprecated": [
        "test_probability_raises_futurewarning",
        "test_svc_nusvc_probA_probB_deprecated",
    ],
    "coef_ is dense for few features, even after a sparse fit": [
        r"test_svc\[\w+-linear-.*",
        r"test_svc_iris\[linear-.*",
        "test_unsorted_indices",
    ],
}
# It needs the votes to tie. With its gamma of 1e6, they follow the signs of intercepts that are known only to tol.
MAY_FAIL = "test_svc_ovr_tie_breaking"

for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
    setattr(sklearn.svm, name, getattr(svm_core, name))


def uses_our_classes(item):
    """A test that needs LinearSVC or LinearSVR would pass on scikit-learn's own, so it does not count."""
    source = inspect.getsource(item.function)
    return re.search(r"SV[CR]\b|OneClassSVM", source) and "LinearSV" not in source


def pytest_collection_modifyitems(items):
    items[:] = filter(uses_our_classes, items)
    for item in items:
        for reason, patterns in EXPECTED_FAILURES.items():
            if any(pattern == item.originalname or re.fullmatch(pattern, item.name) for pattern in patterns):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
        if item.originalname == MAY_FAIL:
            item.add_marker(pytest.mark.xfail(reason="whether the votes tie is within tol", strict=False))
