"""The first gauges of a table: knots at quantiles and evenly spaced, so that units and outliers no longer matter."""

from collections.abc import Iterator, Mapping

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.config.schema import Preprocess
from pipeline.prepare.encoders import ENCODERS
from pipeline.prepare.examples import TrainingRows
from pipeline.prepare.gauges import Gauge, Gauges
from pipeline.prepare.statistics import MOST_TRACKED, Counts, Moments
from pipeline.training.automatic.means import (
    Cells,
    Means,
    ValueCells,
    clear_means,
    halves_in_time,
    lasting_signals,
    sums_in_chunk,
    sums_of,
)
from pipeline.training.automatic.pairs import telling_pairs
from pipeline.training.search.sample import Sample
from svm_core.stored.inputs import Category, Input, Number
from svm_core.stored.matrices import Array
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.rulers import Ruler

QUANTILES = np.linspace(0, 1, 17)
MOST_NUMBERS = 512  # beyond, as in pixels and embeddings, rulers cost much and gain nothing
MOST_INDICATORS, LEAST_INDICATED_ROWS = 24, 3  # of the commonest categories. The others differ by their means
FEW_CATEGORIES = 8  # which need no means
REPEATS = 4  # rows for each value of a number, below which no spike can show


def takes_rulers(steps: Preprocessor) -> bool:
    numbers = sum(spec.width for spec in steps.inputs if not isinstance(spec, Category))
    return not steps.sparse and numbers <= MOST_NUMBERS


def draft(engine: Engine, rows: TrainingRows, sample: Sample, settings: Preprocess) -> Gauges:
    """The knots come from the sample. The means come from all the rows, in one more pass."""
    inputs, gauges, cells = [], dict[str, list[Gauge]](), list[Cells]()
    stand_ins: dict[str, int] = {}
    for spec in sample.inputs:
        summary = rows.statistics.columns[spec.name]
        if isinstance(spec, Category):
            every = settings.model_copy(update={"max_categories": MOST_TRACKED})
            encoding = ENCODERS[spec.kind].fit(spec, summary, rows.statistics.rows, every)
            assert isinstance(encoding.spec, Category)
            spec = encoding.spec
            stand_ins[spec.name] = -1 if spec.null else spec.null_place(encoding.fill)
            gauges[spec.name] = list(_indicators(spec, summary, stand_ins[spec.name], settings.max_categories))
            if (count := len(spec.categories)) > FEW_CATEGORIES:
                cells.append(ValueCells(spec, np.arange(count + 1.0), np.zeros(count + 2, int)))
        else:
            readings = spec.readings(sample.columns[spec.name])
            gauges[spec.name] = list(_numbers(spec, readings, summary))
            if isinstance(spec, Number) and summary.varies[0]:
                cells += _repeated_values(spec, readings[:, 0])
        inputs.append(spec)

    wanted: list[tuple[Cells, list[int]]] = [(each, _usable_signals(each, sample)) for each in cells]
    wanted += [(each, [at]) for each, at in telling_pairs(inputs, sample)]
    wanted = [(each, signals) for each, signals in wanted if signals]
    for (each, signals), sums in zip(wanted, _sums(engine, rows, sample, [each for each, _ in wanted]), strict=True):
        for means in clear_means(each, sums, rows.statistics.rows, signals):
            gauges[each.spec.name].append(_of_means(each, means, sample, stand_ins))
    listed = (gauge for spec in inputs for gauge in _with_one_of_its_own(spec, gauges[spec.name]))
    return Gauges(tuple(inputs), tuple(listed))


def _with_one_of_its_own(spec: Input, gauges: list[Gauge]) -> list[Gauge]:
    return gauges if any(gauge.alone for gauge in gauges) else [_blank(spec), *gauges]


def _usable_signals(cells: Cells, sample: Sample) -> list[int]:
    """In time, those whose means last. No fold could tell, since it is judged with means of its own period."""
    signals, halves = sample.target.signals(sample.truth), halves_in_time(sample.times)
    if halves is None:
        return list(range(signals.shape[1]))
    (sums,) = sums_of([cells], sample.columns, signals, sample.relative_weights, halves)  # each half as a fold
    return lasting_signals(sums[:, 0], sums[:, 1], cells.steps)


def _sums(engine: Engine, rows: TrainingRows, sample: Sample, cells: list[Cells]) -> list[Array]:
    assert sample.groups is not None
    if not cells or len(sample) == rows.statistics.rows:
        return sums_of(cells, sample.columns, sample.target.signals(sample.truth), sample.weights, sample.groups)
    parts = (part for part in engine.stream(sums_in_chunk, rows.chunks, rows.examples, cells, sample.target) if part)
    total = next(parts)
    for part in parts:
        total = list(map(np.add, total, part))
    return total


def _knots(values: Array) -> Array:
    """Quantiles of the rows and of the distinct values. Fractions that differ only by rounding are one value."""
    values = values[~np.isnan(values)].astype(np.float64)
    fraction, exponent = np.frexp(values)
    values = np.where(values == np.round(values), values, np.ldexp(fraction.astype(np.float32).astype(float), exponent))
    distinct = np.unique(values)
    if len(distinct) <= 2 * len(QUANTILES):
        return distinct
    return np.unique([np.quantile(each, QUANTILES, method="nearest") for each in (values, distinct)])


def _gauge(spec: Input, reading: Ruler, knots: Array, by_fold: tuple[Ruler, ...] = ()) -> Gauge:
    """A column's whole range is 1 long, and so is the way from one category to another."""
    steps = len(knots) - 1
    return Gauge(spec.name, reading, knots, np.full(steps, 1 / max(steps, 2)), by_fold)


def _blank(spec: Input) -> Gauge:
    return _gauge(spec, Ruler(0, np.zeros(1), np.zeros(1), 0.0), np.arange(2.0))


def _null_indicator(spec: Input) -> Gauge:
    return _gauge(spec, Ruler(0, np.zeros(1), np.zeros(1), 1.0), np.arange(2.0))


def _numbers(spec: Input, readings: Array, moments: Moments) -> Iterator[Gauge]:
    for part in np.flatnonzero(moments.varies).tolist():
        values = readings[~np.isnan(readings[:, part]), part]
        if len(knots := _knots(values)) < 2:  # as a rare flag is in a sample
            knots = np.array([moments.least[part], moments.most[part]])
        middle = np.median(values) if len(values) else moments.mean[part]
        yield _gauge(spec, Ruler(part, knots, knots, float(middle)), knots)
    if np.isnan(readings[:, 0]).any():
        yield _null_indicator(spec)


def _indicators(spec: Category, counts: Counts, stand_in: int, most: int) -> Iterator[Gauge]:
    """`stand_in` is the place of the category that a null counts as, or -1."""
    ranked = sorted(spec.categories, key=lambda name: -counts.values[name])
    for name in ranked[: min(most, MOST_INDICATORS)]:
        if counts.values[name] >= LEAST_INDICATED_ROWS:
            place = spec.places[name]
            reading = Ruler(0, place + np.array([-1.0, 0, 1]), np.array([0.0, 1, 0]), float(place == stand_in))
            yield _gauge(spec, reading, np.arange(2.0))
    if spec.null:
        yield _null_indicator(spec)


def _repeated_values(spec: Input, values: Array) -> list[Cells]:
    knots, distinct = _knots(values), np.unique(values[~np.isnan(values)]).astype(np.float64)
    if not 2 * len(QUANTILES) < len(distinct) < np.sum(~np.isnan(values)) / REPEATS or len(knots) < 2:
        return []
    return [ValueCells(spec, distinct, np.append(knots.searchsorted(distinct), len(knots) + 1))]


def _of_means(cells: Cells, means: Means, sample: Sample, stand_ins: Mapping[str, int]) -> Gauge:
    overall, *by_fold = (cells.ruler(each, stand_ins) for each in (means.overall, *means.by_fold))
    knots = _knots(means.overall[cells.of(sample.columns)])
    gauge = _gauge(cells.spec, overall, knots, tuple(by_fold))
    return gauge if len(knots) > 1 else _blank(cells.spec)
