"""A bounded record of the rows that a model was trained on, by which it knows them again."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from pipeline.duplicates.jitter import GridHash
from pipeline.duplicates.minhash import MinHash
from pipeline.duplicates.near_duplicates import NearHash
from pipeline.duplicates.rule import BAND_NAMES, HALVES, IDS, VALUES, DuplicateRule, RowHashes
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model

MOST_VALUES, MOST_OTHER_HASHES = 1 << 20, 1 << 17
FEW_DUPLICATES = 0.002  # of the rows that a record can tell of. So few among the rest could not fool a test
NO_LIMIT = np.uint64(2**64 - 1)
# The rule's flags, each with the name that it is stored under.
_FLAGS = {
    "all_common": "all_common",
    "ids_name_rows": "ids_name_rows",
    "duplicates_have_new_ids": "copies_have_new_ids",
}
_NEAR_HASHES: tuple[type[NearHash], ...] = (GridHash, MinHash)


class Recognition(NamedTuple):
    seen: Array
    known: Array  # of which rows the record can tell


@dataclass(frozen=True)
class LowestHashes:
    """The lowest distinct hashes of a set. Whether a hash up to `limit` is in the set is known exactly."""

    hashes: Array  # sorted
    limit: np.uint64
    size: int

    @classmethod
    def of(cls, hashes: Array, size: int) -> "LowestHashes":
        return cls(np.sort(hashes), NO_LIMIT, size)._trimmed()

    def __add__(self, other: "LowestHashes") -> "LowestHashes":
        limit = min(self.limit, other.limit)
        both = np.concatenate([each.hashes[: each.hashes.searchsorted(limit, "right")] for each in (self, other)])
        both.sort(kind="stable")  # which merges the two runs
        return LowestHashes(both, limit, self.size)._trimmed()

    @property
    def count(self) -> float:
        """The size of the set: exact, or scaled up."""
        return len(self.hashes) * float(NO_LIMIT) / max(float(self.limit), 1)

    def recognise(self, hashes: Array) -> Recognition:
        """Tells which of the `hashes` are in the set, and of which that can be known."""
        if not len(self.hashes):
            return Recognition(np.zeros(len(hashes), bool), hashes <= self.limit)
        nearest = self.hashes.take(self.hashes.searchsorted(hashes), mode="clip")
        return Recognition(nearest == hashes, hashes <= self.limit)

    def _trimmed(self) -> "LowestHashes":
        """Drops repeated hashes, and the highest ones beyond `size`."""
        new = np.ones(len(self.hashes), bool)
        new[1:] = self.hashes[1:] != self.hashes[:-1]
        hashes = self.hashes[new]
        if len(hashes) <= self.size:
            return replace(self, hashes=hashes)
        return replace(self, hashes=hashes[: self.size], limit=hashes[self.size - 1])


@dataclass(frozen=True)
class SeenRows:
    rule: DuplicateRule
    row_hashes: dict[str, LowestHashes]

    @classmethod
    def of(cls, rule: DuplicateRule, row_hashes: RowHashes, rows: Array) -> "SeenRows":
        sizes = {name: MOST_VALUES if name == VALUES else MOST_OTHER_HASHES for name in row_hashes}
        return cls(rule, {name: LowestHashes.of(row_hashes[name][rows], sizes[name]) for name in row_hashes})

    def __add__(self, other: "SeenRows") -> "SeenRows":
        return SeenRows(self.rule, {name: own + other.row_hashes[name] for name, own in self.row_hashes.items()})

    def equals(self, row_hashes: RowHashes) -> Recognition:
        """Tells which rows have the values of a training row."""
        return self.row_hashes[VALUES].recognise(row_hashes[VALUES])

    def duplicates(self, row_hashes: RowHashes) -> Recognition:
        """Tells which rows are duplicates of a training row, perhaps corrected or slightly changed.

        One with common values is a duplicate only if its id says so. A corrected one has a training row's id and half.
        """
        equal, common = self.equals(row_hashes), self.rule.is_common(row_hashes[VALUES])
        seen, known = equal.seen & ~common, equal.known
        if self.rule.near:
            bands = [self.row_hashes[name].recognise(row_hashes[name]) for name in BAND_NAMES]
            seen |= np.any([band.seen for band in bands], axis=0) & ~common
            known = known & np.any([band.known for band in bands], axis=0)
        if IDS in row_hashes:
            same_id = self.row_hashes[IDS].recognise(row_hashes[IDS]).seen
            if self.rule.ids_name_rows:
                seen |= same_id & equal.seen
            for half in self.row_hashes.keys() & set(HALVES):
                seen |= same_id & self.row_hashes[half].recognise(row_hashes[half]).seen & ~common
        return Recognition(seen, known | common)

    def may_have_seen(self, other: "SeenRows") -> bool:
        """Tells whether some of the other record's rows may be duplicates of these, of any kind."""
        shared = {
            name for name, own in self.row_hashes.items() if own.recognise(other.row_hashes[name].hashes).seen.any()
        }
        return not shared.isdisjoint([VALUES, *BAND_NAMES]) or (IDS in shared and not shared.isdisjoint(HALVES))

    def finished(self, inputs: Sequence[Input]) -> "SeenRows":
        """Returns the record to store: it reads the `inputs` as the model does, and keeps only the telling halves."""
        fitted, rows = {spec.name: spec for spec in inputs}, self.row_hashes[VALUES].count
        rule = replace(self.rule, inputs=tuple(fitted[spec.name] for spec in self.rule.inputs))
        has_halves = len(rule.inputs) > 2 and not rule.all_common
        telling = (half for half in HALVES if has_halves and self.row_hashes[half].count >= 0.95 * rows)
        kept = (VALUES, IDS, *BAND_NAMES, *telling)
        return SeenRows(rule, {name: self.row_hashes[name] for name in kept if name in self.row_hashes})

    def trusting(self) -> "SeenRows":
        """Returns a record that takes each row that it cannot check for a new one."""
        names = self.row_hashes.keys() & {VALUES, *BAND_NAMES}
        return replace(
            self, row_hashes=self.row_hashes | {name: replace(self.row_hashes[name], limit=NO_LIMIT) for name in names}
        )

    def stored(self) -> dict[str, Array]:
        """Returns the arrays that travel with a model. docs/format.md describes them."""
        rule = self.rule
        arrays = {name: each.hashes for name, each in self.row_hashes.items()}
        arrays |= {f"{name}_limit": np.array(each.limit) for name, each in self.row_hashes.items()}
        arrays["columns"] = np.array([spec.name for spec in rule.inputs])
        arrays["common"] = rule.common
        if near := rule.near:
            arrays |= {f"{near.kind}_{each.name}": getattr(near, each.name) for each in fields(near)}
        return arrays | {name: np.array(getattr(rule, flag)) for flag, name in _FLAGS.items()}

    @classmethod
    def of_model(cls, model: Model) -> "SeenRows | None":
        """Reads a model's record. Returns None if it has none, as in releases before 0.3.0."""
        if (arrays := model.seen_rows) is None:
            return None
        names = [name.removesuffix("_limit") for name in arrays if name.endswith("_limit")]
        row_hashes = {
            name: LowestHashes(arrays[name], np.uint64(arrays[f"{name}_limit"].item()), len(arrays[name]))
            for name in names
        }
        by_name = {spec.name: spec for spec in (*model.preprocessor.inputs, *model.preprocessor.dropped)}
        inputs = tuple(by_name[name] for name in arrays["columns"].tolist())
        flags: dict[str, Any] = {flag: bool(arrays[name]) for flag, name in _FLAGS.items()}
        return cls(
            DuplicateRule(inputs, model.ids, common=arrays["common"], near=_near_hash(arrays), **flags), row_hashes
        )


def _near_hash(arrays: dict[str, Array]) -> NearHash | None:
    """Reads the hash for near-duplicates from a stored record, if it has one."""
    for near in _NEAR_HASHES:
        if f"{near.kind}_columns" in arrays:
            return near(*(arrays[f"{near.kind}_{each.name}"] for each in fields(near)))
    return None
