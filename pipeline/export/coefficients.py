"""A hyperplane or a sum of kernels, as kernel values times a matrix."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from svm_core.stored.kernel import Kernel
from svm_core.stored.machines import KernelMachine, LinearMachine, Machine
from svm_core.stored.matrices import Matrix


def expansion(machine: Machine) -> tuple[Kernel, Matrix, Matrix]:
    """The kernel, the vectors, and sparse coefficients (outputs, vectors). A hyperplane's one vector is its weights."""
    outputs = len(machine.intercepts)
    if isinstance(machine, LinearMachine):
        return Kernel("linear"), machine.weights.astype(np.float64), eye_array(outputs, format="csr")
    assert isinstance(machine, KernelMachine)
    if not len(machine.beta):
        return Kernel("linear"), np.zeros((1, machine.vectors.shape[1])), csr_array((outputs, 1))
    shape = (outputs, machine.vectors.shape[0])
    coefficients = csr_array((machine.beta, machine.index, machine.starts), shape, np.float64, copy=True)
    coefficients.sum_duplicates()
    return machine.kernel, machine.vectors.astype(np.float64), coefficients
