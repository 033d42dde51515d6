"""Logging a model, and proving that what was logged predicts as what was trained."""

import numpy as np

from pipeline.columns.kinds import columns_of
from pipeline.errors import JobError
from pipeline.prepare.examples import TrainingRows
from pipeline.track.packaging import load_pyfunc
from pipeline.track.registry import downloaded
from pipeline.track.run import Run
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model

VERIFIED_ROWS = 200


def log_verified(run: Run, model: Model, rows: TrainingRows, tested: Model | None = None) -> str:
    """Returns the logged model's id. A fresh download of it is given a raw frame, as a service would."""
    model_id, preprocessor = run.upload_model(model, tested), model.preprocessor
    for batch in rows.examples.batches(rows.chunks[0]):
        chosen = rows.examples.choose(batch)[0]
        if len(chosen):
            break
    table = batch.table.select([spec.name for spec in preprocessor.inputs]).take(
        chosen[:: -(-len(chosen) // VERIFIED_ROWS)]
    )
    expected = model.outputs(model.score(preprocessor.transform(columns_of(table, preprocessor.inputs))))
    with downloaded(run.store, f"models:/{model_id}", patiently=True) as folder:
        served = load_pyfunc(folder).predict(table.to_pandas(ignore_metadata=True, integer_object_nulls=True))
    for name, values in expected.items():
        if not _alike(served[name].to_numpy(), values):
            raise JobError(f"the logged model does not repeat the trained one's {name}, so it was not registered")
    run.accept_model(model_id)
    return model_id


def _alike(served: Array, expected: Array) -> bool:
    if expected.dtype != np.float64:
        return list(served) == list(expected)
    return np.allclose(served, expected, 1e-7, 1e-9 * max(1, np.abs(expected).max()))
