"""Exact SVMs, the perceptron and two linear baselines, in memory.

The names in ``__all__`` are the public interface; sub-modules are internal. They load on first use, so
that a worker or a model server does not pay for importing scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svm_core.errors import NotSeparableError
    from svm_core.estimators.linear import LinearDiscriminantAnalysis, LogisticRegression, Perceptron
    from svm_core.estimators.svc import SVC

_HOMES = {
    "SVC": "estimators.svc",
    "Perceptron": "estimators.linear",
    "LogisticRegression": "estimators.linear",
    "LinearDiscriminantAnalysis": "estimators.linear",
    "NotSeparableError": "errors",
}
__all__ = ["SVC", "LinearDiscriminantAnalysis", "LogisticRegression", "NotSeparableError", "Perceptron"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
