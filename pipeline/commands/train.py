"""`train` and `tune`: the main job."""

from functools import partial
from typing import TYPE_CHECKING, Any

from pipeline.config.schema import Config
from pipeline.report.activity import begin_step
from pipeline.results import TrainResult
from pipeline.splitting.sources import Frames
from pipeline.training.journal import Listener
from pipeline.training.reporting import failures_noted
from pipeline.training.services import Services, open_services
from pipeline.training.spec import JobSpec, job_spec

if TYPE_CHECKING:
    from pipeline.training.registering import Decision


def train(
    config: Config, progress: Listener, client: Any = None, tune: bool = False, frames: Frames | None = None
) -> TrainResult:
    begin_step("starting")
    with failures_noted(config):
        spec = job_spec(config, tune, frames)
        from pipeline.training.renewing import renewed  # as in `_run`

        with open_services(spec, client) as services:
            decision = _run(spec, services, progress)
            decision = renewed(
                decision, config, services, lambda own: _run(job_spec(own, False, frames), services, progress)
            )
        return decision.outcome()


def _run(spec: JobSpec, services: Services, progress: Listener) -> "Decision":
    # These bring in MLflow and Matplotlib, which a typo in the config should not wait for.
    from pipeline.release.champion import tested_champion
    from pipeline.training.assessing import assess
    from pipeline.training.claiming import claim
    from pipeline.training.fitting import fit, record_config
    from pipeline.training.preparing import prepare
    from pipeline.training.refitting import refit
    from pipeline.training.releasing import release
    from pipeline.training.searching import search

    with claim(spec, services) as job:
        if decision := job.earlier_decision():
            return decision
        with job.open_run(progress) as journal:
            begin_step("reading the rows")
            prepared = prepare(spec, services.engine, partial(tested_champion, services.registry))
            journal.checkpoints.rest_on("rows", prepared.spec.config.data.model_dump(exclude={"train", "test"}))
            begin_step("searching")
            chosen = search(prepared, journal)
            record_config(chosen, journal)
            assessed = assess(fit(chosen, journal), journal)
            refitted = refit(assessed, journal)
            begin_step("comparing and registering the model")
            return release(refitted, journal, services.registry)
