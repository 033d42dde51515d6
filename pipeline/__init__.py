"""Parquet in, a registered model out: the distributed side of svm-pipeline.

The names in ``__all__`` are the public interface; sub-modules are internal. They load on first use, so that
the command starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline.errors import ConfigError, DataError, FloorError, JobError, NotConvergedError, UnavailableError
from pipeline.version import __version__ as __version__

if TYPE_CHECKING:
    from pipeline.api.automatic import AutoSVC, AutoSVR
    from pipeline.api.job import Job
    from pipeline.api.loaded import load_model
    from pipeline.arrays.estimators import CascadeOneClassSVM, CascadeSVC, CascadeSVR, MiniBatchPerceptron
    from pipeline.arrays.gram import gram
    from pipeline.arrays.parquet import read_parquet

_HOMES = {
    "AutoSVC": "api.automatic",
    "AutoSVR": "api.automatic",
    "Job": "api.job",
    "load_model": "api.loaded",
    "read_parquet": "arrays.parquet",
    "gram": "arrays.gram",
    "CascadeSVC": "arrays.estimators",
    "CascadeSVR": "arrays.estimators",
    "CascadeOneClassSVM": "arrays.estimators",
    "MiniBatchPerceptron": "arrays.estimators",
}
__all__ = [
    "AutoSVC",
    "AutoSVR",
    "CascadeOneClassSVM",
    "CascadeSVC",
    "CascadeSVR",
    "ConfigError",
    "DataError",
    "FloorError",
    "Job",
    "JobError",
    "MiniBatchPerceptron",
    "NotConvergedError",
    "UnavailableError",
    "gram",
    "load_model",
    "read_parquet",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
