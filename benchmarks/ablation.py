"""What each step of the automatic search is worth: the test score and the time, with that step left out."""

import logging
import math
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import joblib
import pyarrow as pa

from benchmarks.measuring import header, row
from benchmarks.tables import SPECIAL, Table, chosen, names_in
from pipeline.cluster.engine import Threads
from pipeline.columns.kinds import columns_of
from pipeline.config.loading import load_config
from pipeline.learners.learning import fit_inputs, learn
from pipeline.search.cross_validation import FoldData
from pipeline.search.plan import SearchPlan, Step
from pipeline.search.result import SearchResult
from pipeline.search.running import run_search
from pipeline.search.trials import TrialLog
from pipeline.tasks import task_of
from pipeline.training.preparing import Prepared, prepare
from pipeline.training.spec import job_spec
from svm_core.monitor import Monitor

LEAST_MEAN_GAIN, LEAST_BEST_GAIN = 0.0005, 0.005  # a step must reach one of these
SWITCHES = {"found_time": "data.time=none", "date": "preprocess.timestamps=calendar"}  # steps that a setting turns off


class Outcome(NamedTuple):
    score: float
    fit_seconds: float


class _Remembering(Threads):
    """Fits a recipe once on the same fold with the same features, however many searches ask for it."""

    def __init__(self) -> None:
        super().__init__()
        self._scores: dict[str, Any] = {}

    def stream(self, function: Callable[..., Any], items: Sequence[Any], *shared: Any) -> Iterator[Any]:
        if not isinstance(data := shared[0], FoldData):
            return super().stream(function, items, *shared)
        rows = joblib.hash((data.sample.groups, data.sample.inputs, data.folds, data.with_sensitivities))
        features = joblib.hash([each.features for each in data.features])
        keys = [
            f"{rows} {features if recipe.preprocess.scale == 'learned' else ''} {fold} {recipe.model_dump_json()}"
            for recipe, fold in items
        ]
        new = {key: item for key, item in zip(keys, items, strict=True) if key not in self._scores}
        self._scores |= zip(new, super().stream(function, list(new.values()), data), strict=True)
        return (self._scores[key] for key in keys)


def ablation(options: Namespace) -> None:
    logging.getLogger("pipeline").setLevel(logging.ERROR)
    header("table", "score", "what each step gains, where that is over 0.00005")
    outcomes: dict[str, tuple[Outcome, dict[str, Outcome]]] = {}
    names = [*names_in(options.data), *(name for name in SPECIAL if name != "friedman")]
    for table in chosen(options, names):
        whole, without = outcomes[table.name] = _ablate(table)
        gains = {step: whole.score - each.score for step, each in without.items()}
        row(
            table.name,
            f"{whole.score:.4f}",
            ", ".join(f"{key} {at:+.4f}" for key, at in gains.items() if abs(at) > 5e-5),
        )
    print()
    header("step", "mean gain", "most", "on", "least", "last fit's time without it", "earns its place")
    for step in [*(each.name.lower() for each in Step), *SWITCHES]:
        gains = {name: whole.score - without[step].score for name, (whole, without) in outcomes.items()}
        average, best = mean(gains.values()), max(gains, key=gains.__getitem__)
        slower = math.exp(mean(math.log(rest[step].fit_seconds / own.fit_seconds) for own, rest in outcomes.values()))
        earns = "yes" if average >= LEAST_MEAN_GAIN or gains[best] >= LEAST_BEST_GAIN else "no"
        figures = (f"{average:+.4f}", f"{gains[best]:+.4f}", best, f"{min(gains.values()):+.4f}", f"{slower:.2f}")
        row(step, *figures, earns)


def _ablate(table: Table) -> tuple[Outcome, dict[str, Outcome]]:
    """Runs the whole search, then once without each step. What two of them share is fitted only once."""
    fitted: dict[str, Outcome] = {}
    with tempfile.TemporaryDirectory() as temporary, closing(_Remembering()) as engine:
        settings = table.written(Path(temporary))

        def prepared_with(*more: str) -> Prepared:
            return prepare(job_spec(load_config([*settings, *more]), tune=False), engine, lambda: None)

        def outcome(prepared: Prepared, *left_out: Step) -> Outcome:
            plan = replace(prepared.spec.plan, steps=prepared.spec.plan.steps.difference(left_out))
            result = run_search(prepared.data, plan, TrialLog(Monitor()))
            preprocessor = result.data.preprocessor(result.recipe(plan.recipe).preprocess)
            key = f"{result.chosen.name} {joblib.hash((preprocessor.width, preprocessor.transforms))}"
            if key not in fitted:
                fitted[key] = _tested(result, plan, table.test, table.metric)
            return fitted[key]

        default = prepared_with()
        whole, without = outcome(default), {step.name.lower(): outcome(default, step) for step in Step}
        has_times = any(pa.types.is_temporal(field.type) for field in table.train.schema)
        return whole, without | {
            name: outcome(prepared_with(each)) if has_times else whole for name, each in SWITCHES.items()
        }


def _tested(result: SearchResult, plan: SearchPlan, test: Any, metric: str) -> Outcome:
    """No threshold is fitted, since it changes none of the suite's metrics."""
    recipe = replace(result, chosen=replace(result.chosen, threshold=None)).recipe(plan.recipe)
    data, began = result.data, time.process_time()
    with fit_inputs(recipe, data) as inputs:
        model = learn(inputs, Monitor()).model
    seconds, task, preprocessor = time.process_time() - began, task_of(model), model.preprocessor
    scores = model.score(preprocessor.transform(columns_of(test, preprocessor.inputs)), data.engine.width)
    return Outcome(task.metrics(task.summarise(data.target, scores, data.target.truth(test)[0]))[metric], seconds)
