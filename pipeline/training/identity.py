"""A job's identity, which names its checkpoint and finds its finished run."""

import hashlib
import json
import os
from collections.abc import Mapping

from pipeline.config.loading import flat
from pipeline.config.schema import Config
from pipeline.data.dataset import Dataset
from pipeline.search.plan import SearchPlan
from pipeline.version import __version__

# These say where and how long a job runs, not what it computes. The data counts by its fingerprint,
# and `tune` by the search's plan.
IGNORED_SECTIONS = {"cluster", "checkpoint", "predict", "tune"}
IGNORED_KEYS = {"data.train", "data.test", "mlflow.tracking_uri", "mlflow.timeout", "max_seconds", "force"}
# A GPU has larger leaves. So its model differs within `tol`, and its checkpoint names rows by other partitions.
COUNTED_KEYS = {"cluster.device"}


def job_id(config: Config, fingerprints: dict[str, str], plan: SearchPlan) -> str:
    """A digest of the release, the data and the whole config, defaults included."""
    settings = {
        key: value
        for key, value in flat(config).items()
        if key in COUNTED_KEYS or (key not in IGNORED_KEYS and key.partition(".")[0] not in IGNORED_SECTIONS)
    }
    described = [__version__, fingerprints, settings, plan.identity]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:24]


def schedule_id(config: Config, datasets: Mapping[str, Dataset], job: str, plan: SearchPlan) -> str:
    """The same for each night of one job, whatever its files then hold. A frame has no place to be known again by."""
    places = {
        role: job if each.files[0].modified is None else os.path.join(os.getcwd(), each.location)
        for role, each in datasets.items()
    }
    return job_id(config, places, plan)[:12]
