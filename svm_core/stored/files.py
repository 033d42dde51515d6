"""A model on disk: `model.json` and `arrays.npz`, with no pickle. docs/format.md describes both."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from . import text_score  # noqa: F401  # which lists its kind in INPUTS
from .class_model import ClassModel, OutlierModel
from .grids import Grids
from .inputs import INPUTS, Input
from .kernel import Kernel
from .machines import BinnedMachine, KernelMachine, LinearMachine, Machine
from .matrices import Array, Matrix, is_sparse, to_sparse
from .model import Model
from .preprocessor import Preprocessor
from .regression_model import RegressionModel
from .scaling import Scaling
from .transforms import packed, unpacked

FORMAT = "svm-pipeline-model"
FORMAT_VERSION = 5
_TASKS: dict[str, type[Model]] = {each.task: each for each in (ClassModel, OutlierModel, RegressionModel)}
_INPUT_KEYS = {"size": 1, "categories": (), "other": False, "null": False, "growable": False}  # of every kind
_DAMAGE = (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile)


class ModelFileError(ValueError):
    """The folder does not hold a model that this code can read."""


class DamagedFilesError(ModelFileError):
    """No code could."""


def _digest(description: dict[str, Any], arrays: bytes) -> str:
    """Of the arrays' bytes and the description's values, so that its layout may change."""
    digest = hashlib.sha256(arrays)
    digest.update(json.dumps(json.loads(json.dumps(description)), sort_keys=True).encode())
    return digest.hexdigest()


def save_model(model: Model, folder: Path) -> None:
    files = files_of(model)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def files_of(model: Model) -> dict[str, bytes]:
    """Returns the content of each of the model's files, by name."""
    preprocessor, machine, (keys, arrays) = model.preprocessor, model.machine, model.stored()
    arrays |= {"intercepts": machine.intercepts, "fill": preprocessor.fill}
    arrays |= packed(preprocessor.transforms, [each.name for each in preprocessor.inputs])
    for at, spec in enumerate(preprocessor.inputs):
        arrays |= {f"input_{at}_{name}": getattr(spec, name) for name in spec.arrays}
    if preprocessor.scaling:
        arrays |= vars(preprocessor.scaling)
    arrays |= _arrays_of(machine)
    description = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "task": model.task,
        "label": {"name": model.label, "type": model.label_type} | keys.pop("label", {}),
        "ids": model.ids,
        "inputs": list(map(_described, preprocessor.inputs)),
        "dropped": list(map(_described, preprocessor.dropped)),
        "sparse": preprocessor.sparse,
        "kernel": None if isinstance(machine, LinearMachine) else asdict(machine.kernel),
        **keys,
        "about": model.about,
    }
    files = {"arrays.npz": _npz({name: array for name, array in arrays.items() if array is not None})}
    description["digest"] = _digest(description, files["arrays.npz"])
    files["model.json"] = json.dumps(description, indent=1, allow_nan=False).encode()
    if model.profile:
        files["profile.json"] = json.dumps(model.profile).encode()
    if model.seen_rows:
        files["seen_rows.npz"] = _npz(model.seen_rows)
    return files


def load_model(folder: Path) -> Model:
    return read_model(lambda name: (folder / name).read_bytes(), str(folder))


def read_model(read: Callable[[str], bytes], folder: str) -> Model:
    """The reverse of `files_of`. `read` gives a file's content, and `folder` is what messages call their place."""
    try:
        description = json.loads(read("model.json"))
        if description["format"] != FORMAT:
            raise ModelFileError(f"{folder} does not hold an svm-pipeline model")
        if description["format_version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"the model in {folder} has format version {description['format_version']}, newer than the "
                f"{FORMAT_VERSION} that this release reads: upgrade svm-pipeline"
            )
        arrays = read("arrays.npz")
        if (digest := description.pop("digest", None)) is not None and digest != _digest(description, arrays):
            raise ValueError("its files were changed after it was saved")
        model = _build(description, _arrays(arrays))
        with suppress(*_DAMAGE):  # it then counts as a model that has no record of its rows
            model = replace(model, seen_rows=_arrays(read("seen_rows.npz")))
        with suppress(FileNotFoundError, KeyError, ValueError):  # without its profile a model predicts the same
            model = replace(model, profile=json.loads(read("profile.json")))
        return model
    except ModelFileError:
        raise
    except _DAMAGE as error:
        raise DamagedFilesError(
            f"the model in {folder} is damaged or incomplete ({type(error).__name__}: {error})"
        ) from error
    except OSError as error:
        raise ModelFileError(f"the model in {folder} cannot be read: {error.strerror or error}") from error


def _npz(arrays: Mapping[str, Any]) -> bytes:
    np.savez(stream := io.BytesIO(), allow_pickle=False, **arrays)
    return stream.getvalue()


def _arrays(content: bytes) -> dict[str, Array]:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        return dict(archive)


def _build(description: dict[str, Any], arrays: Mapping[str, Array]) -> Model:
    inputs = tuple(_with_arrays(spec, at, arrays) for at, spec in enumerate(map(_input, description["inputs"])))
    scaling = Scaling(arrays["shift"], arrays["factor"]) if "shift" in arrays else None
    transforms, dropped = unpacked(arrays, [each.name for each in inputs]), map(_input, description.get("dropped", ()))
    preprocessor = Preprocessor(inputs, arrays.get("fill"), scaling, description["sparse"], transforms, tuple(dropped))
    machine = _machine(description["kernel"], arrays, preprocessor.width)
    common = {"label": description["label"]["name"], "label_type": description["label"]["type"]}
    common |= {"preprocessor": preprocessor, "ids": tuple(description["ids"]), "about": description["about"]}
    return _TASKS[description.get("task", ClassModel.task)].restored(machine, description, arrays, **common)


def _arrays_of(machine: Machine) -> dict[str, Array]:
    if isinstance(machine, LinearMachine):
        return _pack("weights", machine.weights)
    if isinstance(machine, BinnedMachine):
        grids = {f"grid_{each.name}": getattr(machine.grids, each.name) for each in fields(Grids)}
        return grids | {"cell_weights": machine.weights}
    return _pack("vectors", machine.vectors) | {"beta": machine.beta, "index": machine.index, "starts": machine.starts}


def _machine(kernel: dict[str, Any] | None, arrays: Mapping[str, Array], width: int) -> Machine:
    """Compiled code will trust the indices in these arrays, so they are checked here."""
    intercepts = arrays["intercepts"]
    if not kernel:
        return LinearMachine(_unpack("weights", arrays, width), intercepts)
    if "cell_weights" in arrays:
        grids, weights = Grids(*(arrays[f"grid_{each.name}"] for each in fields(Grids))), arrays["cell_weights"]
        _require_sound(grids, width)
        if weights.shape != (grids.offsets[-1], len(intercepts)):
            raise ValueError("cell_weights does not have a weight for each cell and output")
        return BinnedMachine(Kernel(**kernel), grids, weights, intercepts)
    vectors, index = _unpack("vectors", arrays, width), arrays["index"]
    if len(index) and not 0 <= index.min() <= index.max() < vectors.shape[0]:
        raise ValueError("a coefficient has no support vector")
    return KernelMachine(Kernel(**kernel), vectors, arrays["beta"], index, arrays["starts"], intercepts)


def _require_sound(grids: Grids, width: int) -> None:
    features, starts, sizes = grids.features, grids.starts, grids.sizes
    if np.any((features < 0) | (features >= width)):
        raise ValueError(f"a grid cuts none of the {width} features of the inputs")
    if np.any((sizes < 1) | (sizes > 1 << 16) | (sizes & (sizes - 1) != 0)):
        raise ValueError("a grid's size is not a power of two up to 65,536")
    is_in_order = starts.shape == (len(sizes) + 1,) and starts[0] == 0 and np.all(starts[:-1] <= starts[1:])
    if not is_in_order or not features.shape == grids.cuts.shape == grids.keys.shape == (starts[-1],):
        raise ValueError("grid_starts does not divide the cuts among the grids")


def _described(spec: Input) -> dict[str, Any]:
    own = {each.name: getattr(spec, each.name) for each in fields(INPUTS[spec.kind]) if each.name not in spec.arrays}
    return {"name": spec.name, "kind": spec.kind} | _INPUT_KEYS | own


def _input(description: dict[str, Any]) -> Input:
    kind = INPUTS[description["kind"]]
    values: dict[str, Any] = {"header": None, "has_date": False} | description
    values |= {"categories": tuple(description["categories"])}
    values["null_texts"] = tuple(description.get("null_texts", ()))
    return kind(**{each.name: values[each.name] for each in fields(kind) if each.name not in kind.arrays})


def _with_arrays(spec: Input, at: int, arrays: Mapping[str, Any]) -> Input:
    return replace(spec, **{name: arrays[f"input_{at}_{name}"] for name in spec.arrays})


def _pack(name: str, matrix: Matrix) -> dict[str, Array]:
    if not is_sparse(matrix):
        return {name: matrix}
    return {f"{name}_data": matrix.data, f"{name}_indices": matrix.indices, f"{name}_indptr": matrix.indptr}


def _unpack(name: str, arrays: Mapping[str, Array], width: int) -> Matrix:
    if name in arrays:
        if arrays[name].shape[1:] != (width,):
            raise ValueError(f"{name} does not have the {width} features of the inputs")
        return arrays[name]
    data, indices, indptr = (arrays[f"{name}_{part}"] for part in ("data", "indices", "indptr"))
    matrix = to_sparse((data, indices, indptr), (len(indptr) - 1, width))
    matrix.check_format(full_check=True)
    return matrix
