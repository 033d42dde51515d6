"""The embedded SQLite store: made whole or not at all, and readable where it cannot be written.

MLflow makes its tables by dozens of migrations, and cannot go on from the middle of one.
"""

import os
import shutil
import sqlite3
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from mlflow import MlflowClient

from pipeline.errors import ConfigError, JobError, UnavailableError, brief

CREATION_SECONDS = 120.0  # the least that another process gets to make the store


@contextmanager
def opening(database: Path, setting: str, timeout: float) -> Iterator[None]:
    """For the block in which MLflow opens the store, and may migrate it. `setting` is what chose the file."""
    with ExitStack() as stack:
        try:
            _lock(database, max(timeout, CREATION_SECONDS), stack)
            if not _exists(database):
                _create(database.resolve())
        except JobError:
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or brief(getattr(error, "orig", error))
            raise ConfigError(f"cannot write the MLflow store {database} ({setting}): {cause}") from None
        if fault := _fault(database):
            raise ConfigError(f"the MLflow store {database} {fault}")
        yield


def _exists(database: Path) -> bool:
    return database.exists() and database.stat().st_size > 0


def _lock(database: Path, seconds: float, stack: ExitStack) -> None:
    """Two processes that migrate at once corrupt the store. One that cannot write needs no lock."""
    if _exists(database) and not (os.access(database, os.W_OK) and os.access(database.parent, os.W_OK)):
        return
    try:
        database.parent.mkdir(parents=True, exist_ok=True)
        stack.enter_context(FileLock(f"{database}.lock", timeout=seconds))
    except Timeout:
        raise UnavailableError(f"another process has held {database}.lock for {seconds:g} s (mlflow.timeout)") from None
    except OSError:
        if not _exists(database):
            raise


def _create(database: Path) -> None:
    scratch = database.with_name(f".{database.name}.building")
    shutil.rmtree(scratch, ignore_errors=True)  # a killed process's
    scratch.mkdir(exist_ok=True)
    try:
        # MLflow keeps its connections to each URI for good. So the name is new each time, and a copy is what moves.
        built, whole = scratch / f"{uuid.uuid4().hex}.db", scratch / "whole.db"
        _migrate(built)
        shutil.copyfile(built, whole)
        with open(whole, "rb+") as file:
            os.fsync(file.fileno())
        for suffix in ("-journal", "-wal", "-shm"):  # SQLite would replay a deleted store's into the new one
            Path(f"{database}{suffix}").unlink(missing_ok=True)
        whole.replace(database)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _migrate(database: Path) -> None:
    MlflowClient(f"sqlite:///{database}", f"sqlite:///{database}").search_registered_models(max_results=1)


def _can_be_finished(connection: sqlite3.Connection) -> bool:
    """Tried on a copy, or MLflow would go on using the file in this process after it has been deleted."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "copy.db")
        with closing(sqlite3.connect(path)) as copy:
            connection.backup(copy)
        try:
            _migrate(path)
        except Exception:  # whatever the interrupted migration raises
            return False
    return True


def _fault(database: Path) -> str | None:
    """What would keep MLflow from ever opening the store, and what to do."""
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            # The last step of making a store is its default experiment.
            used = (table for table in ("experiments", "runs", "registered_models") if table in tables)
            if any(connection.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in used):
                return None
            if _can_be_finished(connection):
                return None
    except sqlite3.Error as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return f"is damaged ({error}): restore it from a backup, or move it away to begin a new one"
        return None
    return (
        "is half-made, as when its first job was stopped or met a full disk, and holds no runs or models: "
        "delete that file and run again"
    )
