"""A job's identity, which names its checkpoint and finds its finished run."""

import hashlib
import json
import os
from collections.abc import Mapping

import pipeline
from pipeline.config.loading import flat
from pipeline.config.schema import SEARCHED_KEYS, Config
from pipeline.data.dataset import Dataset

# These say where and how long a job runs, not what it computes. The data counts by its fingerprint.
IGNORED_SECTIONS = {"cluster", "checkpoint", "predict"}
IGNORED_KEYS = {"data.train", "data.test", "mlflow.tracking_uri", "mlflow.timeout", "max_seconds", "force"}


def job_id(config: Config, fingerprints: dict[str, str], tuned: bool) -> str:
    """A digest of the release, the data and the whole config, defaults included."""
    ignored = IGNORED_SECTIONS if tuned else IGNORED_SECTIONS | {"tune"}
    settings = {
        key: value
        for key, value in flat(config).items()
        if key not in IGNORED_KEYS and key.partition(".")[0] not in ignored
    }
    kept = sorted(config.model.model_fields_set & SEARCHED_KEYS) if config.model.kernel == "auto" else []
    described = [pipeline.__version__, fingerprints, settings, kept, tuned]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:24]


def schedule_id(config: Config, datasets: Mapping[str, Dataset], job: str, tuned: bool) -> str:
    """The same for each night of one job, whatever its files then hold. A frame has no place to be known again by."""
    places = {
        role: job if each.files[0].modified is None else os.path.join(os.getcwd(), each.location)
        for role, each in datasets.items()
    }
    return job_id(config, places, tuned)[:12]
