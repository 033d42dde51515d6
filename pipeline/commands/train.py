"""The main job: check, claim, prepare, fit, evaluate, register."""

import json
import logging
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.schema import Config
from pipeline.data.storage import ANSWER_SECONDS, within
from pipeline.errors import FloorError
from pipeline.training.checkpoints import Checkpoints
from pipeline.training.identity import job_id
from pipeline.training.preparing import get_ready
from pipeline.training.setup import Setup, preflight
from pipeline.training.supervisor import Listener, Supervisor

if TYPE_CHECKING:
    from pipeline.track.run import Run

log = logging.getLogger(__name__)


def train(config: Config, progress: Listener, tuned: bool = False, client: Any = None) -> dict[str, Any]:
    with preflight(config, client) as setup:
        from pipeline.release import decision as finished
        from pipeline.report import description as describing
        from pipeline.track.claims import local_claim, settle_runs
        from pipeline.track.run import open_run

        store, experiment_id, fingerprints = setup.store, setup.experiment.experiment_id, setup.fingerprints()
        job = job_id(setup.config, fingerprints, tuned)
        with local_claim(job):
            checkpoints = Checkpoints(setup.checkpoints, job)
            store.once(lambda: settle_runs(store, experiment_id, job))
            earlier = None if config.force else store.once(lambda: finished.earlier_result(setup, job))
            if earlier:
                result, failed = earlier
                log.info("nothing has changed since the run %s; force=true trains again", result["run_id"])
            else:
                with open_run(store, experiment_id, job, describing.run_name(config)) as run:
                    _introduce(run, setup, job, fingerprints)
                    result, failed = _train(run, setup, checkpoints, progress, tuned)
            checkpoints.remove()
    if failed:
        raise FloorError(f"{result['model_uri']} is registered but not promoted: {result['promotion_reason']}", result)
    return result


def _introduce(run: "Run", setup: Setup, job: str, fingerprints: dict[str, str]) -> None:
    from pipeline.track.claims import settle_runs

    store = setup.store
    own = (store.once(lambda: store.client.get_run(run.id)).info.start_time, run.id)
    store.once(lambda: settle_runs(store, run.experiment_id, job, own))
    with tempfile.TemporaryDirectory() as folder:  # also proves, before the fit, that artifacts can be written
        data = {
            role: {"fingerprint": fingerprints[role], "files": len(each.files), "rows": each.rows}
            for role, each in setup.datasets.items()
        }
        Path(folder, "data.json").write_text(json.dumps(data, indent=1))
        store.once(
            lambda: within(
                ANSWER_SECONDS, lambda: store.client.log_artifacts(run.id, folder), "MLflow's artifact store"
            )
        )
    for role, dataset in setup.datasets.items():
        run.log_dataset(role, dataset.location, fingerprints[role], dataset.rows)
    run.log_params({f"data.{role}_fingerprint": digest for role, digest in fingerprints.items()})
    log.info("run %s in %s, on %s", run.id, store.uri, setup.engine.description)


def _train(
    run: "Run", setup: Setup, checkpoints: Checkpoints, progress: Listener, tuned: bool
) -> tuple[dict[str, Any], bool]:
    """The result, and whether the job fails."""
    from pipeline.report import description as describing
    from pipeline.training import assessing, fitting
    from pipeline.training import releasing as release

    if checkpoints.resumed:
        log.info("resuming from %s", checkpoints.place)
    ready = get_ready(setup, tuned)
    with tempfile.TemporaryDirectory() as temporary:
        supervisor = Supervisor(checkpoints, [run.log_event, progress], setup.config.max_seconds)
        try:
            fitted = fitting.fit(run, setup, ready, supervisor, Path(temporary), tuned)
        finally:
            checkpoints.flush()
        assessed = assessing.assess(setup.task, ready, fitted, Path(temporary))
        run.log_metrics(assessed.metrics)
        run.log_folder(Path(temporary))
    for dataset in setup.datasets.values():
        dataset.require_unchanged()

    metrics = fitted.metrics | assessed.metrics
    description = describing.description(setup, fitted.config, ready, assessed, metrics)
    run.describe(describing.run_name(fitted.config, ready), description)
    fields = {"converged": fitted.converged, "resumed": checkpoints.resumed, "metrics": metrics} | fitted.extras
    fields |= setup.task.result(assessed.model, ready.target)
    fields |= {"slices": assessed.slices} if setup.config.evaluate.by else {}
    return release.release(run, setup, ready, assessed, description, fields)
