"""Cross-validation: every strategy has its candidates fitted and scored here."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.columns.kinds import kind_for
from pipeline.config.schema import Recipe, Threshold
from pipeline.errors import JobError
from pipeline.evaluate.skill import Skill
from pipeline.features.metric_learning import sensitivities
from pipeline.features.text_score import scores_in_fold
from pipeline.features.transforms import FeatureSet
from pipeline.learners.learning import fit_inputs, learn
from pipeline.search.candidate import Candidate
from pipeline.search.folds import Fold
from pipeline.search.sample import Sample
from pipeline.search.trials import Score, Trial, TrialLog
from pipeline.tasks import task_of
from pipeline.tasks.task import FitResult
from svm_core.errors import InfeasibleNuError, KernelOverflowError, NotSeparableError, UnsolvableError
from svm_core.monitor import Event, Monitor
from svm_core.solver.outcome import Outcome
from svm_core.stored.columns import Column
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model
from svm_core.threads import single_threaded_blas
from svm_core.timing import without_loading

# A rough fit ranks candidates as an exact one does. Both limits were set by hand on the quality suite.
ROUGH_TOL, ITERATIONS_PER_ROW = 0.01, 40
EPOCHS = 100  # of a binned candidate: a tenth of the last fit's limit, whose tolerance is tighter
KEPT_FOLDS = 5  # all of them, unless `tune.folds` asks for more
KERNEL_OVERHEAD = 20  # what a kernel value costs beside its features, in features
SQUARED_LOSS_COST = 3  # times the hinge's, on as many vectors: `make bench SUITE=squared`

TOO_SLOW = "too slow: it did not converge within a candidate's budget, so the search goes on without it"
STALLED = "stalled: float64 rounding is too coarse for its tol"
UNFITTABLE = "it cannot be fitted on a fold of this data"
_OUTCOMES = {Outcome.OUT_OF_BUDGET: TOO_SLOW, Outcome.OUT_OF_TIME: TOO_SLOW}
_ERRORS: dict[type, str] = {
    NotSeparableError: "the classes cannot be separated with a hard margin",
    KernelOverflowError: "the kernel overflows",
    InfeasibleNuError: "its nu is infeasible for the classes",
}
FAILURES = (TOO_SLOW, STALLED, UNFITTABLE, *_ERRORS.values())


@dataclass(frozen=True)
class FoldData:
    """All that a worker needs to score recipes. It is sent once for a batch of them."""

    sample: Sample
    folds: Sequence[Fold]
    features: Sequence[FeatureSet] = ()  # learned ones, for each fold
    with_sensitivities: bool = False
    own_columns: Sequence[dict[str, Column]] = ()  # for each fold, those that take the place of the sample's
    _sides: dict[int, tuple[Sample, Sample]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def with_text_scores(self) -> "FoldData":
        """Puts scores in the place of each text, which each fold fits on its own training rows."""
        rows, texts = self.sample.labelled, [spec for spec in self.sample.inputs if kind_for(spec).is_free_text]
        scores = [{spec.name: scores_in_fold(spec, rows, *fold) for spec in texts} for fold in self.folds]
        return replace(self, own_columns=scores)

    def sides(self, fold: int) -> tuple[Sample, Sample]:
        """Returns a fold's training and validation rows. The first few folds' are kept, with their encodings."""
        if sides := self._sides.get(fold):
            return sides
        sample = replace(
            self.sample, columns=self.sample.columns | (self.own_columns[fold] if self.own_columns else {})
        )
        train, validation = (sample[rows] for rows in self.folds[fold])
        sides = replace(train, max_seconds=np.inf, features=self.features[fold] if self.features else None), validation
        return self._sides.setdefault(fold, sides) if fold < KEPT_FOLDS else sides


Runner = Callable[[Engine, Sequence[Recipe], FoldData], list[list[Score]]]  # gives each recipe's score on each fold


def rough_fits(engine: Engine, recipes: Sequence[Recipe], data: FoldData) -> list[list[Score]]:
    """The automatic search's `Runner`: one task for each recipe and fold, with a loose tolerance."""
    count = len(data.folds)
    scores = list(engine.stream(_rough_fit, [(recipe, fold) for recipe in recipes for fold in range(count)], data))
    return [scores[start : start + count] for start in range(0, len(scores), count)]


@dataclass(frozen=True)
class CrossValidator:
    name: str  # of its sample and folds, among those of one search
    engine: Engine
    log: TrialLog
    data: FoldData
    runner: Runner = rough_fits

    @property
    def sample(self) -> Sample:
        return self.data.sample

    @property
    def n_folds(self) -> int:
        return len(self.data.folds)

    @property
    def fit_rows(self) -> int:
        """The rows that a candidate is fitted on, in the first fold."""
        return len(self.data.folds[0].train)

    @property
    def validation_rows(self) -> int:
        """The rows that score a candidate, over all the folds."""
        return sum(len(fold.validation) for fold in self.data.folds)

    @property
    def telling_rows(self) -> int:
        """The validation rows, or with two classes those of the rarer one, which bound how certain a score is."""
        codes = np.concatenate([self.sample.codes[fold.validation] for fold in self.data.folds])
        return int(np.bincount(codes, minlength=2).min()) if len(self.sample.target.classes) == 2 else len(codes)

    def by_fold(self, features: FeatureSet | None) -> list[FeatureSet]:
        """Returns the features of each fold, whose target encodings have not seen its validation rows."""
        return [features.without(self.sample[self._unseen(fold)].labelled) for fold in self.data.folds if features]

    def _unseen(self, fold: Fold) -> Array:
        """In time, these are also the rows that come later."""
        times = self.sample.times
        if times is None or not np.ptp(times):
            return np.unique(fold.validation)
        return np.flatnonzero(times >= times[fold.validation].min())

    def using(self, stage: str, features: Sequence[FeatureSet], with_sensitivities: bool = False) -> "CrossValidator":
        """Returns a validator on the same folds with these features. `stage` keeps its trials apart in the log."""
        data = replace(self.data, features=features, with_sensitivities=with_sensitivities)
        return replace(self, name=f"{self.name}, {stage}", data=data)

    def evaluate(
        self, base: Recipe, candidates: Sequence[Candidate], rung: int | None = None, progress: Event | None = None
    ) -> list[Trial]:
        """Returns each candidate's trial on top of `base`. Only those that the log lacks are fitted.

        The log knows a trial by this validator's name and the candidate, so one name must go with one `base`.
        `rung` only labels the trials, for the record of the search.
        """
        wanted = {self.log.key(self.name, candidate): candidate for candidate in candidates}
        new = {key: candidate for key, candidate in wanted.items() if key not in self.log.trials}
        if new:
            scores = self.runner(self.engine, [candidate.applied_to(base) for candidate in new.values()], self.data)
            rows = sum(map(len, self.data.folds[0]))
            self.log.add({key: Trial(new[key], own, rows, rung) for key, own in zip(new, scores, strict=True)})
            self.log.monitor.report(progress or Event("trial", len(self.log.trials)))
        return [self.log.trials[key] for key in wanted]


def fit_fold(recipe: Recipe, train: Sample) -> Model | Score:
    """Returns the model, or a score that says why there is none. Probabilities and thresholds are left out."""
    model = recipe.model.model_copy(update={"probability": False})
    recipe = recipe.model_copy(update={"model": model, "threshold": Threshold()})
    try:
        with fit_inputs(recipe, train) as inputs:
            result, _ = without_loading(partial(learn, inputs, Monitor()), _is_late)
    except (UnsolvableError, JobError, np.linalg.LinAlgError) as error:
        return Score(failure=_ERRORS.get(type(error), UNFITTABLE))
    outcome = result.fit.outcome
    return result.model if outcome is Outcome.CONVERGED else Score(failure=_OUTCOMES.get(outcome, STALLED))


def score_fold(recipe: Recipe, fitted: Model | Score, validation: Sample, features: FeatureSet | None = None) -> Score:
    """Scores what `fit_fold` gave. With `features`, it also measures the model's sensitivity to them."""
    if isinstance(fitted, Score):
        return fitted
    task, machine, X = task_of(fitted), fitted.machine, validation.encoded(fitted.preprocessor)
    try:
        summary = task.fold_summary(fitted, validation.target, X, validation.truth, recipe)
    except OverflowError:
        return Score(failure=UNFITTABLE)
    vectors = machine.vectors.shape[0] if isinstance(machine, KernelMachine) else 1
    factor = SQUARED_LOSS_COST if recipe.model.has_squared_loss else 1
    return Score(
        metrics={name: float(value) for name, value in task.slice_metrics(summary).items()},
        degenerate=task.skill(fitted, summary) is Skill.DEGENERATE,
        cost=vectors * (X.shape[1] + KERNEL_OVERHEAD) * factor,
        sensitivities=sensitivities(fitted, X, features).tolist() if features else None,
    )


def roughly(recipe: Recipe, **limits: int | None) -> Recipe:
    """Returns the recipe for a fold's rough fit, with these further keys of `model`."""
    model = recipe.model.model_copy(update={"tol": max(recipe.model.tol, ROUGH_TOL), **limits})
    lenient = recipe.preprocess.model_copy(update={"missing": "impute"})  # the first pass has refused true nulls
    return recipe.model_copy(update={"model": model, "preprocess": lenient})


def _rough_fit(task: tuple[Recipe, int], data: FoldData) -> Score:
    (recipe, fold), began = task, time.perf_counter()
    train, validation = data.sides(fold)
    steps = EPOCHS if recipe.model.grids else ITERATIONS_PER_ROW * len(train) + 10**4
    with single_threaded_blas():
        fitted = fit_fold(roughly(recipe, max_iter=steps), train)
        score = score_fold(recipe, fitted, validation, train.features if data.with_sensitivities else None)
    return replace(score, seconds=time.perf_counter() - began)


def _is_late(result: FitResult) -> bool:
    return result.fit.outcome is Outcome.OUT_OF_TIME
