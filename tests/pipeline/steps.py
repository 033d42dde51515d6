"""A model from the steps of `train`, without MLflow."""

from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

from pipeline.cluster.engine import Threads
from pipeline.config.loading import load_config
from pipeline.data.storage import locate
from pipeline.track.run import Run
from pipeline.training.assessing import assess
from pipeline.training.checkpoints import Checkpoints
from pipeline.training.fitting import fit
from pipeline.training.journal import Journal
from pipeline.training.preparing import prepare
from pipeline.training.searching import search
from pipeline.training.spec import job_spec


def model_of(path, *settings, chosen=()):
    """The steps of `train` before the release. `chosen` stands for what a search changes in the recipe."""
    spec = job_spec(load_config([f"data.train={path}", *settings]), tune=False)
    journal = Journal(
        Mock(Run), path.parent, Checkpoints(locate(path.parent), "job", "nightly"), lambda event: None, None
    )
    with closing(Threads()) as engine:
        found = search(prepare(spec, engine, lambda: None), journal)
        found = replace(found, config=found.config.changed(dict(chosen)))
        model = assess(fit(found, journal), journal).model
    journal.checkpoints.remove()
    return model
