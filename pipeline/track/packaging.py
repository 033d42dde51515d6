"""A model as an MLflow folder that serves without this package, and reading one back."""

import hashlib
import platform
import shutil
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import yaml
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

import svm_core.stored
from pipeline.columns.kinds import kind_for
from svm_core.stored.files import FORMAT_VERSION, save_model
from svm_core.stored.model import Model
from svm_core.stored.regression_model import RegressionModel

_LABEL_TYPES = {
    "string": "string",
    "bool": "boolean",
    "float32": "float",
    "float64": "double",
    "int64": "long",
    "uint32": "long",
    "uint64": "long",
}


def package(model: Model, folder: Path, run_id: str, model_id: str) -> None:
    sources = sorted(Path(svm_core.stored.__file__).parent.glob("*.py"))
    # Named by its content: two models in one process would otherwise both run the code of the first.
    module = "svm_model_" + hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    # pyarrow is for MLflow's server, which reads Parquet requests with it.
    libraries = ["mlflow-skinny", "numpy", "pandas", "pyarrow"]
    extras = {name for spec in model.preprocessor.inputs for name in kind_for(spec).libraries(spec)}
    libraries += sorted(extras | ({"scipy"} if model.preprocessor.sparse else set()))
    # `mlflow.pyfunc.save_model` writes the same files, but first spends 0.2 s listing every installed package.
    (code := folder / "code" / module).mkdir(parents=True)
    for path in sources:
        shutil.copyfile(path, code / path.name)
    (folder / "data").mkdir()
    save_model(model, folder / "data" / "model")
    # It has no input example, which would put the user's rows in the registry. The job tries it on real rows instead.
    about = MlflowModel(run_id=run_id, model_id=model_id, signature=signature_of(model))
    about.metadata = {"format_version": FORMAT_VERSION}
    about.model_size_bytes = sum(path.stat().st_size for path in (folder / "data" / "model").iterdir())
    files = {"data": "data/model", "code": "code", "conda_env": "conda.yaml", "python_env": "python_env.yaml"}
    mlflow.pyfunc.add_to_model(about, f"{module}.pyfunc", streamable=False, **files)
    about.save(str(folder / "MLmodel"))
    _write_environment(folder, [_pinned(name) for name in libraries])


def _write_environment(folder: Path, requirements: list[str]) -> None:
    """The three files from which MLflow builds the model's environment: with pip, virtualenv or conda."""
    python = platform.python_version()
    tools = [_pinned(name) for name in ("pip", "setuptools", "wheel")]
    virtualenv = {"python": python, "build_dependencies": tools, "dependencies": ["-r requirements.txt"]}
    pip = tools[0].replace("==", "<=")  # conda-forge may not have the newest yet
    packages = [f"python={python}", pip, {"pip": requirements}]
    conda = {"name": "mlflow-env", "channels": ["conda-forge"], "dependencies": packages}
    (folder / "requirements.txt").write_text("\n".join(requirements))
    (folder / "python_env.yaml").write_text(yaml.safe_dump(virtualenv, sort_keys=False))
    (folder / "conda.yaml").write_text(yaml.safe_dump(conda))


@cache  # MLflow's metadata is long, and slow to parse
def _pinned(library: str) -> str:
    try:
        return f"{library}=={metadata.version(library)}"
    except metadata.PackageNotFoundError:
        return library


def signature_of(model: Model) -> ModelSignature:
    """Inputs are `any`, and the model checks them: MLflow's `double` refuses integers, its `long` nulls, and its
    `string` the category dtype, so no typed signature accepts the frame that a model was trained from.

    MLflow drops the columns that it does not know, so one that `convert` renamed is optional under both its names.
    It cannot match a label that is no string, a level of the index or the empty name: then no inputs are listed.
    """
    specs = model.preprocessor.inputs
    names = {spec.name: not spec.header for spec in specs}
    names |= {spec.header: False for spec in specs if spec.header and spec.header not in names}
    inputs = [ColSpec(AnyType(), name, required) for name, required in names.items()]
    outputs = [ColSpec(_LABEL_TYPES.get(model.label_type, "integer"), "prediction")]
    outputs += [ColSpec("double", name) for name in model.output_names[1:]]
    can_match = all(spec.name not in ("", spec.header) for spec in specs)
    is_regression = isinstance(model, RegressionModel)
    params: Any = ParamSchema([ParamSpec("interval", "double", 0.0)]) if is_regression else None  # 0 asks for none
    return ModelSignature(Schema(list(inputs)) if can_match else None, Schema(list(outputs)), params)


def load_pyfunc(folder: Path) -> Any:
    """For a model that this process has packaged, whose requirements need no comparing with what is installed."""
    return mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
