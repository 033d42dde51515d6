import pytest

from svm_core import SVC
from tests.pipeline.long_job import LONG
from tests.samples import frame_of, noisy, payments, write


@pytest.fixture(scope="session")
def fraud(tmp_path_factory):
    """The arguments of `train` for payments of which few are fraud: the training file, then two settings."""
    folder = tmp_path_factory.mktemp("rare")
    test = write(payments(8000, 1), folder / "test.parquet")
    return write(payments(4000, 0), folder / "train.parquet"), f"data.test={test}", "data.positive=fraud"


@pytest.fixture(scope="session")
def long_fit(tmp_path_factory):
    """Data that takes hundreds of rounds under LONG, and its optimum."""
    X, y = noisy(40_000)
    return write(frame_of(X, y), tmp_path_factory.mktemp("long") / "a.parquet"), pytest.approx(
        SVC(gamma=0.3, tol=1e-7).fit(X, y).dual_objective_, rel=1e-6
    )


@pytest.fixture
def small(tmp_path):
    return write(frame_of(*noisy(300)), tmp_path / "small.parquet")


@pytest.fixture
def start_long_job(processes, long_fit, name, tracking, tmp_path):
    """Start the long job as a process, and return once it is in its feedback rounds."""

    def call(*settings, data=long_fit[0]):
        names = (f"mlflow.experiment={name}", f"mlflow.model_name={name}", f"checkpoint.location={tmp_path}/saved")
        job = processes.job("train", f"data.train={data}", *names, *LONG, *settings)
        job.wait_for_log("feedback round")
        return job

    return call
