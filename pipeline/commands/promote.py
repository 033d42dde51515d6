"""`promote`: making a version the champion by hand."""

from pipeline.config.schema import Config
from pipeline.results import AliasResult
from pipeline.track.models import read_model
from pipeline.track.registry import Registry, downloaded
from pipeline.track.store import Store


def promote(name: str, version: int, config: Config) -> AliasResult:
    registry = Registry(Store(config.mlflow), name)
    uri = registry.uri(version)
    with downloaded(registry.store, uri) as folder:
        read_model(folder, uri)  # not even by hand does a broken model go into service
    with registry.lock():
        previous = registry.promote(version, "promoted by hand")
    return AliasResult(status="promoted", model_uri=uri, model_version=version, previous_version=previous)
