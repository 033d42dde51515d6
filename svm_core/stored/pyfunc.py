"""The entry point that MLflow calls in a logged model's own copy of this package."""

import os
import sys
from pathlib import Path
from typing import Any

from .columns import ColumnError
from .files import load_model
from .intervals import IntervalError
from .model import Model


class ServedModel:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> Any:
        threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        coverage = (params or {}).get("interval") or None  # the signature's default is 0
        try:
            return self.model.with_interval(coverage).predict(model_input, threads)
        except (ColumnError, IntervalError, OverflowError) as error:
            # MLflow, which is the caller, answers 400 with the message only for its own exception.
            raise sys.modules["mlflow.exceptions"].MlflowException.invalid_parameter_value(str(error)) from None

    def get_raw_model(self) -> Any:
        return self.model


def _load_pyfunc(folder: str) -> ServedModel:
    return ServedModel(load_model(Path(folder)))
