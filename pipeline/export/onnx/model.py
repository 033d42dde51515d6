"""The graph's inputs and outputs, and the file around it."""

import logging

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from pipeline.columns.kinds import kind_for
from pipeline.export.onnx.columns import graph_for
from pipeline.export.onnx.features import features
from pipeline.export.onnx.graph import DOUBLE, INT64, ML_DOMAIN, Graph, Value
from pipeline.export.onnx.scoring import scored
from pipeline.version import __version__
from svm_core.stored.class_model import ClassModel
from svm_core.stored.inputs import Input
from svm_core.stored.model import Model

OPSET, IR_VERSION = 19, 9
OPSET_WITH_CATEGORIES = 20  # the first that can split strings, and match them to a pattern
log = logging.getLogger(__name__)


def input_names(model: Model) -> dict[str, str]:
    """Each column's input name. A graph's values share their names, so a column named like an output gives way."""
    columns = [each.name for each in model.preprocessor.inputs]
    names, reserved = dict(zip(columns, columns, strict=True)), {"", *model.output_names}
    for column in filter(reserved.__contains__, columns):
        name = column
        while name in reserved or name in names.values():
            name = f"input_{name}"
        names[column] = name
    return names


def to_onnx(model: Model) -> bytes:
    names = input_names(model)
    for column, name in names.items():
        if name != column:
            log.warning("the input of column %r is %r, since no ONNX input may have that column's name", column, name)
    taken = {"", *names.values(), *model.output_names}
    dropped = [spec for spec in model.preprocessor.dropped if spec.name not in taken]
    g = Graph([*taken, *(spec.name for spec in dropped)])
    table = scored(g, model, features(g, model.preprocessor, {column: Value(name) for column, name in names.items()}))
    outputs = [_output(g, model, table, at) for at in range(len(model.output_names))]
    preprocessor = model.preprocessor
    inputs = [_input(each, names[each.name], each.name in preprocessor.transforms) for each in preprocessor.inputs]
    inputs += [_input(spec, spec.name, False) for spec in dropped]
    g.constants += map(_no_rows, dropped)
    has_categories = any(kind_for(spec).is_categorical for spec in preprocessor.inputs)
    opsets = {"": OPSET_WITH_CATEGORIES if has_categories else OPSET, ML_DOMAIN: 2}
    file = helper.make_model(
        helper.make_graph(g.nodes, model.task, inputs, outputs, g.constants),
        opset_imports=[helper.make_opsetid(each, opsets[each]) for each in sorted({node.domain for node in g.nodes})],
        ir_version=IR_VERSION,
        producer_name="svm-pipeline",
        producer_version=__version__,
    )
    return bytes(file.SerializeToString())


def _input(spec: Input, name: str, transformed: bool) -> ValueInfoProto:
    graph = graph_for(spec)
    shape: list[str | int] = ["rows", graph.input_width(spec)]
    return helper.make_tensor_value_info(name, graph.tensor_type, shape, graph.description(spec, transformed))


def _no_rows(spec: Input) -> TensorProto:
    """The default that makes a dropped column's input optional. A runtime refuses a name that is no input at all."""
    graph = graph_for(spec)
    return helper.make_tensor(spec.name, graph.tensor_type, [0, graph.input_width(spec)], [])


def _output(g: Graph, model: Model, table: Value, at: int) -> ValueInfoProto:
    name = model.output_names[at]
    if at or not isinstance(model, ClassModel):
        g.named(name, "Gather", table, at, axis=1)
        return helper.make_tensor_value_info(name, DOUBLE, ["rows"])
    labels = np.array(model.classes, object if model.label_type == "string" else model.label_type)
    g.named(name, "Gather", labels, g("Cast", g("Gather", table, at, axis=1), to=INT64))
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(labels.dtype), ["rows"])
