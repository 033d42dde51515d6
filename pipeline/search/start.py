"""Where a search can start: what an earlier one chose, and how well that did. It holds nothing of any row."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from pipeline.jsonable import finite
from pipeline.search.candidate import Candidate
from pipeline.search.noise import error_by_folds
from pipeline.search.result import SearchResult


@dataclass(frozen=True)
class Rival:
    """The best candidate of another kernel."""

    candidate: Candidate
    lead: float  # by which its validation error was already the lower, if it lost for another reason


@dataclass(frozen=True)
class Start:
    chosen: Candidate  # for the fit on all the rows
    validated: Candidate  # the same on a sample, which may have fewer grids or another C
    hidden: list[str]  # the dropped columns that nothing was learnt from
    on_large_sample: bool  # see `linear_time.py`
    rows: int  # the training rows. This and the next two are of the last full search
    loss: float | None  # its validation error. None if that was on other folds than `train` cuts
    fold_error: float  # the standard error of `loss` over the folds
    rivals: list[Rival] = field(default_factory=list)
    learned_by: list[str] | None = None  # the choices behind the learned transforms, its own or a rival's

    @classmethod
    def of(cls, result: SearchResult) -> "Start | None":
        """Returns None if the search has scored no candidate."""
        if (validation := result.validation) is None:
            return None
        winner, scorer = validation.winner, validation.scorer
        seen = {spec.name for spec in result.data.default_preprocessor.inputs}
        return cls(
            chosen=result.chosen,
            validated=winner.candidate,
            hidden=[name for name in result.chosen.drop or () if name not in seen],
            on_large_sample=bool(winner.rung),
            rows=len(result.data),
            loss=finite(scorer.loss(winner)),
            fold_error=error_by_folds(scorer.metric, winner),
            rivals=_rivals(result),
            learned_by=result.learned_by,
        )

    @property
    def settled(self) -> Candidate:
        """What its rivals share with it, such as the threshold and the target's transform."""
        return self.chosen.without(set(self.validated.params))

    def dropping(self, names: list[str]) -> "Start":
        """Returns the same recipe with these columns dropped, and no others."""
        drop, hidden = sorted(names) or None, [name for name in self.hidden if name in names]
        seen = [name for name in drop or () if name not in hidden] or None
        chosen, validated = replace(self.chosen, drop=drop), replace(self.validated, drop=seen)
        return replace(self, chosen=chosen, validated=validated, hidden=hidden)

    def as_json(self) -> dict[str, Any]:
        rivals = [{"candidate": _set_fields(each.candidate), "lead": each.lead} for each in self.rivals]
        own = {"chosen": _set_fields(self.chosen), "validated": _set_fields(self.validated), "rivals": rivals}
        return dict(finite(vars(self) | own))

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Start":
        """Raises KeyError or TypeError for a record of another form."""
        rivals = [Rival(Candidate(**each["candidate"]), each["lead"]) for each in saved["rivals"]]
        own: dict[str, Any] = {name: Candidate(**saved[name]) for name in ("chosen", "validated")}
        own["rivals"] = rivals
        return cls(**saved | own)


def _set_fields(candidate: Candidate) -> dict[str, Any]:
    return {name: value for name, value in vars(candidate).items() if value not in (None, {})}


def _rivals(result: SearchResult) -> list[Rival]:
    """A table with text or a large one gets none, since each of its fits is a large part of a whole search."""
    validation, preprocessor = result.validation, result.data.default_preprocessor
    assert validation is not None
    winner, scorer, best = validation.winner, validation.scorer, dict[str | None, Rival]()
    if winner.rung or preprocessor.texts or result.searched_text:
        return []
    for trial in scorer.ranked(each for each in result.trials if each.rung == 0):
        if trial.candidate.kernel != winner.candidate.kernel and math.isfinite(loss := scorer.loss(trial)):
            best.setdefault(trial.candidate.kernel, Rival(trial.candidate, max(scorer.loss(winner) - loss, 0.0)))
    return list(best.values())
