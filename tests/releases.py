"""The registry that release 0.2.0 wrote, unpacked into a folder of the test's own.

Its models, each with an experiment of the same name:

- `churn`, from `rows/churn.parquet` with `data.label=churned` (`no` or `yes`), the default holdout and no id.
  Version 1 (`lda`) was the champion, version 2 (all defaults) is the champion, and version 3 (linear) the challenger.
- The other `NAMES`, from `rows/mixed.parquet`. Each has one version, which is its champion.
"""

import json
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from tests.samples import ROOT

ARCHIVE = ROOT / "tests" / "fixtures" / "release-0.2.0" / "registry.tar.xz"
NAMES = (
    "churn",
    "linear",
    "logistic",
    "vectors",
    "calendar",
    "threshold",
    "probabilities",
    "compacted",
    "regression",
    "outliers",
)


@dataclass(frozen=True)
class OldRegistry:
    folder: Path

    @property
    def tracking_uri(self):
        return f"sqlite:///{self.folder / 'mlflow.db'}"

    @property
    def setting(self):
        """The override that points a command at this registry."""
        return f"mlflow.tracking_uri={self.tracking_uri}"

    @property
    def client(self):
        return MlflowClient(self.tracking_uri, self.tracking_uri)

    def rows(self, name):
        """The file that the model was trained from."""
        return self.folder / "rows" / ("churn.parquet" if name == "churn" else "mixed.parquet")

    def predictions(self, name):
        """What that release's `predict` wrote for the champion, on all of its rows."""
        return pd.read_parquet(self.folder / "predictions" / f"{name}.parquet")

    def metrics(self, name):
        """What that release's `evaluate` gave for the champion, on all of its rows."""
        return json.loads((self.folder / "evaluations.json").read_text())[name]


def unpack_registry(folder):
    """Unpacks the registry into `folder`, where a test may change it."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    for path in [folder / "store.json", *folder.rglob("config.yaml")]:
        path.write_text(path.read_text().replace("__HOME_URI__", folder.as_uri()).replace("__HOME__", str(folder)))
    _write_store(folder / "mlflow.db", json.loads((folder / "store.json").read_text()))
    return OldRegistry(folder)


def _write_store(database, tables):
    """Puts the old rows into a new store, because each version of MLflow opens only its own schema."""
    database.write_bytes(_empty_store())
    with closing(sqlite3.connect(database)) as connection, connection:
        for table, rows in tables.items():
            known = [name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", [table])]
            columns = [name for name in rows[0] if name in known]
            names, values = ", ".join(columns), ", ".join(f":{name}" for name in columns)
            connection.executemany(f"INSERT INTO {table} ({names}) VALUES ({values})", rows)


@cache
def _empty_store():
    with tempfile.TemporaryDirectory() as folder:
        uri = f"sqlite:///{folder}/empty.db"
        MlflowClient(uri, uri).search_registered_models(max_results=1)
        return Path(folder, "empty.db").read_bytes()
