"""The end of the training job: prove the logged model, register it, and decide whether it goes into service."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import JobError
from pipeline.evaluate.drift import warn_of
from pipeline.prepare.encoders import columns_of
from pipeline.prepare.examples import Prepared
from pipeline.release import decision as finished
from pipeline.release.champion import find_champion
from pipeline.release.comparing import Comparison, criteria_of, meet
from pipeline.release.drift import drift_since
from pipeline.release.evidence import Evidence
from pipeline.release.gate import fails_the_job, judge
from pipeline.report.verdicts import reason_for
from pipeline.track.registry import CHAMPION, Registry, load_pyfunc, log_model
from pipeline.track.run import Run
from pipeline.training.assessing import Assessed
from pipeline.training.preparing import Ready
from pipeline.training.setup import Setup
from svm_core.stored.model import Model

VERIFIED_ROWS = 200
log = logging.getLogger(__name__)


def release(
    run: Run, setup: Setup, ready: Ready, assessed: Assessed, description: str, fields: dict[str, Any]
) -> tuple[dict[str, Any], bool]:
    """The job's result, with these `fields`, and whether the job fails.

    The decision is saved with the run before the registry changes, so that the next run can carry out an interrupted
    one.
    """
    store, registry, task = run.store, Registry(run.store, setup.config.mlflow.model_name), setup.task
    model_id = log_model(run, assessed.model, partial(_verify, assessed.model, ready.prepared))
    with store.lock(registry.name):
        while True:
            champion = find_champion(registry)
            criteria = criteria_of(task, ready.target, setup.config.promotion, champion)
            met = meet(champion, assessed.tested, criteria.metric) if champion else None
            holder = champion.version if champion else None
            if store.patiently(lambda: registry.alias(CHAMPION)) == holder:  # else another machine moved it meanwhile
                break
        if champion and champion.fault:
            log.warning("the champion cannot be loaded: %s", champion.fault)
        evidence = Evidence(criteria, assessed.challenger, met.champion if met else None)
        verdict = judge(evidence)
        drift = drift_since(champion, setup, ready, assessed.training, met.drift if met else [])
        approximation = assessed.model.about.get("approximation")
        result: dict[str, Any] = {
            "drift": drift,
            "comparison": _plain(met.comparison) if met and met.comparison else None,
        }
        result |= {"approximation": approximation or False} if setup.config.compact.agreement else {}
        decision = finished.Decision(
            model_id=model_id,
            description=description,
            tags={"task": assessed.model.task} | ({"approximation": approximation} if approximation else {}),
            promotes=verdict.promotes,
            reason=reason_for(verdict, evidence, task.skill_words),
            fails_the_job=fails_the_job(evidence, verdict),
            champion=holder,
            result=result | fields,
        )
        finished.record(run, decision)
        result = store.patiently(lambda: finished.carry_out(registry, run.id, run.artifact_uri, decision))
    warn_of(drift)
    alias = "champion" if result["promoted"] else "challenger"
    log.info(
        "version %d of %s is the %s: %s", result["model_version"], registry.name, alias, result["promotion_reason"]
    )
    return result, decision.fails_the_job


def _plain(comparison: Comparison) -> dict[str, Any]:
    return {"rows": comparison.rows, "metrics": {name: each._asdict() for name, each in comparison.metrics.items()}}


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
