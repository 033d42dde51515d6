"""A table's features before metric learning: quantile transforms, one-hot columns, target encodings and crosses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pipeline.columns.kinds import ENCODERS
from pipeline.columns.statistics import MOST_TRACKED
from pipeline.config.schema import Preprocess
from pipeline.features.crosses import find_crosses
from pipeline.features.one_hot import one_hot_features
from pipeline.features.quantiles import constant_feature, quantile_features
from pipeline.features.rows import LabelledRows
from pipeline.features.target_encoding import Cells, category_cells, encode_target, number_cells, usable_targets
from pipeline.features.transforms import Feature, FeatureSet
from svm_core.stored.inputs import Category, Input, Number
from svm_core.stored.matrices import Array
from svm_core.stored.preprocessor import Preprocessor

MOST_NUMBERS = 512  # in a row. On more, as with pixels and embeddings, learned transforms cost much and gained nothing


class Encodings(NamedTuple):
    """What may be target encoded."""

    categories: bool = True
    numbers: bool = True
    crosses: bool = True


class Table(NamedTuple):
    """What is known of all the training rows."""

    rows: int
    summaries: Mapping[str, Any]  # of each column
    sums_by_fold: Callable[[Sequence[Cells]], list[Array]]  # may take a pass over the rows


@dataclass
class _ColumnFeatures:
    spec: Input
    features: list[Feature] = field(default_factory=list)
    cells: Cells | None = None  # if it may be target encoded
    null_place: int = -1  # of the category that a null counts as


def can_learn_transforms(preprocessor: Preprocessor) -> bool:
    numbers = sum(spec.width for spec in preprocessor.inputs if not isinstance(spec, Category))
    return not preprocessor.sparse and numbers <= MOST_NUMBERS


def initial_features(
    inputs: Sequence[Input], sample: LabelledRows, table: Table, settings: Preprocess, encodings: Encodings
) -> FeatureSet:
    """The knots come from the sample, and the target's means from all the rows."""
    columns = {spec.name: _column_features(spec, sample, table, settings, encodings) for spec in inputs}
    specs = tuple(each.spec for each in columns.values())
    wanted = [(each.cells, usable_targets(each.cells, sample)) for each in columns.values() if each.cells]
    if encodings.crosses:
        wanted += [(cells, [target]) for cells, target in find_crosses(specs, sample)]
    wanted = [(cells, targets) for cells, targets in wanted if targets]

    null_places = {name: each.null_place for name, each in columns.items()}
    for (cells, targets), sums in zip(wanted, table.sums_by_fold([cells for cells, _ in wanted]), strict=True):
        sums = sums * table.rows / sums[0].sum()  # so that the mean weight is one
        encoded = (encode_target(cells, sums, target, sample, null_places) for target in targets)
        columns[cells.spec.name].features += filter(None, encoded)
    for name, each in columns.items():
        if all(feature.is_cross for feature in each.features):
            each.features.insert(0, constant_feature(name))
    return FeatureSet(specs, tuple(feature for each in columns.values() for feature in each.features))


def _column_features(
    spec: Input, sample: LabelledRows, table: Table, settings: Preprocess, encodings: Encodings
) -> _ColumnFeatures:
    summary = table.summaries[spec.name]
    if isinstance(spec, Category):
        every = settings.model_copy(update={"max_categories": MOST_TRACKED})
        fitted = ENCODERS[spec.kind].fit(spec, summary, table.rows, every)
        assert isinstance(fitted.spec, Category)
        spec = fitted.spec
        null_place = -1 if spec.null else spec.null_place(fitted.fill)
        features = list(one_hot_features(spec, summary, null_place, settings.max_categories))
        return _ColumnFeatures(spec, features, category_cells(spec) if encodings.categories else None, null_place)
    readings = spec.readings(sample.columns[spec.name])
    encoded = encodings.numbers and isinstance(spec, Number) and summary.varies[0]
    features = list(quantile_features(spec.name, readings, summary))
    return _ColumnFeatures(spec, features, number_cells(spec, readings[:, 0]) if encoded else None)
