"""Parquet in, a registered model out: the distributed side of svm-pipeline.

The names in ``__all__`` are the public interface; sub-modules are internal. They load on first use, so that
the command starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.prepare.arrays import read_parquet
    from pipeline.train.estimators import CascadeSVC, MiniBatchPerceptron
    from pipeline.train.lazy_gram import gram

__version__ = "0.2.0"

_HOMES = {
    "read_parquet": "prepare.arrays",
    "gram": "train.lazy_gram",
    "CascadeSVC": "train.estimators",
    "MiniBatchPerceptron": "train.estimators",
}
__all__ = ["CascadeSVC", "MiniBatchPerceptron", "gram", "read_parquet"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
