"""Reading a model from a folder, or from any MLflow model URI."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config.schema import Config, Mlflow
from pipeline.data.storage import Place, locate
from pipeline.errors import ConfigError, DamagedModelError, DataError
from svm_core.stored import files
from svm_core.stored.files import ModelFileError, load_model
from svm_core.stored.model import Model

if TYPE_CHECKING:
    from pipeline.track.registry import Registry

REGISTERED = re.compile(r"models:/(?P<name>[^/]+)(?P<selector>/[^/]+|@[^/@]+)/?")
TESTED = "tested"  # the folder of the tested model, within that of a refitted one
log = logging.getLogger(__name__)


def data_folder(folder: Path) -> Path:
    """An MLflow model has its data one step further down."""
    return folder / "data" / "model" if (folder / "data" / "model").is_dir() else folder


def read_model(folder: Path, name: str) -> Model:
    """Only the model's data is read. The code that travels with it is not run."""
    data = data_folder(folder)
    if not (data / "model.json").is_file():
        if data != folder or any(folder.glob("code/svm_model_*")):
            raise DamagedModelError(f"the model {name} is damaged or incomplete: it has no model.json")
        raise ConfigError(f"{name} does not hold a model made by svm-pipeline")
    try:
        return load_model(data)
    except ModelFileError as error:
        kind = DamagedModelError if isinstance(error, files.DamagedFilesError) else DataError
        raise kind(str(error).replace(f"in {data}", name)) from None


def read_tested(folder: Path) -> Model | None:
    """Returns the tested model that a refitted one keeps beside it, unless there is none or it is damaged."""
    try:
        return load_model(folder / TESTED)
    except ModelFileError:
        return None


@contextmanager
def model_folder(uri: str, settings: Mlflow) -> Iterator[Path]:
    if (folder := Path(uri).expanduser()).is_dir():
        yield folder
    elif not re.match(r"[\w.+-]{2,}:/", uri):
        raise ConfigError(f"the model {uri} is neither a folder nor an MLflow URI such as models:/NAME@champion")
    else:
        from pipeline.track.registry import downloaded
        from pipeline.track.store import Store

        with downloaded(Store(settings), uri) as folder:
            yield folder


def model_files(uri: str) -> list[Place]:
    """What an output must not replace, if the model is a folder."""
    folder = Path(uri).expanduser()
    data = data_folder(folder)
    files = [
        folder / "MLmodel",
        *(data / name for name in ("model.json", "arrays.npz", "profile.json", "seen_rows.npz")),
    ]
    return [locate(each) for each in files if each.is_file()]


def open_model(uri: str, settings: Mlflow) -> Model:
    with model_folder(uri, settings) as folder:
        return read_model(folder, uri)


@dataclass(frozen=True)
class Named:
    """A model, and what it is known by. One outside a registry has its folder's name, and a digest for a version."""

    model: Model
    uri: str  # of a registered one, by its number
    name: str
    version: str
    registry: "Registry | None" = None

    def history(self) -> tuple[dict[str, str], dict[str, float]]:
        """The parameters and the metrics of its run, if that is known."""
        return self.registry.history_of(int(self.version))[1:] if self.registry else ({}, {})


def open_named(uri: str, config: Config) -> Named:
    """An alias is read once, so the version is that of the files. Warns if the config asks for another threshold."""
    registered = REGISTERED.fullmatch(uri)
    named = (
        _registered(registered["name"], registered["selector"], config) if registered else _unregistered(uri, config)
    )
    if config.threshold.rule not in (None, named.model.about.get("threshold")):
        log.warning(
            "%s has no effect here: a model keeps the threshold that it was trained with", config.threshold.rule
        )
    return named


def open_tested(named: Named, settings: Mlflow) -> Model:
    """Returns the model that its job tested: itself, unless it is a refit and still has that one beside it."""
    if "refit" not in named.model.about:
        return named.model
    with model_folder(named.uri, settings) as folder:
        return read_tested(folder) or named.model


def open_to_score(uri: str, config: Config) -> Named:
    named = open_named(uri, config)
    if named.model.profile is None:
        log.info("the model has no profile of its training rows, so drift is not looked for")
    return named


def _registered(name: str, selector: str, config: Config) -> Named:
    from pipeline.track.registry import Registry, downloaded
    from pipeline.track.store import Store

    registry = Registry(Store(config.mlflow), name)
    found = registry.required(selector)
    uri = registry.uri(int(found.version))
    with downloaded(registry.store, uri) as folder:
        return Named(read_model(folder, uri), uri, name, str(int(found.version)), registry)


def _unregistered(uri: str, config: Config) -> Named:
    with model_folder(uri, config.mlflow) as folder:
        model, digest = read_model(folder, uri), hashlib.sha256()
        for name in ("model.json", "arrays.npz"):
            with open(data_folder(folder) / name, "rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return Named(model, uri, Path(uri).absolute().name, digest.hexdigest()[:12])
