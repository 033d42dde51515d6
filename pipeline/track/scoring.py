"""A model behind MLflow's scoring protocol."""

from typing import Any

import pandas as pd
from mlflow.models import Model as MlflowModel
from mlflow.pyfunc import PyFuncModel, scoring_server
from mlflow.types import Schema

from pipeline.track.packaging import signature_of
from svm_core.stored.model import Model
from svm_core.stored.pyfunc import ServedModel


class _Inputs(Schema):
    def pandas_types(self) -> list[Any]:
        """MLflow asks for these to parse a CSV request, and fails on `any`. With none, pandas infers them."""
        return []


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
    signature = signature_of(model)
    signature.inputs = _Inputs(signature.inputs.inputs)
    description = MlflowModel(signature=signature).add_flavor("python_function", loader_module=ServedModel.__module__)
    return scoring_server.init(PyFuncModel(description, served))
