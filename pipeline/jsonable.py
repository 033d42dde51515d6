"""Values as JSON can hold them."""

import math
from typing import Any


def finite(value: Any) -> Any:
    """NumPy's scalars as Python's, and infinities and NaN as null."""
    if isinstance(value, dict):
        return {key: finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [finite(each) for each in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def spelled_infinity(value: Any) -> Any:
    """A setting, with infinity as the text that a config would give."""
    return "inf" if value == math.inf else value
