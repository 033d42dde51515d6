"""The text of the file that `svm-predict` reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pipeline.export.coefficients import expansion
from pipeline.export.libsvm.layout import layout_of
from svm_core.stored.matrices import Matrix, is_sparse
from svm_core.stored.model import Model

_KERNELS = {  # LIBSVM's name, and the parameters that it reads
    "linear": ("linear", ()),
    "poly": ("polynomial", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
}


def model_lines(model: Model) -> Iterator[str]:
    kernel, vectors, by_output = expansion(model.machine)
    layout = layout_of(model, by_output)
    name, parameters = _KERNELS[kernel.name]
    header = {"svm_type": layout.svm_type, "kernel_type": name} | {key: getattr(kernel, key) for key in parameters}
    header |= {"nr_class": layout.coefficients.shape[1] + 1, "total_sv": len(layout.vectors)} | layout.header
    yield from (f"{key} {_words(values)}" for key, values in header.items())
    yield "SV"
    for coefficients, row in zip(layout.coefficients, layout.vectors, strict=True):
        yield " ".join([_words(coefficients), *(f"{at + 1}:{value}" for at, value in _entries(vectors, row))])


def _words(values: Any) -> str:
    """The values, with spaces between them. Python prints a float with the digits that give it back exactly."""
    return " ".join(map(str, np.ravel(values).tolist()))


def _entries(vectors: Matrix, row: int) -> list[tuple[int, float]]:
    """A row's indices and values, in the rising order on which LIBSVM relies."""
    if is_sparse(vectors):
        span = slice(vectors.indptr[row], vectors.indptr[row + 1])
        return sorted(zip(vectors.indices[span].tolist(), vectors.data[span].tolist(), strict=True))
    return [(at, value) for at, value in enumerate(vectors[row].tolist()) if value]
