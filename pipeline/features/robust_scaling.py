"""`preprocess.scale=auto`: standard scaling, but for the columns that it does not suit."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.columns.kinds import Encoding
from pipeline.columns.statistics import Moments
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Number, Vector
from svm_core.stored.matrices import Array
from svm_core.stored.text import Text
from svm_core.stored.transforms import PiecewiseLinear, Transforms

SHORT_TEXT_POWER = 1 / 8  # a title counts for less than its article, but for far more than its length says
STRANGENESS_AS_A_WORD = 0.02
TAIL = 0.05  # of the rows, on each side, may be wild
ERASING = 5.0  # times the spread that the column has without them
LEAST_ROWS = 20
RAMPS, RAMP_HEIGHT = 8, 0.25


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
    """Without `clips`, wild values stay, but no longer set a column's scale."""
    longest_text = max(
        (summaries[each.spec.name].entries for each in standard if isinstance(each.spec, Text)), default=0
    )
    fitted, transforms = {}, dict[str, tuple[PiecewiseLinear, ...]]()
    for encoding in standard:
        spec, summary = encoding.spec, summaries[encoding.spec.name]
        if isinstance(spec, Number):
            encoding, own = _number(encoding, summary, sample[spec.name][:, 0], bool(longest_text), clips)
            transforms |= {spec.name: own} if own else {}
        elif isinstance(spec, Vector) and sparse and summary.sparse:
            encoding = encoding._replace(factor=_never_inflating(summary))
        elif longest_text:
            encoding = encoding._replace(factor=encoding.factor * _share_beside_text(encoding, summary, longest_text))
            if isinstance(spec, Text) and clips:  # only a search for outliers needs its strangeness to stand out
                encoding.factor[-1] *= STRANGENESS_AS_A_WORD
        fitted[spec.name] = encoding
    return fitted, transforms


def _number(
    standard: Encoding, moments: Moments, values: Array, beside_text: bool, clips: bool
) -> tuple[Encoding, tuple[PiecewiseLinear, ...]]:
    if beside_text and clips and (bent := ramps(values)):
        return Encoding.unscaled(standard.spec, len(bent)), bent
    if bulk := erased_bulk(values, np.sqrt(moments.squares[0] / moments.count[0])):
        encoding = Encoding(standard.spec, *np.array([[bulk.mean], [bulk.mean], [1 / bulk.spread]]))
        return encoding, (bulk.clip,) if clips else ()
    return standard, ()


def _share_beside_text(encoding: Encoding, summary: Any, longest_text: int) -> float:
    """A text's row is about 1 long, in hundreds of small features. No other column may drown those."""
    if isinstance(encoding.spec, Text):
        return float((summary.entries / longest_text) ** SHORT_TEXT_POWER)
    return encoding.spec.width**-0.5 if isinstance(encoding.spec, Vector) else RAMP_HEIGHT


def _never_inflating(moments: Moments) -> Array:
    """Factors for a sparse vector. Standard scaling would make its rarest features the largest, so only those that
    reach beyond 1 are brought down to it."""
    reach = np.where(moments.count > 0, np.maximum(np.abs(moments.least), np.abs(moments.most)), 0.0)
    return np.asarray((reach > 0) / np.maximum(reach, min(1.0, reach.max()) or 1.0))


def erased_bulk(sample: Array, spread: float) -> Bulk | None:
    """None unless the `spread` of all the column's rows is far wider than the bulk of this sample of them."""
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
    return Bulk(limits, float(clipped.mean()), float(clipped.std())) if spread > ERASING * clipped.std() > 0 else None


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
        found.append(PiecewiseLinear(0, ends, outputs * RAMP_HEIGHT * np.sqrt(RAMPS / (len(knots) - 1)), 0.0))
    if len(known) < len(values):
        found.append(PiecewiseLinear(0, np.zeros(1), np.zeros(1), 2 * RAMP_HEIGHT))
    return tuple(found)
