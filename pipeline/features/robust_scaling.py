"""Robust scaling, or `preprocess.scale=auto`: standard scaling, but for outliers, sparse vectors and tables with text.

A few outliers, such as typos or -9999 for null, would otherwise squeeze all other values of their column together.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.columns.kinds.base import HEIGHT_BESIDE_TEXT, Encoding
from pipeline.columns.statistics import Moments
from svm_core.stored.columns import Column
from svm_core.stored.matrices import Array
from svm_core.stored.transforms import PiecewiseLinear, Transforms

TAIL = 0.05  # of the rows, on each side, may be outliers
MOST_STRETCH = 5.0  # how many times over outliers may widen a column's spread before they are clipped
LEAST_ROWS = 20
RAMPS = 8


class Bulk(NamedTuple):
    """A column, were its values clipped to `limits`."""

    limits: Array
    mean: float
    spread: float

    @property
    def clip(self) -> PiecewiseLinear:
        return PiecewiseLinear(0, self.limits, self.limits, self.mean)


def robustly_scaled(
    standard: Sequence[Encoding], summaries: Mapping[str, Any], sample: Mapping[str, Column], sparse: bool, clips: bool
) -> tuple[dict[str, Encoding], Transforms]:
    """Adapts the columns' standard encodings. Without `clips`, outliers stay, but do not set a column's scale."""
    texts = [each.spec.name for each in standard if kind_for(each.spec).is_free_text]
    longest_text = max((summaries[name].entries for name in texts), default=0)
    fitted, transforms = {}, dict[str, tuple[PiecewiseLinear, ...]]()
    for encoding in standard:
        spec, kind, summary = encoding.spec, kind_for(encoding.spec), summaries[encoding.spec.name]
        if kind.is_scalar:
            encoding, own = _number(encoding, summary, sample[spec.name][:, 0], bool(longest_text), clips)
            transforms |= {spec.name: own} if own else {}
        elif sparse and getattr(summary, "sparse", False):
            encoding = encoding._replace(factor=_never_inflating(summary))
        elif longest_text:
            encoding = encoding._replace(factor=kind.factor_beside_text(encoding, summary, longest_text, clips))
        fitted[spec.name] = encoding
    return fitted, transforms


def _number(
    standard: Encoding, moments: Moments, values: Array, beside_text: bool, clips: bool
) -> tuple[Encoding, tuple[PiecewiseLinear, ...]]:
    if beside_text and clips and (bent := ramps(values)):
        return Encoding.unscaled(standard.spec, len(bent)), bent
    if bulk := _bulk_among_outliers(values, np.sqrt(moments.squares[0] / moments.count[0])):
        encoding = Encoding(standard.spec, *np.array([[bulk.mean], [bulk.mean], [1 / bulk.spread]]))
        return encoding, (bulk.clip,) if clips else ()
    return standard, ()


def _never_inflating(moments: Moments) -> Array:
    """Factors for a sparse vector. Standard scaling would make its rarest features the largest, so only those that
    reach beyond 1 are brought down to it."""
    reach = np.where(moments.count > 0, np.maximum(np.abs(moments.least), np.abs(moments.most)), 0.0)
    return np.asarray((reach > 0) / np.maximum(reach, min(1.0, reach.max()) or 1.0))


def _bulk_among_outliers(sample: Array, spread: float) -> Bulk | None:
    """Returns the sample without its outliers, or None unless the `spread` of all the rows is far wider than that."""
    values = sample[~np.isnan(sample)].astype(np.float64)
    if len(values) < LEAST_ROWS:
        return None
    low, high = np.quantile(values, [TAIL, 1 - TAIL])
    if low == high and len(others := values[values != low]) >= LEAST_ROWS:  # the bulk is then what differs from that
        ends = np.quantile(others, [TAIL, 1 - TAIL])
        low, high = min(low, ends[0]), max(high, ends[1])
    if high - low <= 1e-6 * abs(high):
        return None
    limits = np.array([2 * low - high, 2 * high - low])
    clipped = np.clip(values, *limits)
    return (
        Bulk(limits, float(clipped.mean()), float(clipped.std())) if spread > MOST_STRETCH * clipped.std() > 0 else None
    )


def ramps(values: Array) -> tuple[PiecewiseLinear, ...]:
    """A number beside text, where the kernel is linear: a feature for each stretch between two quantiles, so that its
    effect can bend, and one for null. All are zero at the median."""
    known = values[~np.isnan(values)].astype(np.float64)
    if not len(known):
        return ()
    shares = np.concatenate([[0, 1], np.linspace(0.01, 0.99, RAMPS - 1)])  # an outlier then flattens only its own ramp
    knots = np.unique(np.quantile(known, shares, method="nearest"))
    middle, found = np.quantile(known, 0.5, method="nearest"), []
    for ends in np.column_stack([knots[:-1], knots[1:]]):
        outputs = np.array([0.0, 1.0] if ends[0] >= middle else [-1.0, 0.0])
        found.append(PiecewiseLinear(0, ends, outputs * HEIGHT_BESIDE_TEXT * np.sqrt(RAMPS / (len(knots) - 1)), 0.0))
    if len(known) < len(values):
        found.append(PiecewiseLinear(0, np.zeros(1), np.zeros(1), 2 * HEIGHT_BESIDE_TEXT))
    return tuple(found)
