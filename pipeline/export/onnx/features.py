"""From raw columns to prepared rows, as `Preprocessor.transform`."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from pipeline.export.onnx.columns import graph_for
from pipeline.export.onnx.graph import Graph, Value
from pipeline.export.onnx.spellings import respelt
from pipeline.export.onnx.transforms import cell_of, measured
from svm_core.stored.inputs import NULL_REFUSED, Category, Input
from svm_core.stored.preprocessor import Preprocessor


def features(g: Graph, preprocessor: Preprocessor, columns: Mapping[str, Value]) -> Value:
    columns = {**columns, **respelt(g, [each for each in preprocessor.inputs if isinstance(each, Category)], columns)}
    plain = [each for each in preprocessor.inputs if each.name not in preprocessor.transforms]
    transformed = [each for each in preprocessor.inputs if each.name in preprocessor.transforms]
    blocks = [graph_for(each).encoded(g, each, columns[each.name], preprocessor.fill is None) for each in plain]
    if transformed:
        blocks.append(_measured(g, preprocessor, transformed, columns))
    X = g("Concat", *blocks, axis=1)
    if plain and transformed:
        spans = dict(zip(preprocessor.inputs, preprocessor.spans, strict=True))
        places = np.concatenate([np.arange(spans[each].start, spans[each].stop) for each in (*plain, *transformed)])
        X = g("Gather", X, np.argsort(places), axis=1)
    X = _checked(g, X, preprocessor.fill is None)
    if preprocessor.fill is not None:
        X = g("Where", g("IsNaN", X), preprocessor.fill.astype(np.float64), X)
    if preprocessor.scaling is None:
        return X
    shifted = X if preprocessor.sparse else g("Sub", X, preprocessor.scaling.shift.astype(np.float64))
    return g("Mul", shifted, preprocessor.scaling.factor.astype(np.float64))


def _checked(g: Graph, values: Value, refuse_nulls: bool) -> Value:
    values = g.refusing(values, g("IsInf", values), "a column has an infinite value")
    return g.refusing(values, g("IsNaN", values), f"a column {NULL_REFUSED}") if refuse_nulls else values


def _measured(
    g: Graph, preprocessor: Preprocessor, transformed: Sequence[Input], columns: Mapping[str, Value]
) -> Value:
    """The features of all the inputs that have transforms."""
    readings = g("Concat", *(graph_for(each).readings(g, each, columns[each.name]) for each in transformed), axis=1)
    readings = _checked(g, readings, preprocessor.fill is None)
    edges = list(accumulate((graph_for(each).readings_width(each) for each in transformed), initial=0))
    starts, parts, cells = dict(zip((each.name for each in transformed), edges, strict=False)), [], list[Value]()
    for name in starts:
        for transform in preprocessor.transforms[name]:
            parts.append(edges[-1] + len(cells) if transform.cross else starts[name] + transform.part)
            if transform.cross:  # its cell is one more reading
                both = (g("Gather", readings, [at], axis=1) for at in (starts[name], starts[transform.cross.partner]))
                cells.append(cell_of(g, transform.cross, *both))
    transforms = [transform for name in starts for transform in preprocessor.transforms[name]]
    return measured(g, transforms, g("Gather", g("Concat", readings, *cells, axis=1), parts, axis=1))
