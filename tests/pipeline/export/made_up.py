"""Stored models with random coefficients, in every combination that training can give, and rows for them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from svm_core.stored.class_model import ClassModel, OutlierModel
from svm_core.stored.classifier import Classifier
from svm_core.stored.curve import CalibrationCurve
from svm_core.stored.files import load_model, save_model
from svm_core.stored.grids import Grids
from svm_core.stored.inputs import Category, Number, Vector
from svm_core.stored.kernel import Kernel
from svm_core.stored.machines import BinnedMachine, KernelMachine, LinearMachine
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.regression_model import RegressionModel
from svm_core.stored.scaling import Scaling
from svm_core.stored.transforms import PiecewiseLinear
from tests.samples import ROOT

FIXTURES = {each.name: each for each in sorted((ROOT / "tests" / "fixtures").glob("format-*/*")) if each.is_dir()}
NUMBERS = (Number("a"), Number("b"), Number("constant"), Vector("v", 3))
MIXED = (*NUMBERS, Category("colour", ("blue", "rød"), other=True, null=True), Category("shape", ("flat", "round")))
SIGMOID = np.array([[1.7, 0.4]])
CURVE = CalibrationCurve(*np.array([[-0.5, 0, 0.4], [0, 1.5, 1.7], [3, 0.5, 2]]), np.array([-1.2]))
CURVE_OF_FOUR = replace(CURVE, offsets=np.array([0.5, -2, 0, 1]))
RULES = {
    "two": {},
    "first is positive": {"positive": 0},
    "threshold": {"threshold": 0.2},
    "threshold for the first": {"threshold": 0.2, "positive": 0},
    "platt": {"platt": SIGMOID},
    "platt for the first": {"platt": SIGMOID, "positive": 0},
    "platt and threshold": {"platt": SIGMOID, "threshold": 0.2, "positive": 0},
    "platt and weights": {"platt": SIGMOID, "class_weights": np.array([1.0, 2.0])},
    "log-odds": {"pairwise": False, "softmax": True},
    "log-odds and weights": {"pairwise": False, "softmax": True, "class_weights": np.array([1.0, 2.0])},
    "votes": {"n_classes": 4},
    "coupled": {"n_classes": 4, "platt": SIGMOID * np.linspace(0.1, 0.4, 6)[:, None]},
    "coupled and weights": {"n_classes": 4, "platt": SIGMOID.repeat(6, 0), "class_weights": np.array([1, 2, 0, 1.5])},
    "curve": {"curve": CURVE},
    "curve and threshold": {"curve": CURVE, "threshold": 0.2, "positive": 0},
    "curve and votes": {"n_classes": 4, "curve": CURVE_OF_FOUR},
    "curve and rest": {"n_classes": 4, "pairwise": False, "curve": CURVE_OF_FOUR},
    # Each threshold is the score that has this probability.
    "curve and probability": {"curve": CURVE, "threshold": -0.1, "probability_threshold": 0.5},
    "platt and probability": {"platt": SIGMOID, "threshold": 0.4 / 1.7, "probability_threshold": 0.5, "positive": 0},
    "rest": {"n_classes": 4, "pairwise": False},
    "rest and platt": {"n_classes": 4, "pairwise": False, "platt": SIGMOID * np.linspace(0.5, 2, 4)[:, None]},
    "softmax": {"n_classes": 4, "pairwise": False, "softmax": True},
    "softmax and weights": {"n_classes": 3, "pairwise": False, "softmax": True, "class_weights": np.array([1, 2, 0.0])},
}
TASKS = [*RULES, "regression", "outliers", "outliers and threshold"]


def rows(count=300, nulls=True):
    draw = np.random.default_rng(1)
    numbers = draw.normal(10, 3, (count, 6))
    numbers[draw.random(numbers.shape) < 0.1 * nulls] = np.nan
    frame = pd.DataFrame(numbers[:, :3], columns=["a", "b", "constant"]).assign(v=list(numbers[:, 3:]))
    frame["colour"] = draw.choice(np.array(["blue", "rød", "unseen", *[None] * nulls], object), count)
    frame["shape"] = draw.choice(np.array(["flat", "round", "unseen", *[None] * nulls], object), count)
    return frame


def made_up(task="two", kernel="rbf", inputs=MIXED, vectors=40):
    """`kernel=None` makes a linear machine, and "binned" grids. The intercepts put each border among `rows()`."""
    draw = np.random.default_rng(0)
    width = sum(each.width for each in inputs)
    numeric = np.arange(width) < 6
    scaling = Scaling(np.where(numeric, 10.5, 0), np.where(numeric, 0.3, 1) * (np.arange(width) != 2))
    preprocessor = Preprocessor(inputs, np.where(numeric, 9.5, 0), scaling, False)
    rule = {"n_classes": 2, "pairwise": True} | RULES.get(task, {})
    classes = rule["n_classes"]
    outputs = classes * (classes - 1) // 2 if rule["pairwise"] or classes == 2 else classes
    if kernel is None:
        machine = LinearMachine(draw.normal(size=(outputs, width)), np.zeros(outputs))
    elif kernel == "binned":
        machine = binned_machine(width, outputs)
    else:
        machine = kernel_machine(Kernel(kernel, 0.15, 3, 0.3), draw.normal(size=(vectors, width)), outputs)
    machine = replace(machine, intercepts=-machine.decide(draw.normal(size=(50, width)) * numeric).mean(axis=0))
    return model_of(task, machine, preprocessor)


def kernel_machine(kernel, vectors, outputs=1):
    draw, count = np.random.default_rng(2), vectors.shape[0]
    used = sparse.csr_array(draw.normal(size=(outputs, count)) * (draw.random((outputs, count)) < 0.8))
    return KernelMachine(kernel, vectors, used.data, used.indices, used.indptr, np.zeros(outputs))


def binned_machine(width, outputs=1, count=40):
    """Its grids are hashed, and have from no cut to several on one feature."""
    draw = np.random.default_rng(5)
    starts, sizes = np.cumsum([0, *np.arange(count) % 8]), 2 ** draw.integers(0, 7, count)
    features, cuts = draw.integers(width, size=starts[-1], dtype=np.int32), draw.normal(size=starts[-1])
    grids = Grids(features, cuts.astype(np.float32), draw.integers(1 << 16, size=starts[-1], dtype="u2"), starts, sizes)
    weights = draw.normal(0, count**-0.5, (sizes.sum(), outputs)).astype(np.float32)
    return BinnedMachine(Kernel("laplacian", 0.15), grids, weights, np.zeros(outputs))


def model_of(task, machine, preprocessor):
    common = {"preprocessor": preprocessor, "label": "label"}
    if task == "regression":
        return RegressionModel(regressor=machine, shift=1e3, scale=25.0, epsilon=0.1, label_type="float64", **common)
    if task.startswith("outliers"):
        rule = Classifier(machine, 2, True, positive=0, threshold=0.2 if "threshold" in task else None)
        return OutlierModel(classifier=rule, label_type="bool", **common)
    rule = Classifier(machine, **{"n_classes": 2, "pairwise": True} | RULES[task])
    return ClassModel(classifier=rule, classes=(-3, 1, 7, 20)[: rule.n_classes], label_type="int64", **common)


def wide_and_sparse(kernel, size=30_000):
    """A model whose vectors would be nearly all zeros in a dense file, and rows that share features with them."""
    draw = np.random.default_rng(3)
    values = np.zeros((130, size))
    values[:, :: size // 40] = draw.normal(size=(130, 40)) * (draw.random((130, 40)) < 0.3)
    values[0] = 0
    values[100:, 1] = 0.5
    machine = kernel_machine(Kernel(kernel, 0.1, 2, 1.0), sparse.csr_array(values[:100]), 6)
    preprocessor = Preprocessor(
        (Vector("v", size),), np.zeros(size), Scaling(np.ones(size), draw.uniform(1, 2, size)), True
    )
    return model_of("votes", machine, preprocessor), pd.DataFrame({"v": list(values[100:])})


def transform(knots, part=0):
    """Random marks on these knots."""
    draw = np.random.default_rng([len(knots), part])
    return PiecewiseLinear(part, np.asarray(knots, float), draw.normal(size=len(knots)), float(draw.normal()))


def with_transforms(transforms, task="regression", kernel=None, inputs=MIXED, is_sparse=False):
    """A model in which every feature counts."""
    draw, preprocessor = np.random.default_rng(4), Preprocessor(inputs, None, None, is_sparse, transforms)
    fill = np.zeros(preprocessor.width)
    for spec, span in zip(inputs, preprocessor.spans, strict=True):
        fill[span] = 0 if isinstance(spec, Category) else 9.5
    scaling = Scaling(draw.normal(size=preprocessor.width), draw.uniform(0.1, 0.3, preprocessor.width))
    vectors = draw.normal(size=(20, preprocessor.width))
    machine = LinearMachine(vectors[:1], np.zeros(1))
    if kernel:
        machine = kernel_machine(Kernel(kernel, 0.05), sparse.csr_array(vectors) if is_sparse else vectors)
    return model_of(task, machine, replace(preprocessor, fill=fill, scaling=scaling))


def with_steps(model, **changes):
    return replace(model, preprocessor=replace(model.preprocessor, **changes))


def stored(model, folder):
    save_model(model, folder / "stored")
    return str(folder / "stored")


def fixture(name):
    return load_model(FIXTURES[name]), pd.read_parquet(FIXTURES[name] / "rows.parquet")


def raw_numbers(spec, frame):
    """A column of numbers or vectors as (rows, width), with NaN for null."""
    column = spec.read(frame[spec.name])
    return column.toarray() if sparse.issparse(column) else column
