"""Finding duplicates in disguise: with a counter of their own, slightly other numbers, or a few more words."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.columns.hashing import equal_pairs
from pipeline.columns.kinds import kind_for
from pipeline.columns.sampling import select
from pipeline.config.schema import Preprocess
from pipeline.duplicates.counters import find_counters, suspected_counters
from pipeline.duplicates.jitter import find_jitter
from pipeline.duplicates.minhash import find_edits
from pipeline.duplicates.near_duplicates import NearHash
from pipeline.duplicates.rule import DuplicateRule
from pipeline.duplicates.sample import DuplicateSample
from pipeline.duplicates.survey import MOST_DUPLICATES_UNDER_NEW_IDS, Survey
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

log = logging.getLogger(__name__)


def rule_for_disguised(
    sample: DuplicateSample, survey: Survey, plain: DuplicateRule, settings: Preprocess
) -> DuplicateRule | None:
    """Returns a rule under which the sample's disguised duplicates are duplicates. None if `plain` misses none."""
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
        return replace(plain, duplicates_have_new_ids=True) if _many_have_new_ids(sample, plain) else None
    rule = survey.rule(inputs, plain.ids)
    if rule.all_common:
        return None

    differences = [repr(spec.name) for spec in counters] + ([near.difference] if near else [])
    log.info("some rows differ only by %s: they count as duplicates", " and ".join(differences))
    new_ids = rule.ids_name_rows and _mostly_differ(sample.ids, pairs)
    return replace(rule, near=near, duplicates_have_new_ids=rule.duplicates_have_new_ids or new_ids)


def _many_have_new_ids(sample: DuplicateSample, plain: DuplicateRule) -> bool:
    """Whether exact duplicates come under new ids, in a table so large that the survey has not seen them."""
    if not (plain.splits_by_id and plain.ids_name_rows) or plain.has_common_rows or len(sample) == sample.table_rows:
        return False
    first, second = sample.ids[equal_pairs(sample.hashes(plain.inputs)).T]
    return bool(np.count_nonzero(first != second) > sample.pairs_if(MOST_DUPLICATES_UNDER_NEW_IDS))


def _near_duplicates(sample: DuplicateSample, inputs: Sequence[Input]) -> tuple[NearHash, Array] | None:
    """Their hash, and (pairs, 2) of the sample's rows."""
    rows = sample.distinct_rows(inputs)
    for difference, find in (("jitter", find_jitter), ("edits", find_edits)):
        varying = [spec for spec in inputs if kind_for(spec).near_duplicates == difference]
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
