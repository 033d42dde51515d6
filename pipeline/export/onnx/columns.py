"""The graph of each kind of column. These are apart from the kinds themselves, because `onnx` is an optional extra."""

from typing import Any

import numpy as np
from onnx import TensorProto

from pipeline.export.onnx.calendar import calendar_features
from pipeline.export.onnx.graph import DOUBLE, ML_DOMAIN, Graph, Value
from svm_core.stored.inputs import Calendar, Category, Input


class ColumnGraph:
    """The graph of a column that a caller gives as the very numbers that its `Input` reads."""

    tensor_type: int = DOUBLE

    def input_width(self, spec: Input) -> int:
        return spec.width

    def readings_width(self, spec: Input) -> int:
        return spec.width

    def description(self, spec: Any, transformed: bool) -> str:
        return f"A {spec.noun}; NaN is null."

    def encoded(self, g: Graph, spec: Any, column: Value, refuse_nulls: bool) -> Value:
        """As `Input.encode`, but with NaN for a null that is to be filled or refused."""
        return column

    def readings(self, g: Graph, spec: Any, column: Value) -> Value:
        """As `Input.readings`."""
        return self.encoded(g, spec, column, refuse_nulls=False)


class TimestampGraph(ColumnGraph):
    def input_width(self, spec: Input) -> int:
        return 1

    def description(self, spec: Calendar, transformed: bool) -> str:
        return "Seconds since 1970; NaN is null."

    def encoded(self, g: Graph, spec: Calendar, column: Value, refuse_nulls: bool) -> Value:
        return calendar_features(g, column, spec.zone, spec.has_date)


class StringGraph(ColumnGraph):
    """Only the input of a column of strings, which is all that a dropped text needs."""

    tensor_type = TensorProto.STRING

    def input_width(self, spec: Input) -> int:
        return 1

    def description(self, spec: Any, transformed: bool) -> str:
        return f"A {spec.noun}"


class CategoryGraph(StringGraph):
    def readings_width(self, spec: Input) -> int:
        return 1

    def description(self, spec: Category, transformed: bool) -> str:
        return f'A category; "{null_text(spec, transformed)}" is null.'

    def encoded(self, g: Graph, spec: Category, column: Value, refuse_nulls: bool) -> Value:
        null_words = sorted((spec.null_words | {null_text(spec)}).difference(spec.categories))
        known = g("Equal", column, np.array(spec.categories, object))
        other = [g("Not", g.any(known))] if spec.other else []
        one_hot = g("Cast", g("Concat", known, *other, axis=1), to=DOUBLE)
        if not null_words:
            return one_hot
        if spec.null:
            one_hot = g("Pad", one_hot, [0, 0, 0, 1])
        null_row = np.full(spec.width, np.nan)
        if spec.null and not refuse_nulls:
            null_row = np.zeros(spec.width)
            null_row[-1] = 1
        return g("Where", g.any(g("Equal", column, np.array(null_words, object))), null_row, one_hot)

    def readings(self, g: Graph, spec: Category, column: Value) -> Value:
        nulls = sorted(spec.null_words | {null_text(spec, transformed=True)})
        places = g(
            "LabelEncoder",
            column,
            domain=ML_DOMAIN,
            keys_strings=[*spec.categories, *nulls],
            values_floats=[*map(float, range(len(spec.categories))), *(np.nan for _ in nulls)],
            default_float=float(len(spec.categories)),
        )
        return g("Cast", places, to=DOUBLE)


_GRAPHS = {"category": CategoryGraph(), "calendar": TimestampGraph(), "text": StringGraph()}


def graph_for(spec: Input) -> ColumnGraph:
    return _GRAPHS.get(spec.kind, ColumnGraph())


def null_text(spec: Category, transformed: bool = False) -> str:
    """The text that a caller gives for null. It is "", but for a model that tells the two apart."""
    if not ((spec.null or transformed) and "" in spec.categories):
        return ""
    text = "<null>"
    while text in spec.categories:
        text = f"<{text}>"
    return text
