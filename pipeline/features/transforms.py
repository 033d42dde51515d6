"""The features of `preprocess.scale=learned`, while they are being learnt.

A feature has a *source*: a number, a one-hot column or a target encoding. Knots cut the source's range into
*segments*, and the feature rises linearly across each segment, by that segment's *weight*. Even weights between
quantiles give a quantile transform; metric learning then changes them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.config.schema import Preprocess
from pipeline.features.rows import LabelledRows
from svm_core.stored.columns import Column, at_rows
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.transforms import PiecewiseLinear, Transforms

ENCODING_FOLDS = 5  # of an out-of-fold target encoding, as in scikit-learn's TargetEncoder


@dataclass(frozen=True)
class Feature:
    column: str
    source: PiecewiseLinear
    knots: Array  # rising values of the source
    weights: Array  # one for each segment between two knots
    out_of_fold: tuple[PiecewiseLinear, ...] = ()  # of a target encoding: the source without each fold's rows
    # Of a target encoding: gives the source and then the out-of-fold ones, had some rows not been there.
    sources_without: Callable[[LabelledRows], Sequence[PiecewiseLinear]] | None = None

    @classmethod
    def evenly_weighted(cls, column: str, source: PiecewiseLinear, knots: Array) -> "Feature":
        """Its whole range is 1. A one-hot column's is a half, so that two categories lie 1 apart."""
        segments = len(knots) - 1
        return cls(column, source, knots, np.full(segments, 1 / max(segments, 2)))

    @property
    def is_cross(self) -> bool:
        return self.source.cross is not None

    @property
    def columns(self) -> set[str]:
        """The columns that it reads: one, or the two of a feature cross."""
        return {self.column, self.source.cross.partner} if self.source.cross else {self.column}

    @property
    def outputs(self) -> Array:
        """Its value at each knot."""
        return np.append(0.0, np.cumsum(self.weights))

    def without(self, rows: LabelledRows) -> "Feature":
        """Returns the feature as it would be without these rows' targets. Its knots and weights stay."""
        if self.sources_without is None:
            return self
        source, *out_of_fold = self.sources_without(rows)
        return replace(self, source=source, out_of_fold=tuple(out_of_fold), sources_without=None)

    def transform(self, fold: int | None = None) -> PiecewiseLinear:
        """The source and the weights as one map. With `fold`, the map for that fold's training rows."""
        source = self.source if fold is None or not self.out_of_fold else self.out_of_fold[fold]
        outputs = np.interp(np.append(source.outputs, source.null), self.knots, self.outputs)
        return replace(source, outputs=outputs[:-1], null=float(outputs[-1]))


@dataclass(frozen=True)
class FeatureSet:
    inputs: tuple[Input, ...]
    features: tuple[Feature, ...]  # in the order of the inputs. Each input has at least one that is no cross
    learned_by: tuple[str, ...] = ()  # the choices that made them, for `preprocess.learned_by`

    @property
    def weights(self) -> Array:
        """Those of all the features' segments, end to end."""
        return np.concatenate([feature.weights for feature in self.features])

    @property
    def without_crosses(self) -> "FeatureSet":
        return self.only([not feature.is_cross for feature in self.features])

    def with_weights(self, weights: Array) -> "FeatureSet":
        parts = np.split(weights, np.cumsum([len(feature.weights) for feature in self.features])[:-1])
        changed = (replace(feature, weights=part) for feature, part in zip(self.features, parts, strict=True))
        return replace(self, features=tuple(changed))

    def noting(self, *choices: str) -> "FeatureSet":
        return replace(self, learned_by=(*self.learned_by, *choices))

    def without(self, rows: LabelledRows) -> "FeatureSet":
        """Takes these rows' targets out of the target encodings, so that they can validate a model."""
        return replace(self, features=tuple(feature.without(rows) for feature in self.features))

    def only(self, wanted: Sequence[bool]) -> "FeatureSet":
        return replace(self, features=tuple(each for each, keep in zip(self.features, wanted, strict=True) if keep))

    def preprocessor(self, settings: Preprocess) -> Preprocessor:
        inputs, dropped = split_dropped(self.inputs, settings)
        kept = [feature for feature in self.features if feature.columns.isdisjoint(settings.drop)]
        fill = np.zeros(len(kept)) if settings.missing == "impute" else None
        encodings = tuple((at, replace(each, sources_without=None)) for at, each in enumerate(kept) if each.out_of_fold)
        return _TrainingPreprocessor(inputs, fill, None, False, _transforms(kept), dropped, encodings)


@dataclass(frozen=True)
class _TrainingPreprocessor(Preprocessor):
    """Adds the out-of-fold encodings, which a stored model does not need."""

    target_encodings: tuple[tuple[int, Feature], ...] = ()  # each with its place among the features


def has_target_encodings(preprocessor: Preprocessor) -> bool:
    return isinstance(preprocessor, _TrainingPreprocessor) and bool(preprocessor.target_encodings)


def training_features(preprocessor: Preprocessor, columns: Mapping[str, Column], groups: Array | None) -> Matrix:
    """Encodes training rows. Target encodings are out-of-fold, and the rows of a group share a fold."""
    X = preprocessor.encode(columns)
    if not isinstance(preprocessor, _TrainingPreprocessor) or not preprocessor.target_encodings:
        return X
    assert groups is not None
    needed = {name: columns[name] for _, feature in preprocessor.target_encodings for name in feature.columns}
    for fold in range(ENCODING_FOLDS):
        rows = np.flatnonzero(groups % ENCODING_FOLDS == fold)
        own = at_rows(needed, rows)
        readings = {name: preprocessor.readings(name, own) for name in own}
        for at, feature in preprocessor.target_encodings:
            X[rows, at] = preprocessor.measure(feature.transform(fold), readings[feature.column], own)
    return X


def split_dropped(inputs: Sequence[Input], settings: Preprocess) -> tuple[tuple[Input, ...], tuple[Input, ...]]:
    """Returns the inputs that the model keeps, and those of `preprocess.drop`."""
    kept = tuple(spec for spec in inputs if spec.name not in settings.drop)
    return kept, tuple(spec for spec in inputs if spec.name in settings.drop)


def _transforms(features: Sequence[Feature]) -> Transforms:
    by_column: dict[str, tuple[PiecewiseLinear, ...]] = {}
    for feature in features:
        by_column[feature.column] = (*by_column.get(feature.column, ()), feature.transform())
    return by_column
