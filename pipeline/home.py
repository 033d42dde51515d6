"""The folder for the default MLflow store, locks and checkpoints."""

import os
from pathlib import Path

import platformdirs

from pipeline.errors import ConfigError


def home_path() -> Path:
    """Where the folder is, for those who only read: it may be missing or read-only."""
    root = Path(os.environ.get("SVM_PIPELINE_HOME") or platformdirs.user_data_path("svm-pipeline"))
    return root.expanduser().absolute()


def home(*parts: str) -> Path:
    """A folder in it that can be written to."""
    folder = home_path().joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(
            f"cannot create {folder} ({error.strerror}): set SVM_PIPELINE_HOME to a writable folder"
        ) from None
    if not os.access(folder, os.W_OK):
        raise ConfigError(f"cannot write to {folder}: set SVM_PIPELINE_HOME to a writable folder")
    return folder
