"""Categories in other spellings, from training through every way of scoring."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline import load_model
from pipeline.columns.kinds import column_of
from pipeline.serve.bodies import CSV, JSON, PARQUET
from pipeline.serve.refusals import Refusal
from pipeline.serve.served import Served
from svm_core.stored.inputs import Category
from tests.pipeline.prepared import prepared
from tests.samples import write


@pytest.mark.parametrize(
    "array",
    [
        pa.array([250.8, None, 7], pa.float32()),
        pa.array(np.array([250.8, np.nan, 7], np.float16)),
        pa.array([Decimal("250.800"), None, Decimal(7)]),
        pa.array(["250.80\t", None, "7.0"], pa.large_string()),
    ],
    ids=lambda array: str(array.type),
)
def test_arrow_types_find_their_categories(array):
    column = column_of(array, Category("c", ("007", "250.8")))
    assert (column.codes.tolist(), column.names) == ([0, -1, 1], ["250.8", "007"])


def test_a_rare_spelling_that_training_saw_stays_apart(tmp_path):
    codes = ["1"] * 20 + ["01"] * 15 + ["001", "9", "9", "9"]
    data = write({"code": codes, "label": np.arange(len(codes)) % 2}, tmp_path / "a.parquet")
    (spec,) = prepared(data, "data.holdout=0", "preprocess.max_categories=2")[0].inputs
    assert (spec.categories, spec.other) == (("001", "01", "1"), True)


def test_files_that_were_converted_one_by_one_score_as_their_text(cli, train, tmp_path):
    draw = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"fee": draw.choice(["$5", "$1,200", "?", "waived", "later"], 200), "x": draw.normal(size=200).round(2)}
    )
    rows["label"] = rows["fee"].isin(["$1,200", "?"])
    later = rows[~rows["fee"].isin(["waived", "later"])]
    (tmp_path / "days").mkdir()
    for name, part in {"all": rows, "days/1": later[:40], "days/2": later[40:]}.items():
        part.to_csv(tmp_path / "a.csv", index=False)
        cli("convert", tmp_path / "a.csv", tmp_path / f"{name}.parquet")
    uri = train(tmp_path / "all.parquet", "model.type=logistic").result["model_uri"]
    model = load_model(uri)
    expected = model.decision_function(later)
    cli("predict", uri, tmp_path / "days", tmp_path / "out.parquet")
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "out.parquet")["score"], expected)
    assert cli("evaluate", uri, tmp_path / "days").result["metrics"]["accuracy"] == 1

    def served(body, kind):
        answer = json.loads(Served(model.model, "1").answer(body, kind, 1 << 20, 1).body)
        return [row["score"] for row in answer["predictions"]]

    padded = later[:40].assign(fee=later["fee"] + "\t")
    bodies = {PARQUET: (tmp_path / "days/1.parquet").read_bytes(), CSV: padded.to_csv(index=False).encode()}
    bodies[JSON] = json.dumps({"inputs": padded.to_dict("list")}).encode()
    for kind, body in bodies.items():
        np.testing.assert_allclose(served(body, kind), expected[:40])
    with pytest.raises(Refusal, match=r"column 'fee' has the value .* trained on text such as '\$"):
        served(pd.read_parquet(tmp_path / "days/1.parquet").to_parquet(), PARQUET)


def test_a_spelling_that_only_a_test_row_has_does_not_move_it_to_training(tmp_path):
    """The holdout hashes a row's values, so it must not see them respelt once the categories are fitted."""
    names = np.resize(["red", "blue"], 400).astype(object)
    names[:20] = [name + " " * (at + 1) for at, name in enumerate(names[:20])]
    data = write({"c": names, "x": np.arange(400.0) ** 0.5, "label": np.arange(400) % 2}, tmp_path / "a.parquet")
    preprocessor, block = prepared(data)
    assert set(names[block["row_ids"]]) == set(preprocessor.inputs[0].categories)
