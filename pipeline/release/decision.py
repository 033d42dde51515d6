"""A job's decision, kept with its run so that the next run can carry it out, or skip the job and give its result."""

import json
import logging
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pipeline import secrets
from pipeline.report.files import write_json
from pipeline.track.claims import PREFIX
from pipeline.track.registry import CHAMPION, Registry
from pipeline.track.run import Run
from pipeline.training.setup import Setup

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    model_id: str  # of the logged model
    description: str
    tags: dict[str, str]
    promotes: bool
    reason: str
    fails_the_job: bool
    champion: int | None  # against which it was made
    result: dict[str, Any]  # all but what the registry adds


def record(run: Run, decision: Decision) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_json(Path(folder, "decision.json"), secrets.redacted(asdict(decision)))
        for key in ("drift", "slices"):
            if decision.result.get(key):
                write_json(Path(folder, f"{key}.json"), decision.result[key])
        run.log_folder(Path(folder))
    run.store.patiently(run.flush)
    run.set_tags(converged=str(decision.result["converged"]).lower(), decided="true")


def carry_out(registry: Registry, run_id: str, artifact_uri: str, decision: Decision) -> dict[str, Any]:
    """Register the model and move the aliases, as far as that is not done yet. Returns the job's result."""
    version = registry.register(run_id, decision.model_id, decision.description, decision.tags)
    promoted, reason = registry.carry_out(version, decision.promotes, decision.reason, decision.champion)
    return _result(registry, run_id, artifact_uri, version, promoted, reason) | decision.result


def earlier_result(setup: Setup, job: str) -> tuple[dict[str, Any], bool] | None:
    """The result of this job's last run that came to a decision, unless its model was deleted; and whether it fails.

    A failure is reported once: by that run, or here if that run was interrupted.
    """
    client, registry = setup.store.client, Registry(setup.store, setup.config.mlflow.model_name)
    query = f"tags.`{PREFIX}job` = '{job}' and tags.`{PREFIX}decided` = 'true'"
    for run in client.search_runs([setup.experiment.experiment_id], query, max_results=1):
        run_id, artifact_uri = run.info.run_id, run.info.artifact_uri
        with tempfile.TemporaryDirectory() as folder:
            decision = Decision(
                **json.loads(Path(client.download_artifacts(run_id, "decision.json", folder)).read_bytes())
            )
        skipped = {"status": "skipped", "resumed": False}
        if run.info.status != "FINISHED":
            log.warning("finishing the run %s, which was interrupted as it ended", run_id)
            with setup.store.lock(registry.name):
                result = carry_out(registry, run_id, artifact_uri, decision)
            client.set_terminated(run_id, "FINISHED")
            return result | skipped, decision.fails_the_job
        if (version := registry.version_of_run(run_id)) is None:
            return None
        current, reason = registry.alias(CHAMPION), decision.reason
        if (current == version) != decision.promotes:
            since = "it was promoted since" if current == version else f"version {current} has replaced it since"
            reason += f"; {since if current else 'there is no champion now'}"
        result = _result(registry, run_id, artifact_uri, version, current == version, reason)
        return result | decision.result | skipped, False
    return None


def _result(
    registry: Registry, run_id: str, artifact_uri: str, version: int, promoted: bool, reason: str
) -> dict[str, Any]:
    parts = urlsplit(artifact_uri)
    return {
        "status": "trained",
        "run_id": run_id,
        "model_uri": registry.uri(version),
        "model_version": version,
        "promoted": promoted,
        "promotion_reason": reason,
        "plots": f"{url2pathname(parts.path) if parts.scheme == 'file' else artifact_uri}/plots",
    }
