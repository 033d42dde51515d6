"""A model's folder, against the one that MLflow's own `save_model` writes."""

import mlflow.pyfunc
import pytest
import yaml
from mlflow.models import Model

from pipeline.track.packaging import package, signature_of
from svm_core.stored.files import FORMAT_VERSION, load_model
from tests.samples import ROOT


@pytest.mark.filterwarnings("ignore:.*An input example was not provided")
def test_the_folder_is_the_one_that_mlflow_would_write(tmp_path):
    model, ours, theirs = load_model(ROOT / "tests/fixtures/format-1/lda"), tmp_path / "ours", tmp_path / "theirs"
    package(model, ours, "run", "m-1")
    (code,) = (ours / "code").iterdir()
    mlflow.pyfunc.save_model(
        str(theirs),
        loader_module=f"{code.name}.pyfunc",
        data_path=str(ours / "data" / "model"),
        code_paths=[str(code)],
        signature=signature_of(model),
        pip_requirements=(ours / "requirements.txt").read_text().split(),
        metadata={"format_version": FORMAT_VERSION},
        mlflow_model=Model(run_id="run", model_id="m-1"),
    )

    def content(folder):
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        files |= {name: yaml.safe_load(files[name]) for name in ("MLmodel", "conda.yaml", "python_env.yaml")}
        del files["MLmodel"]["utc_time_created"], files["MLmodel"]["model_uuid"]
        return files

    assert content(ours) == content(theirs)
