"""`check`: a training job as far as its fit, without a run."""

from functools import partial
from typing import Any

from pipeline.config.schema import Config
from pipeline.report.activity import begin_step
from pipeline.results import CheckResult
from pipeline.splitting.sources import Frames
from pipeline.training.services import open_services
from pipeline.training.spec import job_spec


def check(config: Config, client: Any = None, frames: Frames | None = None) -> CheckResult:
    begin_step("starting")
    spec = job_spec(config, tune=bool(config.tune.model_fields_set), frames=frames)
    from pipeline.release.champion import tested_champion  # as in `train`
    from pipeline.search.running import check_search
    from pipeline.training.estimating import estimate_from_a_sample
    from pipeline.training.preparing import prepare

    with open_services(spec, client) as services:
        services.experiment.try_writing()
        begin_step("reading the rows")
        prepared = prepare(spec, services.engine, partial(tested_champion, services.registry))
        spec = prepared.spec
        check_search(prepared.data, spec.plan)
        estimate = estimate_from_a_sample(prepared)
    window = prepared.rows.examples.split.window
    return CheckResult(
        data={role: {"files": len(each.files), "rows": each.rows} for role, each in spec.datasets.items()},
        train_rows=prepared.rows.statistics.rows,
        window=window.training_text if window else None,
        columns=len(spec.roles.inputs),
        cluster=services.engine.description,
        tracking_uri=services.experiment.store.uri,
        estimate=estimate,
    )
