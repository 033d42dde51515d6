"""`check`: a training job as far as its fit, without a run."""

import logging
import tempfile
import uuid
from pathlib import Path
from typing import Any

import pipeline
from pipeline.config.schema import Config
from pipeline.data.storage import ANSWER_SECONDS, within
from pipeline.errors import brief
from pipeline.training.preparing import get_ready
from pipeline.training.setup import Setup, preflight

log = logging.getLogger(__name__)


def check(config: Config, client: Any = None) -> dict[str, Any]:
    with preflight(config, client) as setup:
        setup.store.once(lambda: _try_logging(setup))
        prepared = get_ready(setup, tuned := bool(config.tune.model_fields_set)).prepared
        if tuned:
            from pipeline.training.searching import check_search

            check_search(setup, prepared)
        window = prepared.training.split.window
        return {
            "status": "ok",
            "data": {role: {"files": len(each.files), "rows": each.rows} for role, each in setup.datasets.items()},
            "train_rows": prepared.statistics.rows,
            **({"window": window.training_text} if window else {}),
            "columns": len(setup.roles.inputs),
            "cluster": setup.engine.description,
            "tracking_uri": setup.store.uri,
        }


def _try_logging(setup: Setup) -> None:
    """Write to the store and to its artifacts, without leaving a run. A training job's own run does both at once."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    setup.store.client.set_experiment_tag(
        setup.experiment.experiment_id, "svm_pipeline.checked_with", pipeline.__version__
    )
    artifacts = get_artifact_repository(setup.experiment.artifact_location, setup.store.uri)
    name = f"probe-{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text("")
        within(ANSWER_SECONDS, lambda: artifacts.log_artifact(str(Path(folder, name))), "MLflow's artifact store")
    try:
        within(ANSWER_SECONDS, lambda: artifacts.delete_artifacts(name), "MLflow's artifact store")
    except Exception as error:  # training never deletes an artifact, and each kind of store has errors of its own
        log.warning(
            "the empty file %s stays in %s, since it cannot be deleted: %s",
            name,
            setup.experiment.artifact_location,
            brief(error),
        )
