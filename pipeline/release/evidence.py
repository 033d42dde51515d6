"""All that the gate knows, as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from pipeline.config.schema import Floor
from pipeline.evaluate.skill import Skill


class Purpose(NamedTuple):
    """What a model predicts."""

    task: str
    label: str | None = None  # None where a label only judges the model, or is not known
    classes: frozenset[str] = frozenset()
    main_classes: frozenset[str] = frozenset()  # without those so rare that they come and go


class Difference(NamedTuple):
    """One metric of two models, and the 95% interval of the second's less the first's."""

    first: float
    second: float
    difference: float
    low: float
    high: float

    @classmethod
    def of(cls, first: float, second: float, margin: float) -> "Difference":
        return cls(first, second, second - first, second - first - margin, second - first + margin)

    def shortfall(self, direction: int) -> float:
        """By what share of the first's loss the second is worse, even at the kinder end of the interval.

        The loss is the distance from a perfect score. `direction` is 1 where more is better, else -1.
        """
        loss = 1 - self.first if direction > 0 else self.first
        behind = direction * (self.first - self.second) - (self.high - self.difference)
        return behind / max(loss, 1e-12)


class Basis(Enum):
    """Where the champion's side of a comparison comes from."""

    SAME_ROWS = auto()  # the test rows that neither model trained on
    CAPPED = auto()  # it may have seen today's test rows, so it counts for at most what it scored on its own
    OWN_TEST = auto()  # too few rows are new to both, so its own test stands


@dataclass(frozen=True)
class Criteria:
    """What the config asks of a model."""

    metric: str
    direction: int = 1  # 1 where more is better, else -1
    decisions: Sequence[str] = ()  # metrics of the decisions, in which a model must not be clearly worse
    floors: Sequence[Floor] = ()


@dataclass(frozen=True)
class Challenger:
    purpose: Purpose
    skill: Skill | None  # None if its rows cannot tell
    tested: bool = True  # else the config has no test rows, and `skill` is that on the training rows
    metrics: Mapping[str, float] = field(default_factory=dict)  # on the test rows that repeat no training row
    missed_goal: str = ""  # of its threshold
    newest: int | None = None  # the time up to which the model that would serve has learnt, if it has one
    refitted: bool = False  # that model is a refit of the tested one
    refit_fault: str = ""  # why it is not, where a refit was due
    days_left_out: Sequence[str] = ()  # of the test rows that all this is about, since they are broken
    on_broken_days: bool = False  # those rows still hold broken days, which blur any difference


@dataclass(frozen=True)
class Incumbent:
    """The champion."""

    version: int
    purpose: Purpose
    damaged: bool = False
    own_skill: Skill | None = None  # on its own test rows, if that is recorded
    skill: Skill | None = None  # on the rows of the comparison, if there are any
    basis: Basis = Basis.SAME_ROWS
    against: Mapping[str, Difference] = field(default_factory=dict)  # it is the first, and the challenger the second
    loading_error: str = ""
    scoring_error: str = ""  # on today's test rows
    new_rows: int = 0  # with Basis.OWN_TEST, the few that are new to both
    leaked: bool = False  # its split parted rows that are duplicates by today's notion, so its own test flatters it
    saw_the_period: bool = False  # it was tested on a random holdout, and trained on much of today's test period
    newest: int | None = None  # the time up to which the model in service has learnt, if it has one
    has_our_recipe: bool = False  # and our choice of columns and rows, so the two differ only in their windows

    @property
    def metrics(self) -> dict[str, float]:
        """Its side of the comparison."""
        return {name: each.first for name, each in self.against.items()}


@dataclass(frozen=True)
class Evidence:
    criteria: Criteria
    challenger: Challenger
    champion: Incumbent | None = None

    @property
    def lead_in_time(self) -> int:
        """How much newer the rows are that the challenger would serve from. It is 0 where that is not known."""
        ours, theirs = self.challenger.newest, self.champion.newest if self.champion else None
        return 0 if ours is None or theirs is None else ours - theirs

    def floors_failed(self, metrics: Mapping[str, float]) -> list[Floor]:
        return [floor for floor in self.criteria.floors if not floor.is_met(metrics.get(floor.metric, float("nan")))]

    def floors_failed_by(self, champion: Incumbent) -> list[Floor]:
        """Among those whose metric it could be measured by."""
        return [floor for floor in self.floors_failed(champion.metrics) if floor.metric in champion.metrics]
