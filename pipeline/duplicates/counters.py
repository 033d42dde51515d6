"""Columns that only tell a row from its duplicate, such as a row number or the name of a load. Here, *counters*.

Any few columns may be counters. They are, if without them far more rows are equal than chance would make so, and those
rows share their labels.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pipeline.cluster.partitioning import mix
from pipeline.columns.hashing import count_distinct, equal_pairs
from pipeline.columns.kinds import kind_for
from pipeline.columns.sampling import select
from pipeline.duplicates.patterns import FEW_PATTERNS, is_code, never_agree_by_chance
from pipeline.duplicates.sample import DuplicateSample
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

MOST_COUNTERS = 4  # a row number, and the name, number and time of a load
# The share of the columns that each search compares. Three counters are all left out by some search 199 times in 200.
COMPARED_SHARES = (1.0, *[0.75] * 8, *[0.5] * 12, *[0.25] * 8)
PAIRS_PER_SEARCH, MOST_CANDIDATES = 256, 8  # these bound the time
# How many times as many pairs must be equal as in independent columns. A row number needs less evidence, because the
# table is then only split as it would be without that column.
OVER_CHANCE, OVER_CHANCE_FOR_ROW_NUMBERS = 10, 2
ROW_NUMBER_DISAGREEMENT = 0.5  # of labels: see `could_leak`. Half of the equal rows may then be equal by chance
LEAST_AVOIDED_TIES = 10  # values that are drawn at random avoid so many once in 20,000 tables
MOST_LOADS = 4  # a row that comes more often, each time with another measurement, is taken for a customer's visits
NEARLY_ALL = 0.95
EPOCH_SECONDS = (5e8, 5e9)  # the years 1985 to 2128


def find_counters(sample: DuplicateSample, inputs: Sequence[Input]) -> list[Input]:
    """Returns the counters among the `inputs`. Each further set of them must reveal duplicates of its own."""
    counters: list[Input] = []
    rows = sample.distinct_rows(inputs)
    for candidate in sorted(_candidates(sample, inputs, rows), key=len):
        further = without(candidate, counters)
        compared = without(inputs, [*counters, *further])
        groups = sample.hashes(compared)[rows]
        if not (further and compared and are_duplicates(sample, compared, further, rows, groups)):
            continue
        if not _equal_by_chance(sample, compared, further, rows):
            counters, rows = [*counters, *further], sample.distinct_rows(compared)
    return counters


def are_duplicates(
    sample: DuplicateSample, inputs: Sequence[Input], counters: Sequence[Input], rows: Array, groups: Array
) -> bool:
    """Tells whether the `rows` of each of the `groups`, which differ in the `counters`, are one row that came again.

    They agree in the `inputs`, but so do several observations of one subject. Then the label changes now and then, as
    it does with a dose. Or they differ in a measurement and are many or have an id, as a customer's visits do.
    """
    pairs = rows[equal_pairs(groups)]
    if _are_row_numbers(sample, counters):
        return sample.could_leak(pairs, ROW_NUMBER_DISAGREEMENT)
    if not (sample.could_leak(pairs) and sample.have_one_label(rows, groups)):
        return False
    if not any(is_measurement(sample, spec) for spec in counters):
        return True
    sizes = np.unique(groups, return_counts=True)[1]
    ids = [sample.hashes([spec]) for spec in inputs if is_code(sample.columns[spec.name])]
    has_id = any(_names_groups(each[rows], groups) for each in (sample.ids, *ids))
    return not has_id and sizes[sizes > 1].mean() <= MOST_LOADS


def is_measurement(sample: DuplicateSample, spec: Input) -> bool:
    """Tells whether the column is a number with many values that looks like neither a row number nor a time."""
    if not kind_for(spec).is_scalar or looks_like_counter(sample, spec):
        return False
    return count_distinct(sample.hashes([spec])) > FEW_PATTERNS


def looks_like_counter(sample: DuplicateSample, spec: Input) -> bool:
    """Tells whether the column looks like a row number or a time. That says where to search, and proves nothing."""
    if not kind_for(spec).is_scalar:
        return False
    values = _known(sample, spec)
    return _is_row_number(values) or _is_epoch_time(values) or _is_sorted(values)


def without(inputs: Sequence[Input], others: Sequence[Input]) -> tuple[Input, ...]:
    """Returns the `inputs` that are not among the `others`."""
    names = {spec.name for spec in others}
    return tuple(spec for spec in inputs if spec.name not in names)


def _candidates(sample: DuplicateSample, inputs: Sequence[Input], rows: Array) -> list[list[Input]]:
    """Returns the small sets of columns in which two of the `rows` most often differ.

    Each search pairs up the rows that are equal in a random choice of the columns.
    """
    inputs = sorted(inputs, key=lambda spec: spec.name)
    hashes = np.stack([sample.hashes([spec])[rows] for spec in inputs])
    repeating = np.array([len(rows) - count_distinct(own) >= sample.least_pairs for own in hashes])
    found = []
    for seed, share in enumerate(COMPARED_SHARES):
        compared = repeating & (mix(np.arange(len(inputs)), seed) / 2.0**64 <= share)
        found.append(equal_pairs(hashes[compared].sum(axis=0))[:PAIRS_PER_SEARCH] if compared.any() else rows[:0])
    first, second = np.unique(np.concatenate([pairs.reshape(-1, 2) for pairs in found]), axis=0).T
    differs = np.column_stack([own[first] != own[second] for own in hashes])
    few = differs[differs.sum(axis=1) <= min(MOST_COUNTERS, len(inputs) - 1)]
    sets = Counter(tuple(np.flatnonzero(pair).tolist()) for pair in few)
    return [[inputs[at] for at in places] for places, _ in sets.most_common(MOST_CANDIDATES)]


def _equal_by_chance(sample: DuplicateSample, inputs: Sequence[Input], counters: Sequence[Input], rows: Array) -> bool:
    """Tells whether chance could make so many of the `rows` equal in the `inputs`, which lack the `counters`."""
    if any(kind_for(spec).is_free_text for spec in inputs):
        return False
    hashes, patterns = sample.hashes(inputs), sample.distinct_rows(inputs)
    columns = [sample.hashes([spec]) for spec in inputs]
    # If chance makes rows equal, as it does one flight on two days, then even more rows differ in just one code.
    codes = (own for own in columns if count_distinct(own) <= len(patterns) / 2)
    nearly_equal = [len(patterns) - count_distinct(hashes - own) for own in codes]
    rivals = max(nearly_equal, default=0) if _are_row_numbers(sample, counters) else sum(nearly_equal)
    if rivals > len(rows) - len(patterns):
        return True
    telling = never_agree_by_chance(
        select({spec.name: sample.columns[spec.name] for spec in inputs}, patterns), len(patterns)
    )
    observed, expected = _agreement(hashes[rows]), np.prod([_agreement(own[rows]) for own in columns])
    if _are_row_numbers(sample, counters):
        return not (telling or observed >= OVER_CHANCE_FOR_ROW_NUMBERS * expected)
    has_vector = any(not (kind_for(spec).is_scalar or kind_for(spec).is_categorical) for spec in inputs)
    return not (telling and (has_vector or (len(inputs) >= len(counters) and observed >= OVER_CHANCE * expected)))


def _agreement(hashes: Array) -> float:
    """Returns the share of all pairs of rows that have one hash."""
    sizes = np.unique(hashes, return_counts=True)[1]
    return float(sizes @ (sizes - 1) / (len(hashes) * (len(hashes) - 1)))


def _names_groups(ids: Array, groups: Array) -> bool:
    """Tells whether nearly each of the `groups` has one id, which no other has."""
    return min(count_distinct(ids), count_distinct(groups)) >= NEARLY_ALL * count_distinct(mix(ids) + groups)


def _known(sample: DuplicateSample, spec: Input) -> Array:
    """Returns a number's finite values, in the order of the table."""
    column = sample.columns[spec.name]
    return np.asarray(column[np.isfinite(column)], np.float64)


def _are_row_numbers(sample: DuplicateSample, counters: Sequence[Input]) -> bool:
    return all(kind_for(spec).is_scalar and _is_row_number(_known(sample, spec)) for spec in counters)


def _is_row_number(values: Array) -> bool:
    """Tells whether the values all differ, although they lie so densely that measurements would often be tied."""
    steps = np.diff(np.sort(values))
    return bool(
        len(steps) and steps.min() > 0 and len(steps) ** 2 / 2 * (steps.min() / steps.sum()) >= LEAST_AVOIDED_TIES
    )


def _is_epoch_time(values: Array) -> bool:
    """Tells whether the values could count seconds since 1970, or milli-, micro- or nanoseconds."""
    if not len(values) or values.min() == values.max():
        return False
    earliest, latest = EPOCH_SECONDS
    return any(earliest * unit < values.min() and values.max() < latest * unit for unit in (1, 1e3, 1e6, 1e9))


def _is_sorted(values: Array) -> bool:
    """Tells whether the values rise, or fall, through the table. They may start again in each file."""
    rises, falls = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
    return bool(rises + falls and max(rises, falls) >= NEARLY_ALL * (rises + falls))
