"""A model in LIBSVM's terms: each decision value is a sum of kernels less `rho`, positive for a pair's first class."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pipeline.export.libsvm.limits import label_of
from svm_core.stored.class_model import ClassModel, OutlierModel
from svm_core.stored.classifier import Classifier
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.model import Model
from svm_core.stored.regression_model import RegressionModel


class LibsvmLayout(NamedTuple):
    svm_type: str
    header: dict[str, Any]  # the lines from `rho` on, each with its numbers
    vectors: Array  # for each line, its row among the machine's vectors
    coefficients: Array  # (lines, classes - 1)


def layout_of(model: Model, coefficients: Matrix) -> LibsvmLayout:
    intercepts = model.machine.intercepts
    if isinstance(model, RegressionModel):
        return _single("epsilon_svr", coefficients * model.scale, -(intercepts * model.scale + model.shift))
    assert isinstance(model, ClassModel)
    if isinstance(model, OutlierModel):  # 1 inside the frontier, where a row on a threshold also lies
        threshold = model.classifier.threshold
        rho = -intercepts if threshold is None else _below(-intercepts - threshold)
        return _single("one_class", coefficients, rho)
    return _pairs(model, coefficients, intercepts)


def _single(svm_type: str, coefficients: Matrix, rho: Array) -> LibsvmLayout:
    return LibsvmLayout(svm_type, {"rho": rho}, coefficients.indices, coefficients.data[:, None])


def _pairs(model: ClassModel, coefficients: Matrix, intercepts: Array) -> LibsvmLayout:
    """Lays a classifier out as class pairs. The classes keep their order: both programs give a tie to the earliest."""
    rule = model.classifier
    header: dict[str, Any] = {}
    first, second = rule.pairs.T
    if rule.n_classes > 2 and not rule.pairwise:  # the greatest output is the one that wins all its pairs
        coefficients, intercepts = coefficients[second] - coefficients[first], intercepts[second] - intercepts[first]
    cut = _cut(rule)
    tie_is_second = rule.threshold is not None and rule.positive == 0  # as every tie is in LIBSVM
    header["rho"] = intercepts - cut if tie_is_second else _below(intercepts - cut)
    header["label"] = list(map(label_of, model.classes))
    if rule.has_probabilities:
        slopes, offsets = (np.ones(len(first)), np.zeros(len(first))) if rule.platt is None else rule.platt.T
        header["probA"], header["probB"] = -slopes, offsets + slopes * cut
    homes, vectors, table = _by_class(csr_array(coefficients), rule)
    return LibsvmLayout("c_svc", header | {"nr_sv": np.bincount(homes, minlength=rule.n_classes)}, vectors, table)


def _cut(rule: Classifier) -> float:
    """Of two classes, the machine's output at which the second begins. It goes into `rho`."""
    if rule.n_classes > 2 or (rule.platt is not None and rule.platt[0, 0] <= 0):
        return 0.0
    return rule.cut if rule.positive else -rule.cut


def _by_class(coefficients: Matrix, rule: Classifier) -> tuple[Array, Array, Array]:
    """Each line's class, vector and coefficients against the other classes.

    A coefficient's sign tells the class of a support vector. Any other vector is listed under each class that needs it.
    """
    entries = coefficients.tocoo()
    first, second = rule.pairs[entries.row].T
    home, rival = np.where(entries.data > 0, second, first), np.where(entries.data > 0, first, second)
    lines, line = np.unique(home * coefficients.shape[1] + entries.col, return_inverse=True)
    table = np.zeros((len(lines), rule.n_classes - 1))
    column = np.where(rival > home, rival - 1, rival)  # a line has no column for its own class
    table[line, column] = -entries.data
    homes, vectors = np.divmod(lines, coefficients.shape[1])
    return homes, vectors, table


def _below(rho: Array) -> Array:
    """One step lower, so that a decision value of exactly zero counts as positive."""
    return np.asarray(rho - np.maximum(np.spacing(np.abs(rho)), 1e-300))
