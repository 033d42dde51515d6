"""Columns that only tell rows apart, such as a row number or a load time. They do not make a row new.

A column is such a *counter* if it looks like one, and if many rows that differ in nothing else share their label.
"""

from collections.abc import Sequence

import numpy as np

from pipeline.columns.hashing import count_distinct, equal_pairs
from pipeline.columns.kinds import kind_for
from pipeline.columns.sampling import select
from pipeline.duplicates.patterns import never_agree_by_chance
from pipeline.duplicates.sample import DuplicateSample
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

NEARLY_ALL = 0.95
EPOCH_SECONDS = (5e8, 5e9)  # the years 1985 to 2128
SERIAL_DISAGREEMENT = 0.5  # of labels: see `could_leak`. Half of the equal rows may then be equal by chance
FEW_LOADS = 20  # so few whole numbers may name loads, however far apart they are


def suspected_counters(sample: DuplicateSample, inputs: Sequence[Input]) -> list[Input]:
    """The numbers that look like a counter or a time, by their values alone."""
    numbers = [(spec, _known(sample.columns[spec.name])) for spec in inputs if kind_for(spec).is_scalar]
    return [spec for spec, values in numbers if _is_serial(values) or _is_epoch_time(values) or _is_sorted(values)]


def find_counters(sample: DuplicateSample, inputs: Sequence[Input], suspects: Sequence[Input]) -> list[Input]:
    """Those of the `inputs` that hide duplicates."""
    counters = _fewest_that_hide_duplicates(sample, inputs, suspects)
    if not _hide_duplicates(sample, inputs, counters):
        counters = []
    # One more column may hide further duplicates. The number or name of a load does, and looks like any other code.
    compared = [spec for spec in inputs if spec not in counters]
    hashes = sample.hashes(compared)
    distinct = count_distinct(hashes)
    for spec in compared:
        revealed = distinct - count_distinct(hashes - sample.hashes([spec]))
        if revealed < sample.least_pairs:
            continue
        always_differs = revealed >= NEARLY_ALL * (revealed + len(sample) - distinct)
        suspect = spec in suspects or (always_differs and _is_code(sample, spec))
        if suspect and _hide_duplicates(sample, compared, [spec]):
            return [*counters, spec]
    return counters


def _fewest_that_hide_duplicates(
    sample: DuplicateSample, inputs: Sequence[Input], suspects: Sequence[Input]
) -> list[Input]:
    """Leaves all the suspects out, and then takes back each one in which the duplicates agree."""
    distinct = count_distinct(sample.hashes(inputs))
    hashes, counters = sample.hashes([spec for spec in inputs if spec not in suspects]), []
    for spec in sorted(suspects, key=lambda spec: (count_distinct(sample.hashes([spec])), spec.name)):
        finer = hashes + sample.hashes([spec])
        if distinct - count_distinct(finer) >= sample.least_pairs or count_distinct(finer) == count_distinct(hashes):
            hashes = finer
        else:
            counters.append(spec)
    return counters


def _hide_duplicates(sample: DuplicateSample, inputs: Sequence[Input], counters: Sequence[Input]) -> bool:
    """Whether rows that differ only in the `counters` are duplicates, and not equal by chance."""
    others = [spec for spec in inputs if spec not in counters]
    if not (counters and others):
        return False
    rows = sample.distinct_rows(inputs)
    pairs = rows[equal_pairs(sample.hashes(others)[rows])]
    if all(kind_for(spec).is_scalar and _is_serial(_known(sample.columns[spec.name])) for spec in counters):
        # These hardly need evidence: the table is then split as it would be without them.
        return sample.could_leak(pairs, SERIAL_DISAGREEMENT)
    return sample.could_leak(pairs) and not _equal_by_chance(sample, others, len(pairs))


def _equal_by_chance(sample: DuplicateSample, inputs: Sequence[Input], pairs: int) -> bool:
    """Whether chance could make so many `pairs` of rows equal in these columns.

    If it did, as it does for one flight on two days, then even more pairs differ in just one of the codes.
    """
    if any(kind_for(spec).is_free_text for spec in inputs):
        return False
    hashes, patterns = sample.hashes(inputs), sample.distinct_rows(inputs)
    for own in (sample.hashes([spec]) for spec in inputs):
        if count_distinct(own) <= len(patterns) / 2 and len(patterns) - count_distinct(hashes - own) > pairs:
            return True
    columns = {spec.name: sample.columns[spec.name] for spec in inputs}
    return not never_agree_by_chance(select(columns, patterns), len(patterns))


def _known(column: Column) -> Array:
    return np.asarray(column[np.isfinite(column)], np.float64)


def _is_serial(values: Array) -> bool:
    """Whether each row has a value of its own, and all lie whole steps apart. There may be gaps."""
    steps = np.diff(np.unique(values))
    if len(steps) < max(NEARLY_ALL * len(values) - 1, 1):
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        multiples = steps / steps.min()
        return bool((steps % 1 == 0).all() or np.mean(np.abs(multiples - multiples.round()) < 0.01) >= NEARLY_ALL)


def _is_epoch_time(values: Array) -> bool:
    """Whether they could count seconds since 1970, or milli-, micro- or nanoseconds."""
    if not len(values) or values.min() == values.max():
        return False
    earliest, latest = EPOCH_SECONDS
    return any(earliest * unit < values.min() and values.max() < latest * unit for unit in (1, 1e3, 1e6, 1e9))


def _is_sorted(values: Array) -> bool:
    """Whether they rise, or fall, through the table. They may start again in each file."""
    rises, falls = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
    return bool(rises + falls and max(rises, falls) >= NEARLY_ALL * (rises + falls))


def _is_code(sample: DuplicateSample, spec: Input) -> bool:
    """A category, or whole numbers that are few or could number the table's rows. A measurement is neither."""
    column = sample.columns[spec.name]
    if not kind_for(spec).is_scalar:
        return kind_for(spec).is_categorical
    levels = np.unique(_known(column))
    if not len(levels) or (levels % 1).any():
        return False
    return bool(len(levels) <= FEW_LOADS or np.ptp(levels) < 2 * len(levels) * sample.table_rows / len(sample))
