import pytest

from pipeline.cli.main import run
from tests.samples import accounts, write


@pytest.fixture(scope="session")
def model(tmp_path_factory, tracking):
    path = write(accounts(6000, 0), tmp_path_factory.mktemp("accounts") / "a.parquet")
    assert run(["train", f"data.train={path}", "mlflow.model_name=accounts", "model.type=logistic", "model.C=100"]) == 0
    return "models:/accounts@champion"
