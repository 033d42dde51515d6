"""Which files of a Delta table may meet a filter, by the least and greatest values that its log has of each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import types

from pipeline.data.dataset import spelled_as
from pipeline.data.delta import LiveFile
from pipeline.data.filters import Condition
from pipeline.data.times import NO_TIME, instants
from pipeline.data.types import is_time
from svm_core.stored.matrices import Array


def may_meet(files: Sequence[LiveFile], condition: Condition) -> Array:
    """False only for a file that cannot hold such a row. The log cuts texts and rounds decimals, so those never are."""
    snapshot, everywhere = files[0].snapshot, np.ones(len(files), bool)
    name = spelled_as(condition.column, snapshot.schema.names)
    values = condition.value if isinstance(condition.value, list) else [condition.value]
    if name not in snapshot.least.keys() & snapshot.greatest.keys() or None in values:
        return everywhere
    numbers = [file.number for file in files]
    least, greatest = snapshot.least[name].take(numbers), snapshot.greatest[name].take(numbers)
    if not (types.is_integer(least.type) or types.is_floating(least.type) or is_time(least.type)):
        return everywhere
    if types.is_timestamp(greatest.type):  # cut to the millisecond
        times = instants(greatest)
        greatest = pa.array(times + 999, pa.timestamp("us", greatest.type.tz), mask=times == NO_TIME)

    def allows(bounds: pa.Array, operator: str, value: str) -> Array:
        unknown = bounds.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        return np.asarray(replace(condition, operator=operator, value=value).holds(bounds) | unknown)

    if condition.operator in ("<", "<="):
        return allows(least, condition.operator, condition.value)
    if condition.operator in (">", ">="):
        return allows(greatest, condition.operator, condition.value)
    if condition.operator in ("==", "in") and values:
        return np.any([allows(least, "<=", value) & allows(greatest, ">=", value) for value in values], axis=0)
    return everywhere
