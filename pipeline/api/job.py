"""A training job as an object. The commands `train`, `tune` and `check` call it too."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pipeline import secrets
from pipeline.config.loading import config_of, load_config
from pipeline.config.schema import Config
from pipeline.errors import JobError, full_disk
from pipeline.jsonable import finite
from pipeline.track.globals import borrowed_mlflow


class Result(Mapping[str, Any]):
    """The fields of the command's ``--json``, as attributes and as a mapping."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        vars(self).update(secrets.redacted(finite(dict(fields))))

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __repr__(self) -> str:
        return f"Result({vars(self)!r})"


class Job:
    """``config`` is a mapping of config keys, nested or dotted, or the path of a YAML file.

    With ``client``, a `distributed.Client`, the job runs on its workers and leaves it open. A failure is a `JobError`,
    whose ``result`` has what got done.
    """

    def __init__(self, config: Mapping[str, Any] | str | os.PathLike[str] | Config, client: Any = None) -> None:
        if isinstance(config, str | os.PathLike):
            config = load_config([], file=os.fspath(config))
        self._config, self._client = config if isinstance(config, Config) else config_of(config), client
        self.on_progress: Callable[[Any], None] = lambda event: None

    def train(self) -> Result:
        """Train, evaluate, log and register a model."""
        from pipeline.commands.train import train

        return self._run(lambda: train(self._config, self.on_progress, False, self._client))

    def tune(self) -> Result:
        """Search ``tune.grid``, then train the best setting."""
        from pipeline.commands.train import train
        from pipeline.training.search.grid import check_grid

        check_grid(self._config)
        return self._run(lambda: train(self._config, self.on_progress, True, self._client))

    def check(self) -> Result:
        """All that `train` does before the fit, without a run."""
        from pipeline.commands.check import check
        from pipeline.training.search.grid import check_grid

        check_grid(self._config)
        return self._run(lambda: check(self._config, self._client))

    @staticmethod
    def _run(job: Callable[[], dict[str, Any]]) -> Result:
        try:
            with borrowed_mlflow:
                return Result(job())
        except Exception as error:
            if full := full_disk(error):
                raise full from error
            if not isinstance(error, JobError):
                raise
            error.args, error.result = (secrets.redact(str(error)),), dict(Result(error.result))
            raise
