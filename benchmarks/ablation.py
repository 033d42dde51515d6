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
import pyarrow.parquet as pq

from benchmarks.measuring import header, row
from benchmarks.quality import chosen_tables, metric_of, read_parts
from pipeline.cluster.engine import Threads
from pipeline.columns.kinds import columns_of
from pipeline.config.loading import load_config
from pipeline.config.schema import Preprocess
from pipeline.learners.learning import fit_inputs, learn
from pipeline.search.cross_validation import FoldData
from pipeline.search.plan import SearchPlan, Step
from pipeline.search.result import SearchResult
from pipeline.search.running import run_search
from pipeline.search.trials import TrialLog
from pipeline.tasks import task_of
from pipeline.training.preparing import prepare
from pipeline.training.spec import job_spec
from svm_core.monitor import Monitor

LEAST_MEAN_GAIN, LEAST_BEST_GAIN = 0.0005, 0.005  # a step must reach one of these


class Outcome(NamedTuple):
    score: float
    fit_seconds: float
    bias: float  # of a regression: the predictions' total over the truth's, less one


class _Remembering(Threads):
    """Fits a recipe once on the same fold with the same features, however many searches ask for it."""

    def __init__(self) -> None:
        super().__init__()
        self._scores: dict[str, Any] = {}

    def stream(self, function: Callable[..., Any], items: Sequence[Any], *shared: Any) -> Iterator[Any]:
        if not isinstance(data := shared[0], FoldData):
            return super().stream(function, items, *shared)
        rows = joblib.hash((data.sample.groups, data.folds, data.with_sensitivities))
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
    outcomes: dict[str, tuple[Outcome, dict[Step, Outcome]]] = {}
    for name in chosen_tables(options):
        whole, without = outcomes[name] = _ablate(options.data / name, options.rows)
        gains = {step.name.lower(): whole.score - each.score for step, each in without.items()}
        row(name, f"{whole.score:.4f}", ", ".join(f"{key} {at:+.4f}" for key, at in gains.items() if abs(at) > 5e-5))
    print()
    header("step", "mean gain", "most", "on", "least", "last fit's time without it", "earns its place")
    for step in Step:
        gains = {name: whole.score - without[step].score for name, (whole, without) in outcomes.items()}
        average, best = mean(gains.values()), max(gains, key=gains.__getitem__)
        slower = math.exp(mean(math.log(rest[step].fit_seconds / own.fit_seconds) for own, rest in outcomes.values()))
        earns = "yes" if average >= LEAST_MEAN_GAIN or gains[best] >= LEAST_BEST_GAIN else "no"
        figures = (f"{average:+.4f}", f"{gains[best]:+.4f}", best, f"{min(gains.values()):+.4f}", f"{slower:.2f}")
        row(step.name.lower(), *figures, earns)


def _ablate(folder: Path, most_rows: int) -> tuple[Outcome, dict[Step, Outcome]]:
    """Runs the whole search, then once without each step. What two of them share is fitted only once."""
    train, test = read_parts(folder, most_rows)
    metric, fitted = metric_of(folder.name, train), dict[str, Outcome]()
    with tempfile.TemporaryDirectory() as temporary, closing(_Remembering()) as engine:
        pq.write_table(train, path := Path(temporary) / "train.parquet")
        settings = [f"data.train={path}", "data.holdout=0", f"model.type={'svr' if metric == 'r2' else 'svm'}"]
        spec = job_spec(load_config(settings), tune=False)
        data = prepare(spec, engine, lambda: None).data

        def outcome(plan: SearchPlan) -> Outcome:
            result = run_search(data, plan, TrialLog(Monitor()))
            features = result.data.features if result.chosen.scale == "learned" else None
            key = f"{result.chosen.name} {features and joblib.hash(features.preprocessor(Preprocess()).transforms)}"
            if key not in fitted:
                fitted[key] = _tested(result, plan, test, metric)
            return fitted[key]

        whole = outcome(spec.plan)
        return whole, {step: outcome(replace(spec.plan, steps=spec.plan.steps - {step})) for step in Step}


def _tested(result: SearchResult, plan: SearchPlan, test: Any, metric: str) -> Outcome:
    """No threshold is fitted, since it changes none of the suite's metrics."""
    recipe = replace(result, chosen=replace(result.chosen, threshold=None)).recipe(plan.recipe)
    data, began = result.data, time.process_time()
    with fit_inputs(recipe, data) as inputs:
        model = learn(inputs, Monitor()).model
    seconds, task, preprocessor = time.process_time() - began, task_of(model), model.preprocessor
    scores = model.score(preprocessor.transform(columns_of(test, preprocessor.inputs)), data.engine.width)
    truth = data.target.truth(test)[0]
    metrics = task.metrics(task.summarise(data.target, scores, truth))
    return Outcome(metrics[metric], seconds, round(metrics.get("bias", 0) / truth.mean(), 3))
