"""The main job: check, claim, prepare, fit, evaluate, register."""

import json
import logging
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.schema import Config
from pipeline.data.storage import ANSWER_SECONDS, within
from pipeline.errors import FloorError
from pipeline.jobs.identity import job_id
from pipeline.jobs.preflight import Setup, preflight
from pipeline.jsonable import finite
from pipeline.train.checkpoints import Checkpoints
from pipeline.train.supervisor import Listener

if TYPE_CHECKING:
    from pipeline.track.run import Run

log = logging.getLogger(__name__)


def train(config: Config, progress: Listener, tuned: bool = False) -> dict[str, Any]:
    with preflight(config) as setup:
        from pipeline.track.claims import local_claim, settle_runs
        from pipeline.track.run import open_run

        store, experiment_id, fingerprints = setup.store, setup.experiment.experiment_id, setup.fingerprints()
        job = job_id(config, setup.datasets["train"], fingerprints, tuned)
        with local_claim(job):
            store.once(lambda: settle_runs(store, experiment_id, job))
            if not config.force and (earlier := store.once(lambda: _finished(setup, job))):
                log.info("nothing has changed since the run %s; force=true trains again", earlier["run_id"])
                return earlier
            checkpoints = Checkpoints(setup.checkpoints, job)
            with open_run(store, experiment_id, job, f"{config.model.type}-{job[:8]}") as run:
                _introduce(run, setup, job, fingerprints)
                result = _train(run, setup, checkpoints, progress, tuned)
            checkpoints.remove()
    if failed := result.pop("failed_floors"):
        raise FloorError(f"{result['model_uri']} is registered but not promoted: {failed}", result)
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


def _train(run: "Run", setup: Setup, checkpoints: Checkpoints, progress: Listener, tuned: bool) -> dict[str, Any]:
    from pipeline.jobs.fitting import fit
    from pipeline.jobs.release import release

    if checkpoints.resumed:
        log.info("resuming from %s", checkpoints.place)
    try:
        fitted = fit(run, setup, checkpoints, progress, tuned)
    finally:
        checkpoints.flush()
    for dataset in setup.datasets.values():
        dataset.require_unchanged()
    result = {"status": "trained", "run_id": run.id, **release(run, setup, fitted)}
    result |= {"converged": True, "resumed": checkpoints.resumed} | fitted.extras
    run.store.patiently(run.flush)
    run.set_tags(
        converged="true", result=json.dumps(finite({key: result[key] for key in result if key != "failed_floors"}))
    )
    return result | {"metrics": fitted.metrics}


def _finished(setup: Setup, job: str) -> dict[str, Any] | None:
    """The result of this job's last complete run, if its model is still registered."""
    from pipeline.track.claims import PREFIX
    from pipeline.track.registry import CHAMPION, Registry

    registry, query = (
        Registry(setup.store, setup.config.mlflow.model_name),
        f"tags.`{PREFIX}job` = '{job}' and tags.`{PREFIX}result` != ''",
    )
    for run in setup.store.client.search_runs([setup.experiment.experiment_id], query, max_results=1):
        result = json.loads(run.data.tags[PREFIX + "result"])
        version = registry.version(result["model_version"])
        if version is not None and version.run_id == run.info.run_id:
            steps = ("level_", "round_", "epoch_", "newton_", "rung_", "pair")
            metrics = {
                key: int(value) if value.is_integer() and _is_count(key) else value
                for key, value in run.data.metrics.items()
                if not key.startswith(steps)
            }
            promoted = registry.alias(CHAMPION) == result["model_version"]
            return dict(result, status="skipped", resumed=False, promoted=promoted, metrics=metrics)
    return None


def _is_count(key: str) -> bool:
    return key.startswith("n_") or key.endswith(("rows", "rounds", "epochs", "mistakes"))
