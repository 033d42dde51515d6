"""A training job as an object. The commands `train`, `tune` and `check` call it too."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pipeline import secrets
from pipeline.api.notebook import showing_progress
from pipeline.api.upload import take_frames, uploaded
from pipeline.commands.check import check
from pipeline.commands.train import train
from pipeline.config.loading import config_of, load_config
from pipeline.config.schema import Config
from pipeline.errors import JobError, full_disk
from pipeline.jsonable import finite
from pipeline.learners import check_model_keys
from pipeline.results import CheckResult, TrainResult
from pipeline.track.globals import borrowed_mlflow


class Job:
    """``config`` is a mapping of config keys, nested or dotted, or the path of a YAML file. In a mapping,
    ``data.train`` and ``data.test`` may be pandas, polars or Dask frames, or Arrow tables.

    With ``client``, a `distributed.Client`, the job runs on its workers and leaves it open. A failure is a `JobError`,
    whose ``result`` has what got done.
    """

    def __init__(self, config: Mapping[str, Any] | str | os.PathLike[str] | Config, client: Any = None) -> None:
        self._frames: dict[str, Any] = {}
        if isinstance(config, Mapping):
            config, self._frames = take_frames(config)
        elif isinstance(config, str | os.PathLike):
            config = load_config([], file=os.fspath(config))
        self._config, self._client = config if isinstance(config, Config) else config_of(config), client
        self.on_progress: Callable[[Any], None] = lambda event: None
        check_model_keys(self._config.model)

    def train(self) -> TrainResult:
        """Train, evaluate, log and register a model."""
        return self._train(tune=False)

    def tune(self) -> TrainResult:
        """Search ``tune.grid``, then train the best setting."""
        return self._train(tune=True)

    def check(self) -> CheckResult:
        """All that `train` does before the fit, without a run."""
        with _as_a_job(), uploaded(self._frames, self._config, self._client) as (frames, client):
            return check(self._config, client, frames)

    def _train(self, tune: bool) -> TrainResult:
        with (
            _as_a_job(),
            showing_progress(self.on_progress) as progress,
            uploaded(self._frames, self._config, self._client) as (frames, client),
        ):
            return train(self._config, progress, client, tune, frames)


@contextmanager
def _as_a_job() -> Iterator[None]:
    """Borrows MLflow's globals, and keeps secrets out of the errors."""
    try:
        with borrowed_mlflow:
            yield
    except Exception as error:
        if full := full_disk(error):
            raise full from error
        if isinstance(error, JobError):
            error.args, error.result = (secrets.redact(str(error)),), secrets.redacted(finite(error.result))
        raise
