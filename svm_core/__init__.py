"""Exact SVMs, the perceptron and two linear baselines, in memory.

The names in ``__all__`` are the public interface; sub-modules are internal. They load on first use, so
that a worker or a model server does not pay for importing scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svm_core.errors import NotSeparableError
    from svm_core.estimators.linear import LinearDiscriminantAnalysis, LogisticRegression, Perceptron
    from svm_core.estimators.one_class import OneClassSVM
    from svm_core.estimators.svc import SVC, NuSVC
    from svm_core.estimators.svr import SVR, NuSVR

_HOMES = {
    "SVC": "estimators.svc",
    "NuSVC": "estimators.svc",
    "SVR": "estimators.svr",
    "NuSVR": "estimators.svr",
    "OneClassSVM": "estimators.one_class",
    "Perceptron": "estimators.linear",
    "LogisticRegression": "estimators.linear",
    "LinearDiscriminantAnalysis": "estimators.linear",
    "NotSeparableError": "errors",
}
__all__ = [
    "SVC",
    "SVR",
    "LinearDiscriminantAnalysis",
    "LogisticRegression",
    "NotSeparableError",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "Perceptron",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
