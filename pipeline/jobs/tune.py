"""`tune`: the search that comes before the ordinary fit, inside the same run."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.schema import Config
from pipeline.jobs.preflight import Setup
from pipeline.prepare.examples import Prepared
from pipeline.track.run import Run
from pipeline.train.supervisor import Supervisor
from pipeline.tune.grid import candidates, with_params
from pipeline.tune.heat_map import plot_search
from pipeline.tune.sample import draw_sample
from pipeline.tune.search import Trial, search
from svm_core.partitions.interface import InMemory
from svm_core.training import resolve_gamma

# A task holds the sample, its fold, and that fold encoded, scaled and prepared.
SAMPLE_SHARE, MOST_SAMPLE_BYTES = 0.04, 256 << 20
log = logging.getLogger(__name__)


def choose_settings(
    run: Run, setup: Setup, prepared: Prepared, supervisor: Supervisor, folder: Path
) -> tuple[Config, dict[str, Any]]:
    """The config with the best setting in it, and what the command's result says of the search."""
    config = setup.config
    if saved := supervisor.saved("tune"):
        found = json.loads(saved["json"].item())
    else:
        found = _search(run, setup, prepared, supervisor, folder)
        supervisor.offer("tune", lambda: {"json": np.array(json.dumps(found))})
        supervisor.checkpoints.flush()
    run.log_metrics({f"cv_{config.tune.metric}": found["best_score"]})
    log.info(
        "the best setting is %s, with a cross-validated %s of %.4f",
        found["best_params"],
        config.tune.metric,
        found["best_score"],
    )
    return config.model_copy(update={"model": with_params(config.model, found["best_params"])}), found


def _search(run: Run, setup: Setup, prepared: Prepared, supervisor: Supervisor, folder: Path) -> dict[str, Any]:
    config, engine, metric = setup.config, setup.engine, setup.config.tune.metric
    room = min(MOST_SAMPLE_BYTES, SAMPLE_SHARE * engine.memory / engine.width)
    sample = draw_sample(
        engine, prepared, min(config.tune.max_rows, max(1000, int(room / prepared.row_bytes))), config.seed
    )
    first = sample.head(2000)
    rows = InMemory.of(prepared.training.preprocessor.transform(first.columns), first.codes, None, 1)
    trials = [Trial(params) for params in candidates(config, resolve_gamma(rows, "scale", None))]
    log.info("searching %d candidate(s) on up to %s rows", len(trials), f"{len(sample):,}")
    try:
        best = search(engine, config, sample, trials, supervisor.report)
    finally:
        for trial in (trial for trial in trials if trial.results):
            names = (f"cv_{metric}", f"cv_{metric}_std", "cv_fit_seconds", "cv_rows")
            steps = [
                (name, float(value), rung)
                for rung, each in enumerate(trial.results)
                for name, value in zip(names, (each.mean, each.spread, each.seconds, each.rows), strict=True)
            ]
            run.log_child(
                trial.name, {f"model.{key}": value for key, value in trial.params.items()}, steps, trial.problem
            )
    plot_search(trials, best, metric, folder / "plots" / "tuning_heat_map.png")
    params = {key: "inf" if value == np.inf else value for key, value in best.params.items()}
    return {
        "best_params": params,
        "best_score": float(best.results[-1].mean),
        "failed_candidates": sum(bool(trial.problem) for trial in trials),
    }
