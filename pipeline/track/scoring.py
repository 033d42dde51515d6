"""A model behind MLflow's scoring protocol."""

from typing import Any

import pandas as pd
from mlflow.models import Model as MlflowModel
from mlflow.pyfunc import PyFuncModel, scoring_server

from pipeline.track.packaging import signature_of
from svm_core.stored.model import Model
from svm_core.stored.pyfunc import ServedModel


def scoring_app(model: Model) -> Any:
    """It predicts once first, so that no request waits for code to compile."""
    served = ServedModel(model)
    served.predict(
        pd.DataFrame(
            {
                spec.name: [{"number": 0, "category": "", "vector": [0.0] * spec.size}[spec.kind]]
                for spec in model.preprocessor.inputs
            }
        )
    )
    description = MlflowModel(signature=signature_of(model)).add_flavor(
        "python_function", loader_module=ServedModel.__module__
    )
    return scoring_server.init(PyFuncModel(description, served))
