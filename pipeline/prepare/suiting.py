"""`preprocess.scale=auto`: standard scaling, but for the columns that it does not suit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.prepare.encoders import Encoding
from pipeline.prepare.statistics import Moments
from pipeline.prepare.texts import RAMP_HEIGHT, ramps
from pipeline.prepare.wild_values import erased_bulk
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Number, Vector
from svm_core.stored.matrices import Array
from svm_core.stored.text import Text
from svm_core.stored.transforms import PiecewiseLinear, Transforms

SHORT_TEXT_POWER = 1 / 8  # a title counts for less than its article, but for far more than its length says
STRANGENESS_AS_A_WORD = 0.02


def suited(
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
