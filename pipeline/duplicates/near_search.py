"""The search of a sample for near-duplicates, which may also have counters of their own, or come many times each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.cluster.partitioning import mix
from pipeline.columns.kinds import kind_for
from pipeline.columns.sampling import select
from pipeline.duplicates.counters import MOST_COUNTERS, are_duplicates, is_measurement, without
from pipeline.duplicates.jitter import find_jitter
from pipeline.duplicates.minhash import find_edits
from pipeline.duplicates.near_duplicates import Links, NearHash
from pipeline.duplicates.sample import DuplicateSample
from svm_core.stored.columns import Categories
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

FINDERS = {"jitter": find_jitter, "edits": find_edits}  # by a column's `near_duplicates`
# A finder sees up to 16 duplicates of a row. Where there are more, it sees them in every 6th row, or every 36th.
THINNINGS = (1, 6, 36)
THINNED_PAIRS = 0.15  # for each row that is left. Fewer pairs than this are no sign of heavy augmentation
# Clusters that are so large must be many. Otherwise they are the classes themselves, or a few kinds of row.
LEAST_LARGE_CLUSTERS, LEAST_PER_CLASS = 30, 3


class NearDuplicates(NamedTuple):
    near: NearHash
    pairs: Array  # (pairs, 2) of the sample's rows
    counters: Sequence[Input] = ()  # in which they differ too


def find_near_duplicates(sample: DuplicateSample, inputs: Sequence[Input]) -> NearDuplicates | None:
    """Returns the sample's near-duplicates, or None if it has too few to matter."""
    for difference in FINDERS:
        varying = [spec for spec in inputs if kind_for(spec).near_duplicates == difference]
        telling = [spec for spec in varying if not kind_for(spec).is_scalar or is_measurement(sample, spec)]
        # A counter would hide them. So look at the measurements or texts alone first, and see what else differs.
        if len(telling) < len(inputs) and (found := _search(sample, telling, difference)):
            counters = [spec for spec in without(inputs, telling) if _is_counter(sample, spec, found.pairs)]
            if found := _search_without(sample, inputs, counters, difference):
                return found
        if found := _search(sample, inputs, difference):
            return found
    return None


def mostly_differ(hashes: Array, pairs: Array) -> bool:
    """Tells whether the two rows of most of the `pairs` have different hashes."""
    return bool(2 * np.count_nonzero(hashes[pairs[:, 0]] != hashes[pairs[:, 1]]) > len(pairs))


def _is_counter(sample: DuplicateSample, spec: Input, pairs: Array) -> bool:
    """Tells whether the column parts a quarter of the `pairs`. A load name that is drawn at random parts half."""
    first, second = sample.hashes([spec])[pairs.T]
    return bool(np.count_nonzero(first != second) >= max(sample.least_pairs, len(pairs) / 4))


def _search_without(
    sample: DuplicateSample, inputs: Sequence[Input], counters: Sequence[Input], difference: str
) -> NearDuplicates | None:
    """Returns the near-duplicates that differ in the `counters` too, if those pass the test for counters."""
    compared = without(inputs, counters)
    if not (0 < len(counters) <= MOST_COUNTERS and (found := _search(sample, compared, difference))):
        return None
    rows = sample.distinct_rows(compared)
    if not are_duplicates(sample, compared, counters, rows, _clusters(sample, compared, found.near, rows)):
        return None
    return found._replace(counters=counters)


def _search(sample: DuplicateSample, inputs: Sequence[Input], difference: str) -> NearDuplicates | None:
    """Returns the rows that have this kind of `difference`, are equal in the other `inputs`, and share their labels."""
    varying = [spec for spec in inputs if kind_for(spec).near_duplicates == difference]
    if not varying:
        return None
    distinct, others = sample.distinct_rows(inputs), sample.hashes(without(inputs, varying))
    for thinning in THINNINGS:
        rows = distinct[mix(distinct) % np.uint64(thinning) == 0]
        if len(rows) < 2 * sample.least_pairs:
            break
        least_pairs = max(sample.least_pairs, THINNED_PAIRS * len(rows) if thinning > 1 else 0)
        columns = select({spec.name: sample.columns[spec.name] for spec in varying}, rows)
        if not (found := FINDERS[difference](columns, others[rows], least_pairs)):
            continue
        near, pairs = found[0], rows[found[1]]
        if sample.could_leak(pairs) and (thinning == 1 or _are_many(sample, _clusters(sample, inputs, near, distinct))):
            return NearDuplicates(near, pairs)
    return None


def _clusters(sample: DuplicateSample, inputs: Sequence[Input], near: NearHash, rows: Array) -> Array:
    """Returns a hash for each of the `rows` that only its near-duplicates share."""
    names = near.columns.tolist()
    equal = sample.hashes([spec for spec in inputs if spec.name not in names])[rows]
    bands = near.bands(select({name: sample.columns[name] for name in names}, rows)) + equal[:, None]
    return Links.of(bands).cluster_of(bands[:, 0])


def _are_many(sample: DuplicateSample, clusters: Array) -> bool:
    """Tells whether there are enough large clusters to hold some out. A few that have most of the rows count as few."""
    sizes = np.unique(clusters, return_counts=True)[1]
    sizes = sizes[sizes > 1]
    classes = len(np.unique(sample.labels.codes)) if isinstance(sample.labels, Categories) else 1
    return bool(sizes.sum() ** 2 > max(LEAST_LARGE_CLUSTERS, LEAST_PER_CLASS * classes) * (sizes @ sizes))
