"""MLflow's forms of a JSON request."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from pipeline.errors import brief
from pipeline.serve.refusals import Refusal, require_few_cells
from pipeline.serve.tables import Lists, Table, from_named, from_records, from_rows, sent
from svm_core.stored.columns import spellings

FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_ONE_FORM = f"the request must be a JSON object with exactly one of the keys {', '.join(FORMS)}"


def read_json(body: bytes, wanted: Sequence[str], ids: Sequence[str], most_bytes: int) -> Table:
    try:
        request = json.loads(body)
    except ValueError as error:
        raise Refusal(f"the request is not valid JSON: {brief(error)}") from None
    if not isinstance(request, dict):
        raise Refusal(_ONE_FORM)
    forms = [form for form in FORMS if form in request]
    bare = not forms and any(name in request for name in spellings(wanted, request))
    if len(forms) != 1 and not bare:
        raise Refusal(f"{_ONE_FORM}; it has {[key[:50] for key in list(request)[:10]]}")
    form, data = ("inputs", request) if bare else (forms[0], request[forms[0]])
    if form == "dataframe_records" and not isinstance(data, list):
        raise Refusal("dataframe_records must be a list of records")
    ids = sent(ids, _names(data, form)) if ids else []
    read = {"dataframe_split": _split, "dataframe_records": from_records}.get(form, _tensors)
    lists = read(data, [*wanted, *ids], most_bytes)
    params = None if bare else request.get("params")
    return Table(lists[: len(wanted)], dict(zip(ids, lists[len(wanted) :], strict=True)), bare, params)


def _names(data: Any, form: str) -> list[str]:
    """The columns that it seems to have. What is malformed is refused when it is read."""
    if form == "dataframe_split" and isinstance(data, dict):
        header = data.get("columns")
        named = [name for name in header if isinstance(name, str)] if isinstance(header, list) else []
        return named + _names(data.get("data"), "inputs")
    records = data if isinstance(data, list) else [data]
    return [name for record in records if isinstance(record, dict) for name in record]


def _split(table: Any, wanted: Sequence[str], most_bytes: int) -> Lists:
    if not isinstance(table, dict) or "data" not in table or table.keys() - {"columns", "data", "index"}:
        raise Refusal("dataframe_split must be an object with the keys columns and data, and at most index besides")
    header, rows = table.get("columns") or [], table["data"]
    if isinstance(rows, dict) or (isinstance(rows, list) and rows and isinstance(rows[0], dict)):
        return _tensors(rows, wanted, most_bytes)
    if not header or not isinstance(header, list) or any(isinstance(name, list | dict) for name in header):
        raise Refusal("dataframe_split needs columns, a list of names")
    if not isinstance(rows, list):
        raise Refusal("the data of dataframe_split must be a list of rows")
    if len(header) == 1 and not any(isinstance(row, list) for row in rows):
        rows = [[value] for value in rows]
    return from_rows(header, rows, wanted)


def _tensors(data: Any, wanted: Sequence[str], most_bytes: int) -> Lists:
    """`instances` and `inputs`: named columns, records, or the values of a model's only column."""
    if isinstance(data, dict):
        if all(isinstance(values, dict) for values in data.values()):  # as DataFrame.to_dict() writes it
            require_few_cells(len(set().union(*data.values())), len(data), most_bytes)
            data = pd.DataFrame(data, dtype=object).to_dict("list")
        return from_named(data, wanted, most_bytes)
    if not isinstance(data, list):
        raise Refusal("instances and inputs must be a list of records, or an object of columns")
    if len(wanted) == 1 and not any(isinstance(row, dict) for row in data):
        return [data]
    return from_records(data, wanted, most_bytes)
