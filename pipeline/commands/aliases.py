"""`promote` and `rollback`: moving the champion by hand."""

from typing import Any

from pipeline.config.schema import Config
from pipeline.track.models import read_model
from pipeline.track.registry import Registry, downloaded
from pipeline.track.store import Store


def promote(name: str, version: int, config: Config) -> dict[str, Any]:
    registry = Registry(store := Store(config.mlflow), name)
    with downloaded(store, registry.uri(version)) as folder:
        read_model(folder, registry.uri(version))  # not even by hand does a broken model go into service
    with store.lock(name):
        previous = store.once(lambda: registry.promote(version, "promoted by hand"))
    return {
        "status": "promoted",
        "model_uri": registry.uri(version),
        "model_version": version,
        "previous_version": previous,
    }


def rollback(name: str, config: Config) -> dict[str, Any]:
    registry = Registry(store := Store(config.mlflow), name)
    with store.lock(name):
        version, previous = store.once(registry.roll_back)
    return {
        "status": "rolled_back",
        "model_uri": registry.uri(version),
        "model_version": version,
        "previous_version": previous,
    }
