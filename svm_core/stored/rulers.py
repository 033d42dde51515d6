"""Where pickles of release 0.3.0 look for the classes of `transforms.py`."""

from typing import Any

from .transforms import Cross, PiecewiseLinear

Pair = Cross


class Ruler(PiecewiseLinear):
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"outputs": state.pop("marks"), "cross": state.pop("pair")} | state)
