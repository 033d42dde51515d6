"""The end of the training job: prove the logged model, register it, and decide whether it goes into service."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.schema import Promotion
from pipeline.errors import ConfigError, DataError, JobError
from pipeline.evaluate.metrics import metrics_of
from pipeline.jobs.fitting import Fitted
from pipeline.jobs.models import read_model
from pipeline.jobs.preflight import Setup
from pipeline.prepare.encoders import columns_of
from pipeline.track.registry import CHAMPION, Registry, downloaded, load_pyfunc, log_model
from pipeline.track.run import Run

VERIFIED_ROWS = 200
log = logging.getLogger(__name__)


def release(run: Run, setup: Setup, fitted: Fitted) -> dict[str, Any]:
    store, rules = run.store, setup.config.promotion
    registry, failed = Registry(store, setup.config.mlflow.model_name), _failed_floors(rules, fitted.metrics)
    model_id = log_model(run, fitted.model, partial(_verify, fitted))
    with store.lock(registry.name):
        version = store.patiently(lambda: registry.register(run.id, model_id))
        while True:
            champion = store.patiently(lambda: registry.alias(CHAMPION))
            promoted, reason = (False, failed) if failed else _compare(registry, champion, fitted, rules.metric)
            if store.patiently(lambda: registry.alias(CHAMPION)) == champion:  # else another machine moved it meanwhile
                break
        store.patiently(lambda: (registry.promote if promoted else registry.challenge)(version, reason))
    log.info("version %d of %s is the %s: %s", version, registry.name, "champion" if promoted else "challenger", reason)
    return {
        "model_uri": registry.uri(version),
        "model_version": version,
        "promoted": promoted,
        "promotion_reason": reason,
        "failed_floors": failed,
    }


def _verify(fitted: Fitted, folder: Path) -> None:
    """The downloaded model, given a raw frame as a service would, must repeat this process's predictions."""
    model, examples = fitted.model, fitted.prepared.training
    for batch in (batch for chunk in fitted.prepared.chunks for batch in examples.batches(chunk)):
        if len(rows := examples.choose(batch)[0]):
            break
    table = batch.table.select([spec.name for spec in model.preprocessor.inputs]).take(
        rows[:: -(-len(rows) // VERIFIED_ROWS)]
    )
    expected = model.outputs(
        model.classifier.score(model.preprocessor.transform(columns_of(table, model.preprocessor.inputs)))
    )
    served = load_pyfunc(folder).predict(table.to_pandas(ignore_metadata=True))
    for name, values in expected.items():
        same = (
            list(served[name]) == list(values)
            if name == "prediction"
            else np.allclose(served[name], values, 1e-7, 1e-9)
        )
        if not same:
            raise JobError(f"the logged model does not repeat the trained one's {name}, so it was not registered")


def _failed_floors(rules: Promotion, metrics: dict[str, float]) -> str:
    values = {name: metrics.get(f"test_{name}", np.nan) for name in rules.floors}
    return "; ".join(
        f"test_{name} is {values[name]:.6g}, under promotion.min_{name}={floor:g}"
        for name, floor in rules.floors.items()
        if not values[name] >= floor
    )


def _compare(registry: Registry, champion: int | None, fitted: Fitted, metric: str) -> tuple[bool, str]:
    if champion is None:
        return True, "there was no champion"
    ours = fitted.metrics.get(f"test_{metric}")
    if fitted.test is None or ours is None:
        return False, f"there are no test rows on which to compare its {metric} with that of version {champion}"
    try:
        with downloaded(registry.store, registry.uri(champion), patient=True) as folder:
            rival = read_model(folder, registry.uri(champion))
        theirs = metrics_of(fitted.test.score(rival), False).get(metric, np.nan)
    except (DataError, ConfigError) as error:
        return False, f"version {champion} cannot be scored on the current test rows ({error}); `promote` overrides"
    verdict = "no worse than" if ours >= theirs else "worse than"
    return (
        ours >= theirs,
        f"its {metric} of {ours:.6g} is {verdict} version {champion}'s {theirs:.6g} on the same test rows",
    )
