"""One formulation, posed for each output of a model: on each pair of classes, each class, or all the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from svm_core.partitions.partition import Weighting
from svm_core.problems.problem import REST, Problem
from svm_core.stored.matrices import Array


@dataclass(frozen=True)
class ProblemSet:
    """Arrays, since a thousand classes have half a million pairs."""

    template: Problem
    weighting: Weighting
    totals: Array  # each class's weight
    classes: Array  # (problems, 2), or (1, 1) where there are no classes
    outputs: Array

    @classmethod
    def of(cls, template: Problem, weighting: Weighting, totals: Array, against_rest: bool = False) -> "ProblemSet":
        if against_rest and len(totals) > 2:
            codes = np.arange(len(totals))
            return cls(template, weighting, totals, np.column_stack([np.full_like(codes, REST), codes]), codes)
        classes = (
            np.argwhere(np.less.outer(*[np.arange(len(totals))] * 2)) if len(totals) > 1 else np.zeros((1, 1), int)
        )
        return cls(template, weighting, totals, classes, np.arange(len(classes)))

    @property
    def against_rest(self) -> bool:
        return bool((self.classes == REST).any())

    def __len__(self) -> int:
        return len(self.outputs)

    def __getitem__(self, at: int) -> Problem:
        return self.template.posed(self.weighting, self.totals, tuple(self.classes[at].tolist()), int(self.outputs[at]))

    def __iter__(self) -> Iterator[Problem]:
        return map(self.__getitem__, range(len(self)))

    def take(self, positions: Array | list[int]) -> "ProblemSet":
        return replace(self, classes=self.classes[positions], outputs=self.outputs[positions])

    def sizes(self, class_rows: Array) -> Array:
        if self.against_rest:
            return np.full(len(self), class_rows.sum())
        return np.asarray(class_rows[self.classes].sum(axis=1))
