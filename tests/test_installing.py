"""The package as users install it, and a model where it is not installed."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import mlflow
import pandas as pd
import pytest

from tests.ports import free_port
from tests.processes import http, listening, wait_until
from tests.samples import ROOT, blocks, frame_of, messy, noisy, write

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_command_works_outside_the_checkout(processes, new_store, tmp_path, name, source):
    """The dependencies are borrowed from this environment; the package itself is not."""
    copy, place = tmp_path / "copy", tmp_path / "venv"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build"))
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", copy], check=True, capture_output=True)
        (target,) = (copy / "dist").iterdir()
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "test"],
        ):
            subprocess.run(["git", *step], cwd=copy, check=True, capture_output=True)
        target = f"git+{copy.as_uri()}"
    venv.create(place)
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", place / "bin" / "python", "install", "--no-deps", target],
        check=True,
        capture_output=True,
    )
    (next(place.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(copy)
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    found = subprocess.check_output(
        [place / "bin" / "python", "-c", "import pipeline; print(pipeline.__file__)"],
        cwd=tmp_path,
        env=environment,
        text=True,
    )
    assert found.startswith(str(place))
    if source == "git":  # the same files, so a job would only compile them again
        assert subprocess.check_output([place / "bin" / "svm-pipeline", "--version"], cwd=tmp_path, env=environment)
        installed = next(place.glob("lib/*/site-packages"))
        for package in ("pipeline", "svm_core"):
            assert all((installed / each.relative_to(ROOT)).exists() for each in (ROOT / package).rglob("*.py"))
        assert (installed / "svm_core" / "kernels" / "tiles.cu").exists()
        return
    job = processes.start(
        place / "bin" / "svm-pipeline", "demo", f"mlflow.model_name={name}", "--json", env=environment
    )
    assert job.finish()["metrics"]["test_accuracy"] > 0.97

    write(frame_of(*noisy(300)), tmp_path / "data" / "part-0.parquet")
    environment["MLFLOW_TRACKING_URI"] = new_store(tmp_path / "mlflow.db")
    for block in [*blocks("README.md", "python"), *blocks("docs/python.md", "python")]:
        check = "result.converged" if "Job(" in block else "model.converged_"
        subprocess.run(
            [place / "bin" / "python", "-c", f"{block}assert {check}"], cwd=tmp_path, env=environment, check=True
        )


def test_mlflow_serves_a_model_from_its_requirements_alone(train, processes, tmp_path):
    uri, place, port = train(write(messy(), tmp_path / "a.parquet")).result["model_uri"], tmp_path / "venv", free_port()
    folder = mlflow.artifacts.download_artifacts(uri, dst_path=str(tmp_path / "model"))
    venv.create(place)
    install = ["install", "--requirement", f"{folder}/requirements.txt", "--constraint", ROOT / "constraints.txt"]
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", place / "bin" / "python", *install, "--no-compile"],
        check=True,
        capture_output=True,
    )
    assert not [path for name in ("svm_core", "dask", "numba") for path in place.glob(f"lib/*/site-packages/{name}")]
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | {
        "PATH": f"{place}/bin:{os.defpath}"
    }
    server = processes.start(
        place / "bin" / "mlflow",
        "models",
        "serve",
        "-m",
        folder,
        "--env-manager",
        "local",
        "-h",
        "127.0.0.1",
        "-p",
        port,
        env=environment,
    )
    wait_until(lambda: listening(port), server)
    rows = messy(50, seed=1).drop(columns="seen")
    records = json.loads(rows.to_json(orient="records", double_precision=15))
    served = json.loads(http(port, "/invocations", {"dataframe_records": records})[1])["predictions"]
    pd.testing.assert_frame_equal(pd.DataFrame(served), mlflow.pyfunc.load_model(uri).predict(rows))
    status, text = http(port, "/invocations", {"dataframe_records": [records[0] | {"size": "big"}]})
    assert (status, "column 'size'" in text) == (400, True)
