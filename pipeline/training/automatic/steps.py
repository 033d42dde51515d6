"""How far each step of each ruler moves a Laplacian model's output.

The kernel is a product over the features, so one feature's factor can be exchanged for that of any mark on its ruler.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from pipeline.prepare.gauges import Gauges
from svm_core.stored.class_model import ClassModel
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model

PROBES = 128
DIGITS = 3  # the last bits of a product can differ from run to run, and the next rough fit would magnify that


def step_effects(model: Model, X: Array, gauges: Gauges) -> Array:
    """The root mean square over some of the prepared rows `X`, for all the steps in a row."""
    machine, X = model.machine, X[:: -(-len(X) // PROBES)]
    assert isinstance(machine, KernelMachine)
    gamma = machine.kernel.gamma
    shape = (len(machine.intercepts), len(machine.vectors))
    weights = csr_array((machine.beta, machine.index, machine.starts), shape)[_deciding_outputs(model, X)].toarray()
    distances = gamma * cdist(X, machine.vectors, "cityblock")
    rows, vectors = gamma * X.T.astype(np.float64), gamma * machine.vectors.T
    effects = []
    for gauge, x, z in zip(gauges.all, rows, vectors, strict=True):
        others = weights * np.exp(np.abs(x[:, None] - z) - distances)
        outputs = others @ np.exp(-np.abs(z[:, None] - gamma * gauge.marks))
        effects.append(np.sqrt(np.mean(np.diff(outputs) ** 2, axis=0)))
    fraction, exponent = np.frexp(np.concatenate(effects))
    return np.asarray(np.ldexp(fraction.round(DIGITS), exponent))


def _deciding_outputs(model: Model, X: Array) -> Array:
    """Among many classes, the output between each row's best two."""
    if not isinstance(model, ClassModel) or len(model.classes) == 2:
        return np.zeros(len(X), int)
    first, second = np.sort(np.argsort(model.classifier.score(X).by_class, axis=1)[:, -2:], axis=1).T
    return np.asarray(first * (2 * len(model.classes) - first - 3) // 2 + second - 1)
