"""From a request's bytes to its answer, for every form and every kind of model."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.serve.bodies import CSV, JSON, PARQUET, media_type
from pipeline.serve.refusals import Refusal
from pipeline.serve.served import Served
from svm_core.stored.files import load_model
from svm_core.stored.inputs import Category, Number, Vector
from svm_core.stored.machines import LinearMachine
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.regression_model import RegressionModel
from tests.samples import ROOT

FIXTURES = sorted((ROOT / "tests" / "fixtures").glob("format-*/*/"))


def adder(*inputs):
    """Its prediction is the features as decimal digits, the first one last. A null number is 7."""
    preprocessor = Preprocessor(inputs, np.full(width := sum(each.width for each in inputs), 7.0), None, False)
    machine = LinearMachine(10.0 ** np.arange(width)[None, :], np.zeros(1))
    common = {"label": "y", "label_type": "float64", "shift": 0, "scale": 1, "epsilon": 0}
    return Served(RegressionModel(preprocessor=preprocessor, regressor=machine, **common), "1")


SMALL = adder(Number("size"), Number("monthly_spend"), Category("colour", ("red",), null=True))


def answer(body, kind=JSON, served=SMALL, most_bytes=1 << 20):
    body = body if isinstance(body, bytes) else json.dumps(body, default=np.ndarray.tolist).encode()
    return json.loads(served.answer(body, kind, most_bytes, 1).body)


def predictions(*request, **options):
    return [row["prediction"] for row in answer(*request, **options)["predictions"]]


def record(**changes):
    return {"size": 1, "monthly_spend": 2, "colour": "red"} | changes


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda path: path.name)
def test_every_stored_model_answers_as_it_did_in_every_form(folder):
    served, rows = Served(load_model(folder), "1").tried(), pd.read_parquet(folder / "rows.parquet")
    expected = pd.read_parquet(folder / "expected.parquet")[served.model.output_names]
    plain = rows.astype({name: str for name in rows if rows[name].dtype.kind == "M"})
    plain = plain.astype(object).where(rows.notna(), None)
    records, split = plain.to_dict("records"), plain.to_dict("split")
    requests = [({"dataframe_split": split, "params": {"a": 1}}, JSON), (rows.to_parquet(), PARQUET)]
    requests += [({form: records}, JSON) for form in ("dataframe_records", "instances", "inputs")]
    requests += [({form: plain.to_dict("list")}, JSON) for form in ("instances", "inputs")]
    if not any(isinstance(spec, Vector) for spec in served.model.preprocessor.inputs):
        requests += [(rows.to_csv(index=False).encode(), CSV), ({"inputs": plain.to_dict()}, JSON)]
    found = [pd.DataFrame(answer(*request, served)["predictions"]) for request in requests]
    found.append(pd.DataFrame([answer({"instances": [each]}, served=served)["predictions"][0] for each in records]))
    ids = [name for name in served.model.ids if name in rows]
    assert all(list(each) == [*expected, *ids] for each in found)
    found = [each.drop(columns=ids) for each in found]
    found.append(pd.concat([served.model.predict(rows[at : at + 1]) for at in range(len(rows))]))
    for each in found:
        pd.testing.assert_frame_equal(each, expected, check_dtype=False, rtol=1e-6, atol=1e-6)


def test_the_shorter_forms():
    assert answer(record()) == [{"prediction": 121}]
    assert predictions({"inputs": record()}) == [121]
    assert predictions({"inputs": record(size=[1, 3])}) == [121, 123]
    assert predictions({"dataframe_split": {"columns": list(record()), "data": []}}) == []
    assert predictions({"instances": [[1, 2], [3, 4]]}, served=adder(Vector("v", 2))) == [21, 43]
    assert predictions(b"size\n1\n\n2\n", CSV, adder(Number("size"))) == [1, 7, 2]


def test_a_key_that_some_records_leave_out_is_null():
    records = [record(id=1), {"id": 2, "monthly_spend": 2, "colour": "red"}, {"id": 3, "size": 1, "note": "hello"}]
    assert predictions({"dataframe_records": records}) == predictions({"instances": records}) == [121, 127, 1071]


def test_names_may_differ_in_case_and_spaces_but_an_exact_one_wins():
    assert predictions(b"Size,Monthly Spend,COLOUR\n1,2,red\n", CSV) == [121]
    assert predictions({"instances": [record(Size=5)]}) == [121]
    with pytest.raises(Refusal, match="'a' is missing"):
        answer({"instances": [{"A": 1}]}, served=adder(Number("a"), Number("A")))


def split(*rows):
    return {"dataframe_split": {"columns": list(record()), "data": list(rows)}}


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        (split([1, 2, "red"], [1, 2]), JSON, "row 1 .* before column 'colour'"),
        (split([1, 2, "red", 4]), JSON, "row 0 .* after column 'colour'"),
        (split([1, 2, "red"], "abc"), JSON, "row 1 is not a list"),
        (b"size,monthly_spend,colour\n1,2,red\n1\n", CSV, "row 1 .* before column 'monthly_spend'"),
        ({"inputs": record(size=[1, 2], colour=["red"])}, JSON, "row 1 has no value in column 'colour'"),
        ({"instances": [record(), {"szie": 1, "colour": "red"}]}, JSON, "row 1 lacks column 'size' .* 'szie'"),
        ({"dataframe_records": [{"size": 1, "x": 2, "colour": "red"}, record()]}, JSON, "row 0 .* 'monthly_spend'"),
        ({"instances": [record(), 3]}, JSON, "row 1 is not a record"),
        ({"instances": [{"Size": 1, "SIZE": 2}]}, JSON, "'size' is missing, and could be any of"),
        ({"instances": [record(size=[1], monthly_spend=[2])]}, JSON, "'size' must hold a number"),
        ({"instances": [record(size=10**400)]}, JSON, "'size' must hold a number"),
        ({"instances": [record(monthly_spend=float("inf"))]}, JSON, "'monthly_spend' has an infinite value"),
        ({"instances": [record(colour=["red"])]}, JSON, "'colour' must hold a category"),
        ({"instances": [], "inputs": []}, JSON, "exactly one of the keys"),
        ({"rows": []}, JSON, "exactly one of the keys"),
        ([record()], JSON, "exactly one of the keys"),
        ({"dataframe_records": record()}, JSON, "list of records"),
        ({"dataframe_split": {"columns": [["size"]], "data": []}}, JSON, "list of names"),
        ({"dataframe_split": []}, JSON, "columns and data"),
        pytest.param(b'{"inputs":' + b"[" * 10**5, JSON, "nested too deeply", id="deep"),
        (b"{", JSON, "not valid JSON"),
        (b"\xff\xff", JSON, "not valid JSON"),
        (b"\xff", CSV, "UTF-8"),
        (b'size,monthly_spend,colour\n1,2,"red\n1,2,red\n', CSV, "not a CSV table"),
        (b"size", PARQUET, "not a Parquet file"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(body, kind, words):
    with pytest.raises(Refusal, match=words) as refusal:
        answer(body, kind)
    assert refusal.value.status == 400


def test_parquet_is_limited_by_what_it_holds():
    body = pd.DataFrame(record(), index=range(100_000)).to_parquet(index=False)
    with pytest.raises(Refusal, match="100000 rows") as refusal:
        answer(body, PARQUET, most_bytes=2 * len(body))
    assert refusal.value.status == 413


def test_content_types():
    assert media_type("text/csv; charset=UTF-8") == CSV
    for other in ("", "text/plain", "text/csv; charset=latin-1", "application/json; format=pandas-split"):
        with pytest.raises(Refusal) as refusal:
            media_type(other)
        assert refusal.value.status == 415


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_records": [record(), *[{}] * 400]},
        {"inputs": record(size=[1] * 400)},
        {"inputs": {name: {f"{name}{at}": 1 for at in range(120)} for name in record()}},
    ],
)
def test_a_small_body_cannot_stand_for_a_huge_table(body):
    with pytest.raises(Refusal, match="one byte a cell") as refusal:
        answer(body, most_bytes=1000)
    assert refusal.value.status == 413


def test_an_empty_batch_has_no_predictions_and_a_foreign_table_is_shown():
    assert predictions({"dataframe_records": []}) == []
    with pytest.raises(Refusal, match=r"begin with \['size;monthly_spend;colour'"):
        answer(b"size;monthly_spend;colour\n1;2;red", CSV)


def test_a_growable_vector_ignores_indices_that_training_never_saw():
    body = {"instances": [{"v": {"indices": [1, 9], "values": [2, 3]}}]}
    assert predictions(body, served=adder(Vector("v", 2, growable=True))) == [20]
    with pytest.raises(Refusal, match="outside its vector's size"):
        answer(body, served=adder(Vector("v", 2)))


def test_the_trial_row_has_no_null():
    preprocessor = replace(SMALL.model.preprocessor, fill=None)
    Served(replace(SMALL.model, preprocessor=preprocessor), "1").tried()
