"""Which column is the label, which are features, and which are neither."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from pipeline.columns.kinds import KINDS, kind_by_type, kind_for
from pipeline.config.schema import Data, Preprocess
from pipeline.data.chunks import Chunk, batch_rows_for, plan_chunks
from pipeline.data.dataset import ColumnInfo, Dataset
from pipeline.data.types import kind_of
from pipeline.errors import ConfigError, DataError
from svm_core.stored.columns import spellings
from svm_core.stored.inputs import Input
from svm_core.stored.text import Text

TIMES_HINT = "; see preprocess.timestamps and data.time, or data.exclude"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Roles:
    inputs: tuple[Input, ...]
    label: str | None
    weight: str | None
    ids: tuple[str, ...]
    schema: Any  # of all of these, as read
    row_bytes: float  # about what a decoded row takes
    sparse_input: bool  # some vector column arrives sparse
    asked: bool = False  # the user named the inputs, so none may be left out

    def chunks(self, dataset: Dataset) -> list[Chunk]:
        rows = batch_rows_for(self.row_bytes)
        return plan_chunks(dataset, rows, rows)

    def with_texts(self, characters: Mapping[str, int]) -> "Roles":
        """With these columns read as texts of that mean length."""
        inputs = tuple(
            Text(spec.name, characters[spec.name], header=spec.header) if spec.name in characters else spec
            for spec in self.inputs
        )
        more = _extra_bytes(inputs) - _extra_bytes(self.inputs)
        return replace(self, inputs=inputs, row_bytes=self.row_bytes + more)

    def with_inputs(self, inputs: tuple[Input, ...]) -> "Roles":
        dropped = {each.name for each in self.inputs} - {each.name for each in inputs}
        return replace(
            self, inputs=inputs, schema=pa.schema([each for each in self.schema if each.name not in dropped])
        )


def training_roles(
    dataset: Dataset,
    data: Data,
    labelled: bool = True,
    settings: Preprocess | None = None,
    time_is_feature: bool = False,
) -> Roles:
    """`settings.drop` must name its columns as the dataset spells them."""
    settings = settings or Preprocess()
    dropped = settings.drop
    data = _as_spelled(dataset, data.model_copy(update={"time": data.time_column}))
    named = {
        "data.label": [data.label] if labelled else [],
        "data.weight": [data.weight] if data.weight else [],
        "data.id": data.id,
    }
    named |= {"data.exclude": data.exclude, "data.features": data.features or [], "data.text": data.text}
    for key, names in (named | {"data.time": [data.time] if data.time else []}).items():
        for name in names:
            dataset.column(name, key)
    for key in ("data.label", "data.weight", "data.id"):
        if clashes := [name for name in named[key] if name in dropped]:
            raise ConfigError(f"preprocess.drop names {clashes[0]!r}, which is {key} and not a feature")
    others = {name for key, names in named.items() if key not in ("data.features", "data.text") for name in names}
    if data.time and not (time_is_feature or data.time in (data.features or ())):
        others.add(data.time)
    inputs = []
    for name in dict.fromkeys([*(data.features or dataset.columns), *data.text]):
        column = dataset.columns[name]
        if name in others or (column.index and not data.features and name not in data.text):
            continue
        kind = kind_by_type(column)
        if name in data.text and column.kind != "null":
            inputs.append(_text(column, dataset, settings))
        elif kind and (settings.uses_timestamps if column.holds_times else data.features or not column.period):
            inputs.append(kind.propose(column, settings))
        elif name in dropped:
            continue
        elif column.kind != "null" or (column.period and not data.features):
            arrow_type = "period" if column.period else next(iter(column.types))
            hint = TIMES_HINT if column.holds_times else ""
            reason = f"its type, {arrow_type}, is not a number, a category or a vector{hint}"
            leave_out(name, reason, dataset, bool(data.features))
        else:
            leave_out(name, "it has no values", dataset, bool(data.features))
    require_features(inputs, dataset.location, dropped)
    inputs = [replace(spec, header=dataset.columns[spec.name].header) for spec in inputs]
    roles = _roles(dataset, inputs, data.label if labelled else None, data.weight, data.id, training=True)
    return replace(roles, asked=bool(data.features))


def _text(column: ColumnInfo, dataset: Dataset, settings: Preprocess) -> Input:
    for arrow_type in column.types:
        if kind_of(arrow_type) not in ("category", "null") and column.first_filled(arrow_type):
            raise DataError(f"{dataset.location}: column {column.name!r} in data.text is {arrow_type}, and not text")
    return KINDS[Text.kind].propose(column, settings)


def _as_spelled(dataset: Dataset, data: Data) -> Data:
    """Names in a config may differ from the columns' in letter case and spaces."""
    lists = {
        key: [dataset.find(name) for name in names]
        for key in ("features", "exclude", "id", "text")
        if (names := getattr(data, key))
    }
    single = {key: dataset.find(name) for key in ("label", "weight", "time") if (name := getattr(data, key))}
    return data.model_copy(update=lists | single)


def scoring_roles(dataset: Dataset, inputs: tuple[Input, ...], label: str | None, ids: list[str]) -> Roles:
    """The columns that a model needs, in types that it can take. The schema has them as the dataset spells them."""
    names = spellings([spec.name for spec in inputs], dataset.columns)
    spelled = [replace(spec, name=name) for spec, name in zip(inputs, names, strict=True)]
    for spec in spelled:
        column = dataset.column(spec.name, "the model needs it")
        for arrow_type in column.types:
            fits = kind_of(arrow_type) == "null" or kind_for(spec).accepts(arrow_type)
            if not fits and (file := column.first_filled(arrow_type)):
                raise DataError(
                    f"{file.place}: column {spec.name!r} is {arrow_type}, and the model takes a {spec.noun}"
                )
    label, ids = label and dataset.find(label), [dataset.find(name) for name in ids]
    for name, key in [(label, "data.label"), *((name, "data.id") for name in ids)]:
        if name is not None:
            dataset.column(name, key)
    roles = _roles(dataset, spelled, label, None, ids, training=False)
    kinds = {spec.name: kind_for(spec) for spec in spelled}
    fields = [
        kinds[each.name].scoring_field(each, dataset.columns[each.name]) if each.name in kinds else each
        for each in roles.schema
    ]
    return replace(roles, inputs=inputs, schema=pa.schema(fields))


def require_features(inputs: Sequence[Input], location: str, dropped: Collection[str]) -> None:
    if inputs and all(spec.name in dropped for spec in inputs):
        raise ConfigError(f"preprocess.drop names every column of {location} that can be a feature")
    if not inputs:
        raise DataError(f"{location} has no column that can be a feature")


def leave_out(name: str, reason: str, dataset: Dataset | str, asked: bool) -> None:
    """`dataset` may be given by its location."""
    if asked:
        location = dataset if isinstance(dataset, str) else dataset.location
        raise DataError(f"{location}: column {name!r} in data.features cannot be a feature: {reason}")
    log.warning("column %r is left out: %s", name, reason)


def label_type(roles: Roles) -> str:
    kind = roles.schema.field(roles.label).type
    if kind_of(kind) == "category":
        return "string"
    return (
        "float64"
        if types.is_decimal(kind) or types.is_float16(kind) or types.is_null(kind)
        else np.dtype(kind.to_pandas_dtype()).name
    )


def _roles(
    dataset: Dataset, inputs: list[Input], label: str | None, weight: str | None, ids: list[str], training: bool
) -> Roles:
    schema = dataset.schema([*(each.name for each in inputs), *filter(None, [label, weight]), *ids], [label, *ids])
    for name, role, kinds in ((label, "the label", ("number", "category", "null")), (weight, "a weight", ("number",))):
        if name and kind_of(schema.field(name).type) not in kinds:
            raise DataError(f"{dataset.location}: column {name!r} is {schema.field(name).type}, which cannot be {role}")
    for name in ids:
        if types.is_nested(schema.field(name).type):
            raise DataError(f"{dataset.location}: column {name!r} is {schema.field(name).type}, which cannot be an id")
    row_bytes, sparse = 8.0 * len(schema) + _extra_bytes(inputs), False
    for at, spec in enumerate(inputs):
        inputs[at], own_bytes, is_sparse = kind_for(spec).inspect(spec, dataset, schema.field(spec.name), training)
        row_bytes, sparse = row_bytes + own_bytes, sparse or is_sparse
    return Roles(tuple(inputs), label, weight, tuple(ids), schema, row_bytes, sparse)


def _extra_bytes(inputs: Sequence[Input]) -> float:
    return sum(kind_for(spec).extra_bytes(spec) for spec in inputs)
