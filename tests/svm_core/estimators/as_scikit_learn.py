"""A pytest plug-in that puts our classes in place of scikit-learn's, and keeps the tests that use one of its SVMs."""

import inspect
import re

import sklearn.svm

import svm_core

for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
    setattr(sklearn.svm, name, getattr(svm_core, name))


def pytest_collection_modifyitems(items):
    """A test that needs LinearSVC or LinearSVR would pass on scikit-learn's own, so it does not count."""
    sources = {item: inspect.getsource(item.function) for item in items}
    items[:] = [
        item for item in items if re.search(r"SV[CR]\b|OneClassSVM", sources[item]) and "LinearSV" not in sources[item]
    ]
