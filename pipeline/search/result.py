"""What a search gives."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.config.schema import Recipe
from pipeline.learners.training_set import TrainingSet
from pipeline.search.candidate import Candidate
from pipeline.search.cross_validation import CrossValidator
from pipeline.search.trials import Scorer, Trial


class LargerSample(NamedTuple):
    """The round in which the best candidates are compared again on more rows."""

    fit_rows: int
    favourite: Trial  # on these rows, of the candidate that was best on fewer
    winner: Trial
    trials: list[Trial]


class Validation(NamedTuple):
    """The evidence for the chosen candidate."""

    winner: Trial
    scorer: Scorer
    fit_rows: int
    n_folds: int
    baseline: Trial | None = None  # of the plain RBF model
    larger_sample: LargerSample | None = None
    extrapolates: bool = False  # the winner is linear for that reason, and not the best in validation
    telling_rows: int = 0  # the validation rows that bound the score's noise: of two classes, those of the rarer

    @classmethod
    def of(cls, winner: Trial, scorer: Scorer, validator: CrossValidator) -> "Validation":
        return cls(winner, scorer, validator.fit_rows, validator.n_folds, telling_rows=validator.telling_rows)

    @property
    def score(self) -> float:
        return self.winner.mean(self.scorer.metric)


@dataclass(frozen=True)
class SearchResult:
    data: TrainingSet  # with the learned transforms and the target's logarithm
    chosen: Candidate = field(default_factory=Candidate)  # what to change in the plan's recipe
    trials: list[Trial] = field(default_factory=list)
    validation: Validation | None = None  # None if no candidate was scored
    searched_text: bool = False  # some of the trials read a text

    @property
    def learned_by(self) -> list[str] | None:
        return list(self.data.features.learned_by) if self.data.features else None

    def recipe(self, base: Recipe) -> Recipe:
        """Returns `base` with the chosen values. As a config, it gives the same model without a search."""
        recipe = self.chosen.applied_to(base)
        learnt_from = {spec.name for spec in self.data.features.inputs} if self.data.features else set()
        pruned = [name for name in recipe.preprocess.drop if name in learnt_from]
        learned_by = self.learned_by if recipe.preprocess.scale == "learned" else None
        preprocess = recipe.preprocess.model_copy(update={"pruned": pruned, "learned_by": learned_by})
        return recipe.model_copy(update={"preprocess": preprocess})
