"""Finding duplicates in disguise: with a counter of their own, slightly other numbers, or a few more words."""

import logging
from dataclasses import replace

import numpy as np

from pipeline.columns.hashing import equal_pairs
from pipeline.config.schema import Preprocess
from pipeline.duplicates.counters import find_counters, looks_like_counter, without
from pipeline.duplicates.near_search import find_near_duplicates, mostly_differ
from pipeline.duplicates.rule import DuplicateRule
from pipeline.duplicates.sample import DuplicateSample
from pipeline.duplicates.survey import MOST_DUPLICATES_UNDER_NEW_IDS, Survey

log = logging.getLogger(__name__)


def rule_for_disguised(
    sample: DuplicateSample, survey: Survey, plain: DuplicateRule, settings: Preprocess
) -> DuplicateRule | None:
    """Returns a rule under which the sample's disguised duplicates are duplicates. None if `plain` misses none."""
    suspects = [spec for spec in survey.inputs if looks_like_counter(sample, spec)]
    inputs = plain.inputs
    if suspects and len(inputs) < len(survey.inputs):  # a text counts, if only a suspect told the rows apart
        compared = {*inputs, *survey.compared_inputs(settings, without=suspects)}
        inputs = tuple(spec for spec in survey.inputs if spec in compared)

    counters = find_counters(sample, inputs)
    inputs = without(inputs, counters)
    near, pairs = None, equal_pairs(sample.hashes(inputs))
    if found := find_near_duplicates(sample, inputs):
        near, pairs = found.near, np.concatenate([pairs, found.pairs])
        counters, inputs = [*counters, *found.counters], without(inputs, found.counters)
    if not (counters or near):
        return replace(plain, duplicates_have_new_ids=True) if _many_have_new_ids(sample, plain) else None
    rule = survey.rule(inputs, plain.ids)
    if rule.all_common:
        return None

    differences = [repr(spec.name) for spec in counters] + ([near.difference] if near else [])
    log.info("some rows differ only by %s: they count as duplicates", " and ".join(differences))
    new_ids = rule.ids_name_rows and mostly_differ(sample.ids, pairs)
    return replace(rule, near=near, duplicates_have_new_ids=rule.duplicates_have_new_ids or new_ids)


def _many_have_new_ids(sample: DuplicateSample, plain: DuplicateRule) -> bool:
    """Tells whether exact duplicates come under new ids, in a table so large that the survey has not seen them."""
    if not (plain.splits_by_id and plain.ids_name_rows) or plain.has_common_rows or len(sample) == sample.table_rows:
        return False
    first, second = sample.ids[equal_pairs(sample.hashes(plain.inputs)).T]
    return bool(np.count_nonzero(first != second) > sample.pairs_if(MOST_DUPLICATES_UNDER_NEW_IDS))
