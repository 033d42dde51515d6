"""A job's search and fit alone: on threads, with no test rows, run, registry or file. `AutoSVC` trains this way."""

import sys
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from pipeline.cluster.devices import on_device
from pipeline.cluster.engine import Threads
from pipeline.config.schema import Config
from pipeline.learners.learning import fit_inputs, learn
from pipeline.report.choice import choice_reason
from pipeline.search.out_of_fold import calibrated
from pipeline.search.result import SearchResult
from pipeline.search.running import run_search
from pipeline.search.trials import TrialLog
from pipeline.splitting.sources import Frames
from pipeline.training.preparing import prepare
from pipeline.training.profiling import profile, summarise_training_rows
from pipeline.training.spec import job_spec
from svm_core.fitting import Fit
from svm_core.monitor import Monitor
from svm_core.stored.model import Model


class Trained(NamedTuple):
    model: Model
    fit: Fit
    search: SearchResult
    choice_reason: str
    gpu_obstacle: str | None  # why a GPU cannot fit this model


def train_in_memory(config: Config, frames: Frames, threads: int) -> Trained:
    spec = job_spec(config, tune=False, frames=frames)
    with closing(Threads(threads, memory=sys.maxsize)) as engine, on_device(engine, config.cluster.device):
        prepared = prepare(spec, engine, lambda: None)
        spec = prepared.spec
        result = run_search(prepared.data, spec.plan, TrialLog(Monitor()))
        rows = result.data.rows
        with fit_inputs(result.recipe(spec.plan.recipe), result.data) as inputs:
            model, fit, _ = learn(inputs, Monitor())
            model = calibrated(model, inputs.recipe, result.data)
            training = summarise_training_rows(model, inputs, rows)
    model = replace(model, ids=spec.roles.ids, seen_rows=rows.seen.stored(), profile=profile(model, rows, training))
    obstacle = spec.learner.gpu_obstacle(inputs.recipe.model, inputs.preprocessor.sparse)
    return Trained(model, fit, result, choice_reason(result, spec.plan), obstacle)
