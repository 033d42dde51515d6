"""A first look at some of a table's rows, which tells what its equal rows mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.cluster.partitioning import mix
from pipeline.columns.hashing import count_distinct
from pipeline.columns.kinds import kind_for
from pipeline.columns.sampling import join_columns, select
from pipeline.config.schema import Preprocess
from pipeline.duplicates.patterns import all_are_common, common_patterns, never_agree_by_chance
from pipeline.duplicates.rule import DuplicateRule
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array

MOST_DUPLICATES_UNDER_NEW_IDS = 0.1  # of the rows. So few are only left out of the test


@dataclass(frozen=True)
class Survey:
    inputs: tuple[Input, ...]
    columns: dict[str, Column]
    labels: Any  # a table with the label's column, if there is one
    ids: Array  # hashed

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def join(cls, parts: Sequence["Survey"]) -> "Survey":
        columns = {name: join_columns([part.columns[name] for part in parts]) for name in parts[0].columns}
        labels = pa.concat_tables(part.labels for part in parts)
        return cls(parts[0].inputs, columns, labels, np.concatenate([part.ids for part in parts]))

    def hashes(self, inputs: Sequence[Input]) -> Array:
        """Returns each row's hash in these columns."""
        total = np.zeros(len(self), np.uint64)
        for spec in inputs:
            total += kind_for(spec).hashes(spec, self.columns[spec.name])
        return total

    def compared_inputs(self, settings: Preprocess, without: Sequence[Input] = ()) -> tuple[Input, ...]:
        """Returns the columns in which duplicates agree. They may differ in a time, or in the text of a name."""
        candidates = (spec for spec in self.inputs if spec not in without)
        agreeing = tuple(
            spec for spec in candidates if kind_for(spec).duplicates_agree(self.columns[spec.name], settings)
        )
        others = tuple(spec for spec in agreeing if not kind_for(spec).is_free_text)
        if others != agreeing and self._tell_rows_apart(others):  # then duplicates may differ in a note
            return others
        return agreeing or self.inputs

    def _tell_rows_apart(self, inputs: Sequence[Input]) -> bool:
        """Tells whether two different rows would hardly ever be equal in these columns."""
        firsts = np.sort(np.unique(self.hashes(inputs), return_index=True)[1])
        return never_agree_by_chance(
            select({spec.name: self.columns[spec.name] for spec in inputs}, firsts), len(firsts)
        )

    def rule(self, inputs: tuple[Input, ...], ids: tuple[str, ...]) -> DuplicateRule:
        """Returns the rule for rows that are equal in the `inputs`: which are common, and what the `ids` name."""
        values = self.hashes(inputs)
        hashes, firsts, sizes = np.unique(values, return_index=True, return_counts=True)
        rule = DuplicateRule(inputs, ids)
        if len(hashes) < len(self):
            patterns = select(
                {spec.name: kind_for(spec).compared(self.columns[spec.name]) for spec in inputs}, np.sort(firsts)
            )
            hashes, sizes = hashes[np.argsort(firsts)], sizes[np.argsort(firsts)]
            common = hashes[common_patterns(patterns, sizes)]
            rule = DuplicateRule(inputs, ids, all_are_common(patterns, len(hashes), len(self)), common)
        if not ids:
            return rule

        rows_with_ids, rare = mix(self.ids) + values, ~rule.is_common(values)
        ids_name_rows = count_distinct(rows_with_ids) == count_distinct(self.ids) > len(self) / 5
        duplicates = count_distinct(rows_with_ids[rare]) - count_distinct(values[rare])
        renamed = ids_name_rows and duplicates > MOST_DUPLICATES_UNDER_NEW_IDS * len(self)
        return replace(rule, ids_name_rows=ids_name_rows, duplicates_have_new_ids=renamed)
