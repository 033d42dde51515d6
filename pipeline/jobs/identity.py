"""A job's identity: what it computes, whichever release computes it.

The identity names the job's checkpoint and finds its finished run, so it must outlast upgrades. docs/format.md has
the rules.
"""

import hashlib
import json
from typing import Any

from pipeline.config.loading import flat
from pipeline.config.schema import Config
from pipeline.data.dataset import Dataset

SCHEME = "0.1.0"  # changing it retrains every job and orphans every checkpoint

# These say where and how long a job runs, not what it computes. The data counts by its fingerprint.
IGNORED_SECTIONS = {"cluster", "checkpoint", "predict"}
IGNORED_KEYS = {"data.train", "data.test", "mlflow.tracking_uri", "mlflow.timeout", "max_seconds", "force"}

# These count even at their defaults. Never add one: any other key counts only where it is not at its default.
ALWAYS_COUNTED = {
    f"{section}.{key}".lstrip(".")
    for section, keys in {
        "": "seed",
        "data": "holdout label features exclude id weight",
        "preprocess": "scale missing max_categories",
        "model": "type kernel C gamma sigma degree coef0 tol max_iter class_weight probability "
        "batch_size learning_rate max_epochs average shuffle start_weights",
        "cascade": "partitions max_rows",
        "mlflow": "experiment model_name artifact_location",
        "promotion": "metric min_accuracy min_balanced_accuracy min_precision min_recall min_f1 min_roc_auc",
        "tune": "grid folds metric max_rows candidate_seconds",
    }.items()
    for key in keys.split()
}


def job_id(config: Config, training: Dataset, fingerprints: dict[str, str], tuned: bool) -> str:
    defaults, ignored = flat(Config()), IGNORED_SECTIONS | (set() if tuned else {"tune"})
    settings = {
        key: value
        for key, value in flat(config).items()
        if key not in IGNORED_KEYS
        and key.partition(".")[0] not in ignored
        and (key in ALWAYS_COUNTED or value != defaults[key])
    }
    described = [SCHEME, fingerprints, settings | _corrections(config, training, tuned), tuned]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:24]


def _corrections(config: Config, dataset: Dataset, tuned: bool) -> dict[str, Any]:
    """Marks on the jobs that some release computed wrongly, so that those alone train again."""
    data, marks = config.data, dict[str, Any]()
    named = set(map(dataset.find, [*data.exclude, *data.id, data.label]))
    periods = [name for name, each in dataset.columns.items() if each.period and not each.index and name not in named]
    if periods and not data.features:
        marks["periods left out"] = periods
    if bare := [name for name, each in dataset.columns.items() if each.bare_sparse and name not in named]:
        marks |= {} if data.features else {"bare sparse vectors are features": bare}
    searched = tuned and ("class_weight" in config.tune.grid if config.tune.grid else config.model.type == "lda")
    if config.model.probability and (config.model.class_weight or searched):
        marks["probabilities respect class weights"] = True
    return marks
