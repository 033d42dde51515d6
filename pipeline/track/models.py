"""Reading a model from its folder, without MLflow."""

from pathlib import Path

from pipeline.errors import ConfigError, DamagedModelError, DataError
from svm_core.stored import files
from svm_core.stored.files import ModelFileError, load_model
from svm_core.stored.model import Model


def data_folder(folder: Path) -> Path:
    """An MLflow model has its data one step further down."""
    return folder / "data" / "model" if (folder / "data" / "model").is_dir() else folder


def read_model(folder: Path, name: str) -> Model:
    """Only the model's data is read. The code that travels with it is not run."""
    if not ((data := data_folder(folder)) / "model.json").is_file():
        if data != folder or any(folder.glob("code/svm_model_*")):
            raise DamagedModelError(f"the model {name} is damaged or incomplete: it has no model.json")
        raise ConfigError(f"{name} does not hold a model made by svm-pipeline")
    try:
        return load_model(data)
    except ModelFileError as error:
        kind = DamagedModelError if isinstance(error, files.DamagedModelError) else DataError
        raise kind(str(error).replace(f"in {data}", name)) from None
