"""Fitting the preprocessor from the columns' summaries: each column's encoding, imputation and scaling."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.columns.kinds.base import NO_VALUES
from pipeline.config.schema import Preprocess
from pipeline.errors import DataError
from pipeline.features.robust_scaling import robustly_scaled
from pipeline.features.transforms import split_dropped
from svm_core.kernels.form import SPARSE_BELOW
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Input
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.scaling import Scaling
from svm_core.stored.transforms import Transforms

MOST_DENSE_FEATURES = 100_000
MOST_SPARSE_FEATURES = 50_000_000


def unusable_columns(inputs: Sequence[Input], columns: Mapping[str, Any], settings: Preprocess) -> dict[str, str]:
    """Returns the columns that cannot be features, each with the reason. `columns` are their summaries."""
    reasons = {spec.name: kind_for(spec).unusable(columns[spec.name], settings) for spec in inputs}
    return {name: reason for name, reason in reasons.items() if reason}


def fit_preprocessor(
    inputs: Sequence[Input],
    columns: Mapping[str, Any],
    rows: int,
    settings: Preprocess,
    sample: Mapping[str, Column],
    clips: bool,
) -> Preprocessor:
    """Fits it on the columns that can be features. Without `clips`, outliers stay, but do not set a column's scale."""
    unusable = unusable_columns(inputs, columns, settings)
    vetted = {spec.name for spec in inputs if kind_for(spec).is_vetted(spec)}
    unusable = {name: reason for name, reason in unusable.items() if reason == NO_VALUES or name not in vetted}
    usable = (spec for spec in inputs if spec.name not in unusable)
    fitted = {spec.name: kind_for(spec).fit(spec, columns[spec.name], rows, settings) for spec in usable}
    kept, dropped = split_dropped([each.spec for each in fitted.values()], settings)
    if not kept:
        raise DataError("no column is left that can be a feature; to learn from free text, name it in data.text")
    transforms: Transforms = {}
    summaries = [columns[spec.name] for spec in kept]
    sparse = any(kind_for(spec).is_free_text for spec in kept) or (
        any(getattr(each, "sparse", False) for each in summaries)
        and entries_per_row(summaries, rows) < SPARSE_BELOW * sum(spec.width for spec in kept)
    )
    if settings.scale == "auto":
        fitted, transforms = robustly_scaled([fitted[spec.name] for spec in kept], columns, sample, sparse, clips)
    own = {spec.name: kind_for(spec).transforms(spec, sample, columns[spec.name], settings) for spec in kept}
    transforms = {**transforms, **{name: maps for name, maps in own.items() if maps}}
    require_width(kept, sparse)
    fill, shift, factor = map(np.concatenate, zip(*(fitted[spec.name][1:] for spec in kept), strict=True))
    scaling = None if settings.scale == "none" else Scaling(np.zeros(len(shift)) if sparse else shift, factor)
    return Preprocessor(kept, fill if settings.missing == "impute" else None, scaling, sparse, transforms, dropped)


def entries_per_row(summaries: list[Any], rows: int) -> float:
    return float(sum(getattr(each, "entries", rows) for each in summaries) / rows)


def require_width(inputs: Sequence[Input], sparse: bool) -> None:
    width, limit = sum(spec.width for spec in inputs), MOST_SPARSE_FEATURES if sparse else MOST_DENSE_FEATURES
    if width > limit:
        widest = max(inputs, key=lambda spec: spec.width)
        raise DataError(
            f"there are {width:,} features after encoding, over the limit of {limit:,} "
            f"for {'sparse' if sparse else 'dense'} data; the widest column is {widest.name!r}, with {widest.width:,}"
        )
