"""`rollback`: going back to the champion before this one."""

from pipeline.config.schema import Config
from pipeline.report.verdicts import rolled_back
from pipeline.results import AliasResult
from pipeline.track.registry import Registry
from pipeline.track.store import Store


def rollback(name: str, config: Config) -> AliasResult:
    registry = Registry(Store(config.mlflow), name)
    with registry.lock():
        version, previous = registry.roll_back(rolled_back)
    uri = registry.uri(version)
    return AliasResult(status="rolled_back", model_uri=uri, model_version=version, previous_version=previous)
