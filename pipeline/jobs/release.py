"""The end of the training job: prove the logged model, register it, and decide whether it goes into service."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import DamagedModelError, JobError
from pipeline.evaluate.drift import warn_of
from pipeline.jobs import finished
from pipeline.jobs.assessing import Assessed
from pipeline.jobs.gate import Champion, Verdict, challenge
from pipeline.jobs.models import read_model
from pipeline.jobs.preflight import Setup
from pipeline.jobs.readiness import Ready
from pipeline.prepare.encoders import columns_of
from pipeline.prepare.examples import Prepared
from pipeline.track.registry import CHAMPION, Registry, downloaded, load_pyfunc, log_model
from pipeline.track.run import Run
from svm_core.stored.class_model import ClassModel
from svm_core.stored.model import Model

VERIFIED_ROWS = 200
log = logging.getLogger(__name__)


def release(
    run: Run, setup: Setup, ready: Ready, assessed: Assessed, failed: str, description: str, fields: dict[str, Any]
) -> dict[str, Any]:
    """The job's result, with these `fields`. `failed` says which of the user's conditions the model does not meet.

    The decision is saved with the run before an alias moves, so that the next run can carry out an interrupted one.
    """
    store, registry = run.store, Registry(run.store, setup.config.mlflow.model_name)
    model_id = log_model(run, assessed.model, partial(_verify, assessed.model, ready.prepared))
    with store.lock(registry.name):
        while True:
            verdict = Verdict(True, "there was no champion", [])
            if (champion := store.patiently(lambda: registry.alias(CHAMPION))) is not None:
                verdict = challenge(setup, ready, assessed, _champion(registry, champion))
            if store.patiently(lambda: registry.alias(CHAMPION)) == champion:  # else another machine moved it meanwhile
                break
        approximation = assessed.model.about.get("approximation")
        tags = {"task": assessed.model.task} | ({"approximation": approximation} if approximation else {})
        version = store.patiently(lambda: registry.register(run.id, model_id, description, tags))
        wins, reason = verdict.promoted and not failed, failed or verdict.reason
        result = {"status": "trained", "run_id": run.id, "model_uri": registry.uri(version), "model_version": version}
        result |= {"promoted": wins, "promotion_reason": reason, "drift": verdict.drift}
        result |= {"approximation": approximation or False} if setup.config.compact.agreement else {}
        result = finished.record(run, result | fields, champion)
        wins, reason = store.patiently(lambda: registry.carry_out(version, wins, reason, champion))
    warn_of(verdict.drift)
    alias = "champion" if wins else "challenger"
    log.info("version %d of %s is the %s: %s", version, registry.name, alias, reason)
    return result | {"promoted": wins, "promotion_reason": reason}


def _champion(registry: Registry, version: int) -> Champion:
    record = registry.store.patiently(lambda: registry.version(version))
    task = (record.tags if record else {}).get("task", ClassModel.task)  # the only one of 0.1.0, which set no tag
    return Champion(version, task, partial(_load, registry, version))


def _load(registry: Registry, version: int) -> Model:
    with downloaded(registry.store, registry.uri(version), patient=True) as folder:
        if not any(folder.iterdir()):
            raise DamagedModelError(f"the files of {registry.uri(version)} are gone")
        return read_model(folder, registry.uri(version))


def _verify(model: Model, prepared: Prepared, folder: Path) -> None:
    """The downloaded model, given a raw frame as a service would, must repeat this process's predictions."""
    examples = prepared.training
    for batch in (batch for chunk in prepared.chunks for batch in examples.batches(chunk)):
        if len(rows := examples.choose(batch)[0]):
            break
    table = batch.table.select([spec.name for spec in model.preprocessor.inputs]).take(
        rows[:: -(-len(rows) // VERIFIED_ROWS)]
    )
    expected = model.outputs(model.score(model.preprocessor.transform(columns_of(table, model.preprocessor.inputs))))
    served = load_pyfunc(folder).predict(table.to_pandas(ignore_metadata=True))
    for name, values in expected.items():
        exact, noise = values.dtype != np.float64, 1e-9 * max(1, np.abs(values).max()) if values.dtype == float else 0
        if not (list(served[name]) == list(values) if exact else np.allclose(served[name], values, 1e-7, noise)):
            raise JobError(f"the logged model does not repeat the trained one's {name}, so it was not registered")
