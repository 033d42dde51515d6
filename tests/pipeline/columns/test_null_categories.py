"""Null, the empty string, and categories such as "None" that pandas reads as null."""

import mlflow
import numpy as np
import pandas as pd
import pytest

from pipeline import load_model
from pipeline.columns.kinds.category import CategoryKind
from pipeline.config.schema import Preprocess
from svm_core.stored.columns import ColumnError
from svm_core.stored.inputs import Category

VALUES = [None, "", "None", "NA", "gas", "unseen"]


def fitted(counts, **settings):
    kind, spec = CategoryKind(), Category("heating")
    column = spec.read_list([value for value, rows in counts.items() for _ in range(rows)])
    return kind.fit(spec, kind.summarise(column), len(column.codes), Preprocess(**settings))


@pytest.mark.parametrize(
    ("counts", "read_as"),
    [
        ({}, ["-", "-", "-", "-"]),
        ({"None": 40}, ["None", "None", "None", "-"]),
        ({"None": 5, "NA": 40}, ["NA", "NA", "None", "NA"]),
        ({"None": 40, None: 1, "": 1}, ["None", "None", "None", "-"]),
        ({"None": 40, None: 20}, ["(null)", "(null)", "None", "(null)"]),
        ({None: 20}, ["(null)", "(null)", "(null)", "(null)"]),
        ({"": 20}, ["", "", "-", "-"]),
        ({"": 20, None: 20}, ["", "", "-", "-"]),
        ({"": 20, "None": 40}, ["", "", "None", "-"]),
    ],
    ids=str,
)
def test_which_indicator_each_value_sets(counts, read_as):
    spec, fill, *_ = fitted(counts | {"gas": 50})

    def indicators(values):
        rows = spec.encode(spec.read_list(values), fill)
        return [spec.feature_name(row.argmax()).removeprefix("heating = ") if row.any() else "-" for row in rows]

    assert indicators(VALUES) == [indicators([value])[0] for value in VALUES] == [*read_as, "gas", "-"]


def test_where_nulls_are_refused_a_rare_empty_string_is_still_a_category():
    spec = fitted({"gas": 50, "None": 40, "oil": 5, "": 1}, missing="error", max_categories=2).spec
    assert spec.encode(spec.read_list(["", "None", "oil"]), None).argmax(axis=1).tolist() == [0, 1, 3]
    with pytest.raises(ColumnError, match="missing value"):
        spec.encode(spec.read_list([None]), None)


def test_a_csv_scores_the_same_through_pandas_as_through_convert(cli, train, tmp_path):
    draw = np.random.default_rng(0)
    heating, area = draw.choice(["gas", "oil", "None"], 200), draw.normal(size=200).round(2)
    rent = 10 * area + np.select([heating == "gas", heating == "None"], [5, -30])
    pd.DataFrame({"heating": heating, "area": area, "label": rent}).to_csv(text := tmp_path / "a.csv", index=False)
    cli("convert", text, converted := tmp_path / "a.parquet")
    uri = train(converted, "model.type=svr").result["model_uri"]
    model, read = load_model(uri), pd.read_csv(text)
    assert read["heating"].isna().any()
    assert model.score(read, rent) == model.score(pd.read_parquet(converted), rent) > 0.95
    np.testing.assert_allclose(mlflow.pyfunc.load_model(uri).predict(read)["prediction"], model.predict(read))
