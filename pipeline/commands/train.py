"""`train` and `tune`: the main job."""

from functools import partial
from typing import Any

from pipeline.config.schema import Config
from pipeline.report.activity import begin_step
from pipeline.results import TrainResult
from pipeline.splitting.sources import Frames
from pipeline.training.journal import Listener
from pipeline.training.reporting import failures_noted
from pipeline.training.services import open_services
from pipeline.training.spec import JobSpec, job_spec


def train(
    config: Config, progress: Listener, client: Any = None, tune: bool = False, frames: Frames | None = None
) -> TrainResult:
    begin_step("starting")
    with failures_noted(config):
        return _run(job_spec(config, tune, frames), progress, client)


def _run(spec: JobSpec, progress: Listener, client: Any) -> TrainResult:
    # These bring in MLflow and Matplotlib, which a typo in the config should not wait for.
    from pipeline.release.champion import model_in_service
    from pipeline.training.assessing import assess
    from pipeline.training.claiming import claim
    from pipeline.training.fitting import fit
    from pipeline.training.preparing import prepare
    from pipeline.training.releasing import release
    from pipeline.training.searching import search

    with open_services(spec, client) as services, claim(spec, services) as job:
        decision = job.earlier_decision()
        if decision is None:
            with job.open_run(progress) as journal:
                begin_step("reading the rows")
                prepared = prepare(spec, services.engine, partial(model_in_service, services.registry))
                begin_step("searching")
                chosen = search(prepared, journal)
                fitted = fit(chosen, journal)
                assessed = assess(fitted, journal)
                begin_step("comparing and registering the model")
                decision = release(assessed, journal, services.registry)
    return decision.outcome()
