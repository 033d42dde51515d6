"""A code too long for a float is read exactly, or refused. Another row's null never changes its answer."""

from decimal import Decimal

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline.columns.kinds import column_of
from pipeline.serve.csv_body import read_csv
from svm_core.stored.columns import ColumnError
from svm_core.stored.inputs import Category
from tests.samples import write

ONE, OTHER = 2**60, 2**60 + 1  # both round to the first
SHOP = Category("shop", ("7", str(ONE), str(OTHER), "1e+20"))


def test_mlflow_refuses_a_code_that_a_null_has_rounded(train, tmp_path):
    shops = np.resize([ONE, OTHER, 7], 90)
    data = write({"shop": shops.astype(str), "label": shops == OTHER}, tmp_path / "a.parquet")
    model = mlflow.pyfunc.load_model(train(data, "model.type=logistic").result["model_uri"])
    assert model.predict(pd.DataFrame({"shop": [ONE, OTHER]}))["prediction"].tolist() == [False, True]
    assert model.predict(pd.DataFrame({"shop": [str(OTHER), None]}))["prediction"][0]
    with pytest.raises(mlflow.MlflowException, match=r"'shop' has the float .* give long codes as strings") as refusal:
        model.predict(pd.DataFrame([{"shop": OTHER}, {"shop": None}]))
    assert refusal.value.get_http_status_code() == 400


def test_a_float_that_cannot_be_a_rounded_code_passes():
    assert SHOP.read(pd.Series([7.0, 1e20, 2.0**70, None])).names == ["7", "1e+20", str(2**70)]


@pytest.mark.parametrize("code", [OTHER, Decimal(OTHER)])
def test_integers_and_decimals_stay_exact_beside_a_null(code):
    assert column_of(pa.chunked_array([[code, None]]), SHOP).names == [str(OTHER)]
    assert SHOP.read_list([code, None]).names == [str(OTHER)]
    with pytest.raises(ColumnError, match="too few digits"):
        column_of(pa.array([float(code), None]), SHOP)


@pytest.mark.parametrize("text", [f"{float(OTHER):.1f}", repr(float(OTHER))])
def test_a_code_that_was_rounded_on_its_way_into_csv_is_refused(text):
    (cells,) = read_csv(f"shop\n7.0\n{text}\n".encode(), [SHOP], []).inputs
    with pytest.raises(ColumnError, match="too few digits"):
        SHOP.read_list(cells)
