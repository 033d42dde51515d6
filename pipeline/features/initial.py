"""A table's features before metric learning: quantile transforms, one-hot columns, target encodings and crosses.

To add a learned feature, write a function here that adds it to a `ColumnFeatures`, list it in `LEARNED_FEATURES`, and
name it in the `learned_features` of each kind of column that gets it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pipeline.columns.kinds import kind_for
from pipeline.config.schema import Preprocess
from pipeline.features.crosses import find_crosses
from pipeline.features.frequency import frequency_features
from pipeline.features.one_hot import one_hot_features
from pipeline.features.quantiles import constant_feature, quantile_features
from pipeline.features.rows import LabelledRows
from pipeline.features.target_encoding import Cells, TargetEncoder, category_cells, number_cells, usable_targets
from pipeline.features.text_score import score_features
from pipeline.features.transforms import Feature, FeatureSet
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array
from svm_core.stored.preprocessor import Preprocessor

MOST_NUMBERS = 512  # in a row. On more, as with pixels and embeddings, learned transforms cost much and gained nothing


class Encodings(NamedTuple):
    """Those that may be made. The first three are target encodings."""

    categories: bool = True
    numbers: bool = True
    crosses: bool = True
    frequencies: bool = True


class Table(NamedTuple):
    """What is known of all the training rows."""

    rows: int
    summaries: Mapping[str, Any]  # of each column
    sums_by_fold: Callable[[Sequence[Cells]], list[Array]]  # may take a pass over the rows


class Evidence(NamedTuple):
    """What a learned feature may be made from."""

    sample: LabelledRows
    table: Table
    settings: Preprocess
    encodings: Encodings


@dataclass
class ColumnFeatures:
    """One column's features, while they are collected."""

    spec: Any  # its `Input`
    summary: Any
    features: list[Feature] = field(default_factory=list)
    cells: Cells | None = None  # if it may be target encoded
    null_place: int = -1  # of the category that a null counts as


def can_learn_transforms(preprocessor: Preprocessor) -> bool:
    numbers = sum(spec.width for spec in preprocessor.inputs if "quantiles" in kind_for(spec).learned_features)
    return (bool(preprocessor.texts) or not preprocessor.sparse) and numbers <= MOST_NUMBERS


def initial_features(
    inputs: Sequence[Input], sample: LabelledRows, table: Table, settings: Preprocess, encodings: Encodings
) -> FeatureSet:
    """Builds each column's features. The knots come from the sample, and the target's means from all the rows."""
    evidence = Evidence(sample, table, settings, encodings)
    columns = {spec.name: _column_features(spec, evidence) for spec in inputs}
    specs = tuple(each.spec for each in columns.values())
    wanted = [(each.cells, usable_targets(each.cells, sample)) for each in columns.values() if each.cells]
    if encodings.crosses:
        wanted += [(cells, [target]) for cells, target in find_crosses(specs, sample)]
    wanted = [(cells, targets) for cells, targets in wanted if targets]

    null_places = {name: each.null_place for name, each in columns.items()}
    for (cells, targets), sums in zip(wanted, table.sums_by_fold([cells for cells, _ in wanted]), strict=True):
        encoders = (TargetEncoder.of(cells, target, sums, table.rows, null_places) for target in targets)
        columns[cells.spec.name].features += filter(None, (encoder.feature(sample) for encoder in encoders))
    for name, each in columns.items():
        if all(feature.is_cross for feature in each.features):
            each.features.insert(0, constant_feature(name))
    return FeatureSet(specs, tuple(feature for each in columns.values() for feature in each.features))


def _column_features(spec: Input, evidence: Evidence) -> ColumnFeatures:
    kind, summary = kind_for(spec), evidence.table.summaries[spec.name]
    spec, null_place = kind.fit_for_learning(spec, summary, evidence.table.rows, evidence.settings)
    column = ColumnFeatures(spec, summary, null_place=null_place)
    for name in kind.learned_features:
        LEARNED_FEATURES[name](column, evidence)
    return column


def _add_quantiles(column: ColumnFeatures, evidence: Evidence) -> None:
    spec, summary = column.spec, column.summary
    readings = kind_for(spec).readings_for_quantiles(spec, evidence.sample.columns[spec.name], summary)
    column.features += quantile_features(spec.name, readings, summary)


def _add_one_hot(column: ColumnFeatures, evidence: Evidence) -> None:
    most = evidence.settings.max_categories
    column.features += one_hot_features(column.spec, column.summary, column.null_place, most)


def _add_frequency(column: ColumnFeatures, evidence: Evidence) -> None:
    if evidence.encodings.frequencies:
        places = column.spec.readings(evidence.sample.columns[column.spec.name])
        column.features += frequency_features(column.spec, column.summary, places, column.null_place)


def _add_number_target_encoding(column: ColumnFeatures, evidence: Evidence) -> None:
    if evidence.encodings.numbers and column.summary.varies[0]:
        readings = column.spec.readings(evidence.sample.columns[column.spec.name])
        column.cells = number_cells(column.spec, readings[:, 0])


def _add_category_target_encoding(column: ColumnFeatures, evidence: Evidence) -> None:
    if evidence.encodings.categories:
        column.cells = category_cells(column.spec)


def _add_text_scores(column: ColumnFeatures, evidence: Evidence) -> None:
    column.features += score_features(column.spec, evidence.sample)


LEARNED_FEATURES: dict[str, Callable[[ColumnFeatures, Evidence], None]] = {
    "quantiles": _add_quantiles,
    "one_hot": _add_one_hot,
    "text_scores": _add_text_scores,
    "frequency": _add_frequency,
    "number_target_encoding": _add_number_target_encoding,
    "category_target_encoding": _add_category_target_encoding,
}
