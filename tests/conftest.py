import gc
import json
import os
import shutil
import signal
import sqlite3
import sys
import uuid
from contextlib import chdir
from typing import NamedTuple

import pytest
from hypothesis import settings
from sqlalchemy import Engine, event

from pipeline.track.globals import use_defaults
from tests.pictures import skip_pictures
from tests.processes import Processes

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", AWS_EC2_METADATA_DISABLED="true", NO_PROXY="127.0.0.1,localhost")
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("MLFLOW_REGISTRY_URI", None)
use_defaults()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # as the command does

TINY_BUDGET = {"sample_rows": 400, "fit_rows": 200, "validation_rows": 1, "moves": 0}  # any one fold validates enough
NAMING_A_MODEL = ("model.kernel", "model.type=lda", "model.type=logistic", "model.type=perceptron")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A new process spends seconds on its imports, so a test that starts any is a slow one."""
    for item in items:
        if "processes" in item.fixturenames:
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # the imported modules stay, so no collection need walk them


@event.listens_for(Engine, "connect")
def never_wait_for_the_disk(connection, _):
    """A job commits some seventy times, and no test cuts the power."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """One real MLflow store for all tests, which keep apart by name."""
    os.environ["SVM_PIPELINE_HOME"] = str(folder := tmp_path_factory.mktemp("home"))
    return folder


@pytest.fixture(scope="session")
def home_store(home):
    from pipeline.config.schema import Mlflow
    from pipeline.track.store import Store

    return Store(Mlflow())


@pytest.fixture(scope="session")
def tracking(home_store):
    with home_store.as_global():  # which stays so afterwards
        return home_store.client


@pytest.fixture(autouse=True)
def mlflow_at_home(request):
    """An earlier test's command may have left MLflow's own functions pointing at another store."""
    if "tracking" in request.fixturenames:
        with request.getfixturevalue("home_store").as_global():
            pass


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """MLflow's migrations take as long as several jobs, so their result is made once and copied."""
    from pipeline.config.schema import Mlflow
    from pipeline.track.store import Store

    database = tmp_path_factory.mktemp("empty") / "mlflow.db"
    with chdir(database.parent):  # the default experiment keeps its files under the working directory
        Store(Mlflow(tracking_uri=f"sqlite:///{database}"))
    return database


@pytest.fixture
def new_store(empty_store):
    """Puts a store with no runs or models at a path, and gives its URI."""

    def call(database):
        database.parent.mkdir(parents=True, exist_ok=True)
        return f"sqlite:///{shutil.copy(empty_store, database)}"

    return call


@pytest.fixture(scope="session")
def cluster():
    """One cluster of two worker processes."""
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **loopback) as local:
        yield local


@pytest.fixture(autouse=True)
def blank_pictures(request, monkeypatch):
    """Pictures are drawn only where a test asks."""
    if not request.node.get_closest_marker("pictures"):
        skip_pictures(monkeypatch)


@pytest.fixture(autouse=True)
def short_import_path(monkeypatch):
    """MLflow adds the folder of each model that it loads, and every later import would search them all."""
    monkeypatch.setattr(sys, "path", sys.path.copy())


class Outcome(NamedTuple):
    result: dict
    log: str

    @property
    def metrics(self):
        return self.result["metrics"]

    @property
    def error(self):
        return self.result["error"]


@pytest.fixture
def name():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def cli(capfd):
    """The command, in this process."""
    from pipeline.cli.main import run

    def call(*arguments, code=0):
        capfd.readouterr()
        actual = run([*map(str, arguments), "--json"])
        out, log = capfd.readouterr()
        assert actual == code, log
        assert "Traceback" not in log
        assert "report.html could not be written" not in log
        return Outcome(json.loads(out), log)

    return call


@pytest.fixture
def default_kernel():
    """The kernel of a `train` that names none. A file or folder of tests about a named model overrides this."""
    return "auto"


@pytest.fixture
def train(cli, name, tracking, default_kernel):
    """Runs a job. Unless the test names a model, that is the automatic one, searched within `TINY_BUDGET`.

    `automatic=True` gives the automatic model its real budget, for a test of the search's quality.
    `tracking` points MLflow's own functions at the same store.
    """
    from pipeline.search import plan

    def call(data, *settings, code=0, command="train", automatic=False):
        job = [f"data.train={data}", f"mlflow.experiment={name}", f"mlflow.model_name={name}"]
        if command == "tune":  # a first fit also compiles, which on a busy machine would use up a candidate's seconds
            job.append("tune.candidate_seconds=3600")
        with pytest.MonkeyPatch.context() as patch:
            if not automatic and not any(str(each).startswith(NAMING_A_MODEL) for each in settings):
                if default_kernel == "auto":
                    patch.setattr(plan, "TRAIN_BUDGET", plan.Budget(**TINY_BUDGET))
                    patch.setattr(plan, "TUNE_BUDGET", plan.Budget(**TINY_BUDGET))
                else:
                    job.append(f"model.kernel={default_kernel}")
            return cli(command, *job, *settings, code=code)

    return call


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started
