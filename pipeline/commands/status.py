"""`status`: which version is the champion, and what the recent jobs did."""

from difflib import get_close_matches

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.results import ModelEntry, ModelsResult, StatusResult
from pipeline.track.history import History
from pipeline.track.registry import CHALLENGER, CHAMPION
from pipeline.track.store import Store


def status(name: str, last: int, config: Config) -> StatusResult:
    history = History(Store(config.mlflow, must_exist=True))
    aliases = history.aliases(name)
    champion, challenger = ((aliases or {}).get(alias) for alias in (CHAMPION, CHALLENGER))
    versions = history.versions(name, last, (champion,))
    failed = history.failed_runs(name, last, versions[last - 1]["created"] if len(versions) >= last else "")
    if aliases is None and not failed:
        close = get_close_matches(name, history.models(), 1)
        hint = f"did you mean {close[0]!r}?" if close else "`svm-pipeline status` lists those that are"
        raise ConfigError(f"there is no registered model {name!r} in {history.store.registry_uri}: {hint}")
    return StatusResult(name=name, champion=champion, challenger=challenger, versions=versions, failed_runs=failed)


def status_of_all(config: Config) -> ModelsResult:
    history, models = History(Store(config.mlflow, must_exist=True)), []
    for name, aliases in history.models().items():
        champion, challenger = aliases.get(CHAMPION), aliases.get(CHALLENGER)
        versions = history.versions(name, 1, (champion,))
        failed = history.failed_runs(name, 1, versions[0]["created"] if versions else "")
        models.append(
            ModelEntry(name=name, champion=champion, challenger=challenger, versions=versions, failed_runs=failed)
        )
    return ModelsResult(models=models)
