"""From raw columns to prepared rows, as `Preprocessor.transform`."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from pipeline.export.onnx.calendar import calendar_features
from pipeline.export.onnx.graph import DOUBLE, ML_DOMAIN, Graph, Value
from pipeline.export.onnx.spellings import respelt
from pipeline.export.onnx.transforms import cell_of, measured
from svm_core.stored.inputs import NULL_REFUSED, Calendar, Category, Input, Number, Vector
from svm_core.stored.preprocessor import Preprocessor


def features(g: Graph, preprocessor: Preprocessor, columns: Mapping[str, Value]) -> Value:
    columns = {**columns, **respelt(g, [each for each in preprocessor.inputs if isinstance(each, Category)], columns)}
    plain = [each for each in preprocessor.inputs if each.name not in preprocessor.transforms]
    ruled = [each for each in preprocessor.inputs if each.name in preprocessor.transforms]
    blocks = [_encoded(g, each, columns[each.name], preprocessor.fill is None) for each in plain]
    if ruled:
        blocks.append(_measured(g, preprocessor, ruled, columns))
    X = g("Concat", *blocks, axis=1)
    if plain and ruled:
        spans = dict(zip(preprocessor.inputs, preprocessor.spans, strict=True))
        places = np.concatenate([np.arange(spans[each].start, spans[each].stop) for each in (*plain, *ruled)])
        X = g("Gather", X, np.argsort(places), axis=1)
    X = _checked(g, X, preprocessor.fill is None)
    if preprocessor.fill is not None:
        X = g("Where", g("IsNaN", X), preprocessor.fill.astype(np.float64), X)
    if preprocessor.scaling is None:
        return X
    shifted = X if preprocessor.sparse else g("Sub", X, preprocessor.scaling.shift.astype(np.float64))
    return g("Mul", shifted, preprocessor.scaling.factor.astype(np.float64))


def null_text(spec: Category, ruled: bool = False) -> str:
    """The text that a caller gives for null. It is "", but for a model that tells the two apart."""
    if not ((spec.null or ruled) and "" in spec.categories):
        return ""
    text = "<null>"
    while text in spec.categories:
        text = f"<{text}>"
    return text


def _checked(g: Graph, values: Value, refuse_nulls: bool) -> Value:
    values = g.refusing(values, g("IsInf", values), "a column has an infinite value")
    return g.refusing(values, g("IsNaN", values), f"a column {NULL_REFUSED}") if refuse_nulls else values


def _measured(g: Graph, preprocessor: Preprocessor, ruled: Sequence[Input], columns: Mapping[str, Value]) -> Value:
    """The features of all the inputs that have transforms."""
    readings = g("Concat", *(_readings(g, each, columns[each.name]) for each in ruled), axis=1)
    readings = _checked(g, readings, preprocessor.fill is None)
    edges = list(accumulate((1 if isinstance(each, Category) else each.width for each in ruled), initial=0))
    starts, parts, cells = dict(zip((each.name for each in ruled), edges, strict=False)), [], list[Value]()
    for name in starts:
        for transform in preprocessor.transforms[name]:
            parts.append(edges[-1] + len(cells) if transform.cross else starts[name] + transform.part)
            if transform.cross:  # its cell is one more reading
                both = (g("Gather", readings, [at], axis=1) for at in (starts[name], starts[transform.cross.partner]))
                cells.append(cell_of(g, transform.cross, *both))
    transforms = [transform for name in starts for transform in preprocessor.transforms[name]]
    return measured(g, transforms, g("Gather", g("Concat", readings, *cells, axis=1), parts, axis=1))


def _readings(g: Graph, spec: Input, column: Value) -> Value:
    """As `Input.readings`."""
    if not isinstance(spec, Category):
        return _encoded(g, spec, column, refuse_nulls=False)
    nulls = sorted(spec.null_words | {null_text(spec, ruled=True)})
    places = g(
        "LabelEncoder",
        column,
        domain=ML_DOMAIN,
        keys_strings=[*spec.categories, *nulls],
        values_floats=[*map(float, range(len(spec.categories))), *(np.nan for _ in nulls)],
        default_float=float(len(spec.categories)),
    )
    return g("Cast", places, to=DOUBLE)


def _encoded(g: Graph, spec: Input, column: Value, refuse_nulls: bool) -> Value:
    """Unscaled features, with NaN for a null that is to be filled or refused."""
    if isinstance(spec, Category):
        return _indicators(g, spec, column, refuse_nulls)
    if isinstance(spec, Calendar):
        return calendar_features(g, column, spec.zone)
    assert isinstance(spec, Number | Vector), f"a {spec.kind} column has no graph"
    return column


def _indicators(g: Graph, spec: Category, column: Value, refuse_nulls: bool) -> Value:
    """As `Category.encode`."""
    null_words = sorted((spec.null_words | {null_text(spec)}).difference(spec.categories))
    known = g("Equal", column, np.array(spec.categories, object))
    other = [g("Not", g.any(known))] if spec.other else []
    indicators = g("Cast", g("Concat", known, *other, axis=1), to=DOUBLE)
    if not null_words:
        return indicators
    if spec.null:
        indicators = g("Pad", indicators, [0, 0, 0, 1])
    null_row = np.full(spec.width, np.nan)
    if spec.null and not refuse_nulls:
        null_row = np.zeros(spec.width)
        null_row[-1] = 1
    return g("Where", g.any(g("Equal", column, np.array(null_words, object))), null_row, indicators)
