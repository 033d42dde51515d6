"""Writing a graph as ordinary calls: each adds a node and returns the value that it makes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from pipeline.errors import ConfigError

DOUBLE, INT64 = TensorProto.DOUBLE, TensorProto.INT64
ML_DOMAIN = "ai.onnx.ml"  # the standard's operators for classical machine learning
MOST_BYTES = 2000 << 20  # of constants: a protocol buffer ends at 2 GiB


@dataclass(frozen=True)
class Value:
    name: str


class Graph:
    """The nodes and constants of a graph that is being written.

    An operand that is not a `Value` becomes a constant: Python's floats are float64, and its integers int64.
    """

    def __init__(self, reserved: Iterable[str]) -> None:
        taken = set(reserved)
        numbered = (f"_{at}" for at in count())
        self._names = (name for name in numbered if name not in taken)
        self._bytes = 0
        self._reasons: Counter[str] = Counter()
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        return self.named(next(self._names), operator, *operands, **attributes)

    def named(self, output: str, operator: str, *operands: Any, **attributes: Any) -> Value:
        self.nodes.append(helper.make_node(operator, self._operands(operands), [output], **attributes))
        return Value(output)

    def several(self, outputs: int, operator: str, *operands: Any, **attributes: Any) -> list[Value]:
        """The first outputs of an operator that has more than one."""
        names = [next(self._names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, self._operands(operands), names, **attributes))
        return list(map(Value, names))

    def constant(self, values: Any) -> Value:
        array = np.asarray(values)
        self._bytes += array.nbytes
        if self._bytes > MOST_BYTES:
            raise ConfigError("the model is over the 2 GiB that an ONNX file holds: train it with compact.agreement")
        name = next(self._names)
        self.constants.append(numpy_helper.from_array(array, name))
        return Value(name)

    def rows(self, values: Value) -> Value:
        return self("Shape", values, end=1)

    def zeros(self, like: Value, width: int) -> Value:
        """Zeros of this width, with as many rows as `like` has."""
        return self("Expand", 0.0, self("Concat", self.rows(like), [width], axis=0))

    def refusing(self, values: Value, bad: Value, reason: str) -> Value:
        """`values`, unless any of `bad` (rows, n) holds: then the run fails, in a node that is named `reason`.

        ONNX has no assertion, but it makes an index out of bounds an error.
        """
        self._reasons[reason] += 1
        name = reason if self._reasons[reason] == 1 else f"{reason} ({self._reasons[reason]})"  # no two may share one
        return self("Add", values, self("Gather", [0.0], self("Cast", self.any(bad), to=INT64), name=name))

    def any(self, flags: Value) -> Value:
        """Whether any flag of a row is set: (rows, n) to (rows, 1)."""
        return self("Greater", self("ReduceSum", self("Cast", flags, to=DOUBLE), [1]), 0.0)

    def fold(self, step: Callable[..., Value], start: Value, *sequences: Any) -> Value:
        """`state = step(state, *items)` along the first axis of the sequences. All are float64."""
        return self._scan(step, [start, *sequences], len(sequences))

    def map(self, step: Callable[[Value], Value], sequence: Value) -> Value:
        """`step` of each item along the first axis, stacked. Only one item's intermediate values are alive at once."""
        return self._scan(step, [sequence], 1)

    def _scan(self, step: Callable[..., Value], operands: Sequence[Any], sequences: int) -> Value:
        outer, self.nodes = self.nodes, []
        parameters = [Value(next(self._names)) for _ in operands]
        result = step(*parameters)
        *inputs, output = (helper.make_tensor_value_info(each.name, DOUBLE, None) for each in (*parameters, result))
        body = helper.make_graph(self.nodes, next(self._names), inputs, [output])
        self.nodes = outer
        return self("Scan", *operands, body=body, num_scan_inputs=sequences)

    def _operands(self, operands: Sequence[Any]) -> list[str]:
        return [(each if isinstance(each, Value) else self.constant(each)).name for each in operands]
