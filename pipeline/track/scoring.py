"""A model behind MLflow's scoring protocol."""

from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MlflowModel
from mlflow.pyfunc import PyFuncModel, scoring_server
from pyarrow import csv

from pipeline.convert.values import MISSING
from pipeline.errors import brief
from pipeline.track.packaging import signature_of
from svm_core.stored.columns import ColumnError
from svm_core.stored.inputs import Category, Input
from svm_core.stored.model import Model
from svm_core.stored.pyfunc import ServedModel

# Fewer than among numbers, since "?" or "missing" may be a rare category.
_NULLS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None")


def scoring_app(model: Model) -> Any:
    """It predicts once first, so that no request waits for code to compile."""
    served, inputs = ServedModel(model), model.preprocessor.inputs
    served.predict(pd.DataFrame({spec.name: [spec.example] for spec in inputs}))
    # MLflow's own reader fails on a signature of `any`, and it offers no hook. This process serves no other model.
    scoring_server.parse_csv_input = partial(_read_csv, inputs)
    description = MlflowModel(signature=signature_of(model))
    description.add_flavor("python_function", loader_module=ServedModel.__module__)
    return scoring_server.init(PyFuncModel(description, served))


def _read_csv(inputs: tuple[Input, ...], csv_input: Any, schema: Any = None) -> Any:
    """Left to guess, pandas makes nulls of the categories `None` and `NA`, and one number of `01` and `1`."""
    as_text = csv.ConvertOptions(column_types={spec.name: pa.string() for spec in inputs})
    layout = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=len(inputs) > 1)
    text = csv_input.read().encode()
    try:
        table = csv.read_csv(pa.BufferReader(text), csv.ReadOptions(block_size=len(text) + 1), layout, as_text)
    except pa.ArrowException as error:
        raise MlflowException.invalid_parameter_value(f"the request is not a CSV table: {brief(error)}") from None
    columns = {}
    for spec in inputs:
        if (count := table.column_names.count(spec.name)) != 1:
            problem = ColumnError(spec.name, "appears more than once" if count else "is missing")
            raise MlflowException.invalid_parameter_value(str(problem))
        read = partial(_category, frozenset(spec.categories)) if isinstance(spec, Category) else _number
        columns[spec.name] = list(map(read, table[spec.name].to_pylist()))
    return pd.DataFrame(columns, dtype=object)


def _category(known: frozenset[str], text: str) -> Any:
    """Text that is no category may be a null as R writes it, or a category written as a number or a boolean."""
    if text and text in known:
        return text
    if text in _NULLS:
        return None
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _number(text: str) -> Any:
    """Other text is left for the model, which parses it or names its column."""
    word = text.strip().lower()
    return None if not word or word in MISSING else {"true": 1, "false": 0}.get(word, text)
