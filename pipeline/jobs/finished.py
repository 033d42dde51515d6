"""A finished job's result, kept with its run so that the same job can be skipped and still give it."""

import json
import logging
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pipeline.evaluate.report import write_json
from pipeline.jobs.preflight import Setup
from pipeline.jsonable import finite
from pipeline.track.claims import PREFIX
from pipeline.track.registry import CHAMPION, Registry
from pipeline.track.run import Run

LONG_FIELDS = ("drift", "slices")  # a tag holds only 5,000 letters, so these are files of the run
_STEPS = ("level_", "round_", "epoch_", "newton_", "rung_", "pair")
log = logging.getLogger(__name__)


def record(run: Run, result: dict[str, Any], champion: int | None) -> dict[str, Any]:
    """Save the result, which was decided against this `champion`. Returns it with the place of its plots."""
    if files := [key for key in LONG_FIELDS if result.get(key)]:
        with tempfile.TemporaryDirectory() as folder:
            for key in files:
                write_json(Path(folder, f"{key}.json"), result[key])
            run.log_folder(Path(folder))
    run.store.patiently(run.flush)
    short = {key: value for key, value in result.items() if key not in files} | ({"files": files} if files else {})
    run.set_tags(converged="true", result=json.dumps(finite(short | {"champion": champion})))
    return result | {"plots": _plots(run.artifact_uri)}


def earlier_result(setup: Setup, job: str) -> dict[str, Any] | None:
    """The result of this job's last complete run, if its model is still registered."""
    client, registry = setup.store.client, Registry(setup.store, setup.config.mlflow.model_name)
    query = f"tags.`{PREFIX}job` = '{job}' and tags.`{PREFIX}result` != ''"
    for run in client.search_runs([setup.experiment.experiment_id], query, max_results=1):
        result = {"drift": []} | json.loads(run.data.tags[PREFIX + "result"])
        version = registry.version(result["model_version"])
        if version is None or version.run_id != run.info.run_id:
            continue
        champion = result.pop("champion", result["model_version"])
        if run.info.status != "FINISHED":
            log.warning("finishing the run %s, which was interrupted as it ended", run.info.run_id)
            with setup.store.lock(registry.name):
                decision = result["model_version"], result["promoted"], result["promotion_reason"], champion
                result["promoted"], result["promotion_reason"] = registry.carry_out(*decision)
            client.set_terminated(run.info.run_id, "FINISHED")
        with tempfile.TemporaryDirectory() as folder:
            for key in result.pop("files", ()):
                result[key] = json.loads(
                    Path(client.download_artifacts(run.info.run_id, f"{key}.json", folder)).read_bytes()
                )
        metrics = {
            key: int(value) if value.is_integer() and _is_count(key) else value
            for key, value in run.data.metrics.items()
            if not key.startswith(_STEPS)
        }
        promoted = (current := registry.alias(CHAMPION)) == result["model_version"]
        if promoted != result["promoted"]:
            since = "it was promoted since" if promoted else f"version {current} has replaced it since"
            result["promotion_reason"] += f"; {since if current else 'there is no champion now'}"
        result |= {"promoted": promoted, "plots": _plots(run.info.artifact_uri)}
        return dict(result, status="skipped", resumed=False, metrics=metrics)
    return None


def _plots(artifact_uri: str) -> str:
    parts = urlsplit(artifact_uri)
    return f"{url2pathname(parts.path) if parts.scheme == 'file' else artifact_uri}/plots"


def _is_count(key: str) -> bool:
    return key.startswith("n_") or key.endswith(("rows", "rounds", "epochs", "mistakes"))
