"""Finding duplicates in disguise: with a counter of their own, slightly other numbers, or a few more words."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.config.schema import Preprocess
from pipeline.data.chunks import Batch, Chunk
from pipeline.prepare.counters import find_counters, suspected_counters
from pipeline.prepare.duplicate_sample import DuplicateSample
from pipeline.prepare.hashing import equal_pairs
from pipeline.prepare.jitter import find_jitter
from pipeline.prepare.likeness import BAND_NAMES, VALUES, Likeness
from pipeline.prepare.minhash import find_edits
from pipeline.prepare.near_duplicates import BANDS, MOST_LINKED_ROWS, Links, NearHash
from pipeline.prepare.roles import Roles
from pipeline.prepare.sampling import select
from pipeline.prepare.split import Split
from pipeline.prepare.survey import MOST_COPIES_UNDER_NEW_IDS, Survey
from svm_core.stored.inputs import Input, Number, Vector
from svm_core.stored.matrices import Array
from svm_core.stored.text import Text

log = logging.getLogger(__name__)


def see_through_disguises(
    sample: DuplicateSample, survey: Survey, plain: Likeness, settings: Preprocess
) -> Likeness | None:
    """A likeness under which the sample's disguised duplicates are duplicates. None if `plain` misses none."""
    suspects: Sequence[Input] = suspected_counters(sample, survey.inputs)
    inputs = plain.inputs
    if suspects and len(inputs) < len(survey.inputs):  # a text counts, if only a suspect told the rows apart
        compared = {*inputs, *survey.compared_inputs(settings, without=suspects)}
        inputs = tuple(spec for spec in survey.inputs if spec in compared)
    suspects = [spec for spec in suspects if spec in inputs]

    counters = find_counters(sample, inputs, suspects)
    inputs, suspects = _without(inputs, counters), _without(suspects, counters)
    near, pairs = None, equal_pairs(sample.hashes(inputs))
    for ignored in (suspects, ()) if suspects else ((),):  # near-duplicates may have a counter too
        if found := _near_duplicates(sample, _without(inputs, ignored)):
            near, close = found
            counters += [spec for spec in ignored if _mostly_differ(sample.hashes([spec]), close)]
            inputs, pairs = _without(inputs, counters), np.concatenate([pairs, close])
            break
    if not (counters or near):
        return replace(plain, copies_have_new_ids=True) if _many_have_new_ids(sample, plain) else None
    likeness = survey.likeness(inputs, plain.ids)
    if likeness.all_common:
        return None

    differences = [repr(spec.name) for spec in counters] + ([near.difference] if near else [])
    log.info("some rows differ only by %s: they count as duplicates", " and ".join(differences))
    new_ids = likeness.ids_name_rows and _mostly_differ(sample.ids, pairs)
    return replace(likeness, near=near, copies_have_new_ids=likeness.copies_have_new_ids or new_ids)


def _many_have_new_ids(sample: DuplicateSample, plain: Likeness) -> bool:
    """Whether exact duplicates come under new ids, in a table so large that the survey has not seen them."""
    if not (plain.splits_by_id and plain.ids_name_rows) or plain.has_common_rows or len(sample) == sample.table_rows:
        return False
    first, second = sample.ids[equal_pairs(sample.hashes(plain.inputs)).T]
    return bool(np.count_nonzero(first != second) > sample.pairs_if(MOST_COPIES_UNDER_NEW_IDS))


def _near_duplicates(sample: DuplicateSample, inputs: Sequence[Input]) -> tuple[NearHash, Array] | None:
    """Their hash, and (pairs, 2) of the sample's rows."""
    rows = sample.distinct_rows(inputs)
    for kinds, find in ((Number | Vector, find_jitter), (Text, find_edits)):
        varying = [spec for spec in inputs if isinstance(spec, kinds)]
        if not varying or len(rows) < 2 * sample.least_pairs:
            continue
        columns = select({spec.name: sample.columns[spec.name] for spec in varying}, rows)
        found = find(columns, sample.hashes(_without(inputs, varying))[rows], sample.least_pairs)
        if found and sample.could_leak(rows[found[1]]):
            return found[0], rows[found[1]]
    return None


def _without(inputs: Sequence[Input], others: Sequence[Input]) -> tuple[Input, ...]:
    names = {spec.name for spec in others}
    return tuple(spec for spec in inputs if spec.name not in names)


def _mostly_differ(hashes: Array, pairs: Array) -> bool:
    return bool(2 * np.count_nonzero(hashes[pairs[:, 0]] != hashes[pairs[:, 1]]) > len(pairs))


def with_links(engine: Engine, chunks: Sequence[Chunk], roles: Roles, split: Split, likeness: Likeness) -> Likeness:
    """Reads the table's first rows, up to `MOST_LINKED_ROWS`, to join their near-duplicates into clusters."""
    if likeness.near is None:
        return likeness
    parts, rows = [], 0
    for bands in engine.stream(_bands, chunks, roles, split, likeness):
        parts.append(bands[: MOST_LINKED_ROWS - rows])
        if (rows := rows + len(parts[-1])) == MOST_LINKED_ROWS:
            break
    return replace(likeness, links=Links.of(np.concatenate(parts)))


def _bands(chunk: Chunk, roles: Roles, split: Split, likeness: Likeness) -> Array:
    def of_batch(batch: Batch) -> Array:
        marks = likeness.marks(batch, {})
        return np.column_stack([marks[name] for name in BAND_NAMES])[~likeness.is_common(marks[VALUES])]

    parts = [np.zeros((0, BANDS), np.uint64)]
    for batch in split.batches(chunk, roles.schema):
        parts.append(batch.apply(of_batch))
        if sum(map(len, parts)) >= MOST_LINKED_ROWS:
            break
    return np.concatenate(parts)
