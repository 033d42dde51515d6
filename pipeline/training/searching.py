"""`tune`: the search that comes before the ordinary fit, inside the same run."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.schema import Config
from pipeline.errors import JobError
from pipeline.prepare.examples import Prepared
from pipeline.report.heat_map import plot_search
from pipeline.track.run import Child, Run
from pipeline.training.search.folds import splitter_for
from pipeline.training.search.grid import candidates, with_params
from pipeline.training.search.halving import TRIALS, rung_sizes, search
from pipeline.training.search.sample import Sample, draw_sample
from pipeline.training.search.trials import Trial, Trials
from pipeline.training.setup import Setup
from pipeline.training.supervisor import Supervisor
from svm_core.partitions.interface import InMemory
from svm_core.training import resolve_gamma

# A task holds the sample, its fold, and that fold encoded, scaled and prepared.
SAMPLE_SHARE, MOST_SAMPLE_BYTES = 0.04, 256 << 20
WINNER = "tune"  # its name in a checkpoint
log = logging.getLogger(__name__)


def choose_settings(
    run: Run, setup: Setup, prepared: Prepared, supervisor: Supervisor, folder: Path
) -> tuple[Config, dict[str, Any]]:
    """The config with the best setting in it, and what the command's result says of the search."""
    config, metric = setup.config, str(setup.config.tune.metric)
    trials = Trials.from_state(state) if (state := supervisor.saved(TRIALS)) else None
    if saved := supervisor.saved(WINNER):  # the rest of the checkpoint is this setting's fit, so it must stand
        found = json.loads(saved["json"].item())
    else:
        trials, found = _search(run, setup, prepared, supervisor, trials)
        supervisor.offer(WINNER, lambda: {"json": np.array(json.dumps(found))})
        supervisor.checkpoints.flush()
    if trials:
        _log_children(run, trials, metric)
        best = next(trial for trial in trials.all if _plain(trial.params) == found["best_params"])
        plot_search(trials.all, best, metric, setup.task.directions[metric], folder / "plots" / "tuning_heat_map.png")
    run.log_metrics({f"cv_{metric}": found["best_score"]})
    log.info(
        "the best setting is %s, with a cross-validated %s of %.4g", found["best_params"], metric, found["best_score"]
    )
    return config.model_copy(update={"model": with_params(config.model, found["best_params"])}), found


def check_search(setup: Setup, prepared: Prepared) -> None:
    """Fail where a search would before its first fit."""
    sample = _sample(setup, prepared)
    splitter_for(sample.head(rung_sizes(len(sample))[0]), setup.config.tune.folds, setup.config.seed)


def _sample(setup: Setup, prepared: Prepared) -> Sample:
    config, engine = setup.config, setup.engine
    room = min(MOST_SAMPLE_BYTES, SAMPLE_SHARE * engine.memory / engine.width)
    rows = min(config.tune.max_rows, max(1000, int(room / prepared.row_bytes)))
    return draw_sample(engine, prepared, rows, config.seed)


def _search(
    run: Run, setup: Setup, prepared: Prepared, supervisor: Supervisor, earlier: Trials | None
) -> tuple[Trials, dict[str, Any]]:
    config, engine, sample = setup.config, setup.engine, _sample(setup, prepared)
    if earlier and earlier.rows == len(sample):
        trials = earlier
    else:
        first = sample.head(2000)
        scaled = InMemory.of(prepared.training.preprocessor.transform(first.columns), first.codes, None, 1)
        settings = candidates(config, resolve_gamma(scaled, "scale", None))
        trials = Trials(len(sample), list(map(Trial, settings)))
    log.info("searching %d candidate(s) on up to %s rows", len(trials.all), f"{len(sample):,}")
    try:
        best = search(engine, config, sample, trials, supervisor)
    except JobError:  # but not a signal, which must not wait for hundreds of child runs
        _log_children(run, trials, str(config.tune.metric))
        raise
    return trials, {
        "best_params": _plain(best.params),
        "best_score": float(best.results[-1].mean),
        "failed_candidates": sum(bool(trial.problem) for trial in trials.all),
    }


def _plain(params: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity."""
    return {key: "inf" if value == np.inf else value for key, value in params.items()}


def _log_children(run: Run, trials: Trials, metric: str) -> None:
    names = (f"cv_{metric}", f"cv_{metric}_std", "cv_fit_seconds", "cv_rows")
    children = []
    for trial in (trial for trial in trials.all if trial.results):
        steps = [
            (name, float(value), rung)
            for rung, each in enumerate(trial.results)
            for name, value in zip(names, (each.mean, each.spread, each.seconds, each.rows), strict=True)
        ]
        params = {f"model.{key}": value for key, value in trial.params.items()}
        children.append(Child(trial.name, params, steps, trial.problem))
    run.log_children(trials.key, children)
