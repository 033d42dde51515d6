"""Where candidates are tried: folds of a sample, the workers, and a record from which a killed search goes on."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.config.schema import Recipe
from pipeline.evaluate.skill import Skill
from pipeline.prepare.gauges import Gauges
from pipeline.tasks import task_of
from pipeline.training.automatic.steps import step_effects
from pipeline.training.search.candidate import PROBLEMS, Candidate
from pipeline.training.search.folds import splitter_for
from pipeline.training.search.grid import with_params
from pipeline.training.search.sample import Sample
from svm_core.monitor import Event, Monitor
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Array
from svm_core.threads import single_threaded_blas

Params = dict[str, Any]
Fold = tuple[Array, Array]  # the rows that it fits on, and those that judge it
ROUGH_TOL = 0.01
STEPS_PER_ROW = 40  # what a candidate may take
ROW_OVERHEAD = 20  # what a kernel value costs beside its features
SQUARED_COST = 3  # of the squared hinge's fit against the hinge's, on as many vectors
TIE = 0.005  # of the loss


class Budget(NamedTuple):
    """All in work, so that the model does not depend on the machine."""

    sample_rows: int
    fit_rows: int  # of up to 100 features; wider rows get fewer
    judging_rows: int  # further folds are tried until so many rows judge a candidate
    moves: int  # of one walk
    leaps: bool = False  # whether a walk also looks far from its start
    halvings: int = 0  # of the strides, in further walks from the best candidate


QUICK = Budget(sample_rows=16_000, fit_rows=6000, judging_rows=5000, moves=4)
THOROUGH = Budget(sample_rows=64_000, fit_rows=16_000, judging_rows=30_000, moves=10, leaps=True, halvings=2)


@dataclass(frozen=True)
class Score:
    """A candidate's, on average over the folds."""

    params: Params
    metrics: dict[str, float] = field(default_factory=dict)
    cost: float = 0.0  # grows with the time to fit it on all the rows
    problem: str | None = None
    seconds: float = 0.0
    effects: list[list[float]] = field(default_factory=list)  # for each fold, of every step of the gauges

    @property
    def form(self) -> tuple[str, str | None]:
        """Its kernel, and its loss if the search chose that."""
        return self.params["kernel"], self.params.get("loss")

    @property
    def degenerate(self) -> bool:
        """On most folds. Only a candidate without a `problem` can tell."""
        return self.metrics["degenerate"] > 0.5


class Bench:
    def __init__(self, name: str, engine: Engine, monitor: Monitor, sample: Sample, folds: list[Fold]) -> None:
        self.name, self.engine, self.monitor, self.sample, self.folds = name, engine, monitor, sample, folds
        saved = monitor.saved(name)
        self.key = saved["key"].item() if saved else uuid.uuid4().hex  # by which a resumed search finds its child runs
        self._record = {key: Score(**each) for key, each in json.loads(saved["json"].item()).items()} if saved else {}

    @property
    def judging_rows(self) -> int:
        return sum(len(judging) for _, judging in self.folds)

    def scores(
        self, stage: str, base: Recipe, wanted: Sequence[Params], gauges: Sequence[Gauges], effects: bool = False
    ) -> list[Score]:
        """`base` with each of `wanted`. `stage` names the base and the `gauges`, one for each fold or none."""
        keys = {f"{stage} {json.dumps(params, sort_keys=True)}": params for params in wanted}
        new = {key: params for key, params in keys.items() if key not in self._record}
        tasks = [(with_params(base, params), fold) for params in new.values() for fold in range(len(self.folds))]
        if tasks:
            found = list(self.engine.stream(_try, tasks, self.sample, self.folds, gauges, effects))
            for at, (key, params) in enumerate(new.items()):
                self._record[key] = _mean(params, found[at * len(self.folds) : (at + 1) * len(self.folds)])
            record = {key: vars(each) for key, each in self._record.items()}
            self.monitor.offer(self.name, lambda: {"json": np.array(json.dumps(record)), "key": np.array(self.key)})
            self.monitor.report(Event("trial", len(self._record)))
        return [self._record[key] for key in keys]


class Yardstick(NamedTuple):
    metric: str
    direction: int
    rows: int  # that judge

    def loss(self, score: Score) -> float:
        """Zero is perfect. A candidate that has failed, or that the gate would call degenerate, comes last."""
        value = score.metrics.get(self.metric, np.nan)
        if np.isnan(value):
            return np.inf
        return (1 - value if self.direction > 0 else value) * (1e6 if score.degenerate else 1)

    def beats(self, score: Score, other: Score, margin: float = TIE) -> bool:
        """By more than a share of the loss, and by more than a fraction of one row."""
        least = 0.2 / self.rows if self.direction > 0 else 0.0
        return self.loss(score) < self.loss(other) * (1 - margin) - least

    def best(self, scores: Sequence[Score]) -> Score:
        return min(scores, key=self.loss)


def folds_of(sample: Sample, budget: Budget, row_bytes: float, most: int, seed: int) -> list[Fold]:
    """Raises DataError if the rows are too few. Each of two classes keeps its rows, however little it weighs."""
    fit_rows = int(budget.fit_rows * min(1, np.sqrt((100 + ROW_OVERHEAD) / (row_bytes / 8 + ROW_OVERHEAD))))
    count = 2 if len(sample) >= 2 * fit_rows else min(most, 3 if 2 * len(sample) > fit_rows else 5)
    folds, weights = list[Fold](), np.ones(len(sample)) if sample.weights is None else sample.weights
    for fitting, judging in splitter_for(sample, count, seed).split(sample.codes, sample.codes):
        fitting = fitting[weights[fitting] > 0]
        if len(fitting) and weights[judging].any():
            sides = sample.codes[judging] if len(sample.target.classes) == 2 else np.zeros(len(judging))
            parts = [judging[sides == side] for side in np.unique(sides)]
            judging = np.concatenate([_by_weight(part, weights[part]) for part in parts if weights[part].any()])
            folds.append((fitting[sample[fitting].first(fit_rows)], judging))
        if sum(len(judging) for _, judging in folds) >= min(budget.judging_rows, 2 * fit_rows):
            break
    return folds


def _by_weight(rows: Array, weights: Array) -> Array:
    """Each row about as often as its weight says, so that plain metrics of them are weighted ones."""
    totals = np.cumsum(weights)
    return rows[totals.searchsorted((np.arange(len(rows)) + 0.5) / len(rows) * totals[-1])]


def _try(task: tuple[Recipe, int], sample: Sample, folds: list[Fold], gauges: Sequence[Gauges], effects: bool) -> Score:
    (recipe, fold), began = task, time.perf_counter()
    fitting, judging = (sample[rows] for rows in folds[fold])
    limits = {"tol": max(recipe.model.tol, ROUGH_TOL), "max_iter": STEPS_PER_ROW * len(fitting) + 10**4}
    lenient = recipe.preprocess.model_copy(update={"missing": "impute"})  # the first pass has refused true nulls
    rough = recipe.model_copy(update={"model": recipe.model.model_copy(update=limits), "preprocess": lenient})
    with single_threaded_blas():
        candidate = Candidate(rough, seconds=np.inf).fit(replace(fitting, gauges=gauges[fold] if gauges else None))
        if candidate.problem_:
            return Score({}, problem=PROBLEMS[candidate.problem_])
        model, machine = candidate.model_, candidate.model_.machine
        X = judging.features(model.preprocessor)
        try:
            summary = task_of(model).fold_summary(model, judging.target, X, judging.truth, recipe)
        except OverflowError:
            return Score({}, problem=PROBLEMS[-1])
        moved = [step_effects(model, X, gauges[fold]).tolist()] if effects else []
    metrics = {name: float(value) for name, value in task_of(model).slice_metrics(summary).items()}
    metrics["degenerate"] = float(task_of(model).skill(model, summary) is Skill.DEGENERATE)
    vectors = machine.vectors.shape[0] if isinstance(machine, KernelMachine) else 1
    cost = vectors * (X.shape[1] + ROW_OVERHEAD) * (SQUARED_COST if recipe.model.loss == "squared_hinge" else 1)
    return Score({}, metrics, cost, None, time.perf_counter() - began, moved)


def _mean(params: Params, folds: list[Score]) -> Score:
    if problem := next((each.problem for each in folds if each.problem), None):
        return Score(params, problem=problem)
    names = [name for name in folds[0].metrics if all(name in each.metrics for each in folds)]
    metrics = {name: float(np.mean([each.metrics[name] for each in folds])) for name in names}
    cost, seconds = np.mean([(each.cost, each.seconds) for each in folds], axis=0).tolist()
    return Score(params, metrics, cost, None, seconds, [part for each in folds for part in each.effects])
