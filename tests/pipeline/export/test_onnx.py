"""onnxruntime repeats `predict` on raw rows."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from pipeline.columns.kinds import summarise
from pipeline.commands.export import export
from pipeline.config.schema import Config, Preprocess
from pipeline.errors import ConfigError
from pipeline.export.onnx import graph, products, scoring
from pipeline.export.onnx.columns import null_text
from pipeline.features.preprocessor import fit_preprocessor
from svm_core.stored.inputs import Calendar, Category, Number
from svm_core.stored.kernel import KERNELS, Kernel
from svm_core.stored.machines import KernelMachine, LinearMachine
from svm_core.stored.preprocessor import Preprocessor
from svm_core.stored.regression_model import Logarithm
from svm_core.stored.transforms import PiecewiseLinear
from tests.pipeline.export.made_up import (
    FIXTURES,
    MIXED,
    TASKS,
    binned_machine,
    fixture,
    kernel_machine,
    made_up,
    model_of,
    raw_numbers,
    rows,
    stored,
    transform,
    wide_and_sparse,
    with_steps,
    with_transforms,
)
from tests.samples import messy, write

RULERS = {
    "a": (transform(np.linspace(5, 15, 37)), transform([0]), transform([8, 12])),
    "b": (transform([7, 9, 13]),),
    "constant": (transform([10]),),
    "v": tuple(transform(np.linspace(6, 14, 4 + part), part) for part in (2, 0, 1, 2)),
    "colour": (PiecewiseLinear(0, np.array([0.0, 1, 2]), np.array([0, 1.5, 0]), 0.0), transform([0, 1, 2])),
    "shape": (transform([0, 1, 2]),),
}


def feed(spec, frame, ruled):
    column = frame[spec.name]
    if isinstance(spec, Category):
        return column.astype(object).where(column.notna(), null_text(spec, ruled)).to_numpy(object)[:, None]
    if isinstance(spec, Calendar):
        return (column - pd.Timestamp(0, unit="s", tz=column.dt.tz)).dt.total_seconds().to_numpy()[:, None]
    return raw_numbers(spec, frame)


def answers(path, model, frame):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = zip(session.get_inputs(), model.preprocessor.inputs, strict=True)
    transforms = model.preprocessor.transforms
    found = session.run(None, {each.name: feed(spec, frame, spec.name in transforms) for each, spec in inputs})
    return pd.DataFrame({each.name: values for each, values in zip(session.get_outputs(), found, strict=True)})


def domains(body):
    inner = (attribute.g for node in body.node for attribute in node.attribute if attribute.name == "body")
    return {node.domain for node in body.node}.union(*map(domains, inner))


@pytest.fixture
def exported(tmp_path):
    def call(model):
        path = export(stored(model, tmp_path), str(tmp_path / "m.onnx"), "onnx", Config())["output"]
        onnx.checker.check_model(path, full_check=True)
        preprocessor = model.preprocessor
        looks_up = any(
            isinstance(each, Category) and each.name in preprocessor.transforms for each in preprocessor.inputs
        )
        assert domains(onnx.load(path).graph) == ({"", "ai.onnx.ml"} if looks_up else {""})
        return path

    return call


@pytest.fixture
def repeats(exported):
    def call(model, frame):
        expected = model.predict(frame).reset_index(drop=True)
        pd.testing.assert_frame_equal(answers(exported(model), model, frame), expected, rtol=0, atol=1e-8)
        return expected

    return call


@pytest.mark.parametrize("name", [name for name in FIXTURES if not name.startswith("text")])  # which have no export
def test_every_stored_kind_of_model(name, repeats):
    assert repeats(*fixture(name))["prediction"].nunique() > 1


@pytest.mark.parametrize("kernel", [*KERNELS, None])
@pytest.mark.parametrize("task", TASKS)
def test_every_rule_with_every_kernel_on_nulls_and_unseen_categories(task, kernel, repeats):
    assert repeats(made_up(task, kernel), rows())["prediction"].nunique() > 1


@pytest.mark.parametrize("task", ["platt and threshold", "rest and platt", "regression"])
def test_a_binned_model(task, repeats):
    assert repeats(made_up(task, "binned"), rows())["prediction"].nunique() > 1


@pytest.mark.parametrize("grids", [1, 40])  # the first grid has no cut
def test_a_value_beside_a_cut_is_rounded_to_float32_first(grids, repeats):
    machine = binned_machine(1, count=grids)
    model = model_of("regression", machine, Preprocessor((Number("a"),), None, None, False))
    near = np.outer(machine.grids.cuts, 1 + np.array([-2e-7, -1e-9, 0, 1e-9, 2e-7]))
    repeats(model, pd.DataFrame({"a": [*near.ravel(), 1e300, -1e300]}))


@pytest.mark.parametrize("count", [0, 1, 7, 8, 50])
@pytest.mark.parametrize(("task", "kernel"), [("coupled", "laplacian"), ("rest", "binned")])
def test_any_number_of_rows_fills_the_tiles(task, kernel, count, exported, monkeypatch):
    monkeypatch.setattr(scoring, "TILE_VALUES", 7 * 40)
    model = made_up(task, kernel)
    found, expected = answers(exported(model), model, rows()[:count]), model.predict(rows())[:count]
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
def test_sparse_vectors_stay_sparse(kernel, repeats, tmp_path):
    model, frame = wide_and_sparse(kernel)
    repeats(model, frame)
    assert (tmp_path / "m.onnx").stat().st_size < 8 * np.prod(model.machine.vectors.shape) / 20


def test_sparse_coefficients(repeats, monkeypatch):
    monkeypatch.setattr(products, "MOST_DENSE_VALUES", 0)
    assert repeats(made_up("coupled"), rows())["prediction"].nunique() == 4


def test_rbf_on_unscaled_values_far_apart(exported):
    values = np.add.outer([0, 1e9], np.linspace(0, 5, 20)).reshape(-1, 1)
    model = model_of("two", kernel_machine(Kernel("rbf"), values), Preprocessor((Number("a"),), None, None, False))
    found = answers(exported(model), model, pd.DataFrame(values + 0.1, columns=["a"]))
    expected = np.exp(-((values + 0.1 - values[model.machine.index].T) ** 2)) @ model.machine.beta
    np.testing.assert_allclose(found["score"], expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("task", ["two", "votes", "platt", "outliers"])
def test_no_support_vectors_and_so_only_ties(task, repeats):
    outputs, model = len(made_up(task).machine.intercepts), made_up(task)
    nothing = (np.zeros(0), np.zeros(0, int), np.zeros(outputs + 1, int), np.zeros(outputs))
    machine = KernelMachine(Kernel("rbf"), np.zeros((0, model.preprocessor.width)), *nothing)
    assert (repeats(model.with_machine(machine), rows(5))["score"] == 0).all()


@pytest.mark.parametrize("zone", [None, "UTC", "+05:30", "Europe/Berlin", "Australia/Lord_Howe"])
def test_the_calendar_follows_the_clocks_of_its_zone(zone, repeats):
    seconds = np.random.default_rng(0).uniform(-2e9, 4e9, 2000)
    changes = pd.to_datetime(
        ["2024-03-31 01:00", "2024-10-27 01:00", "2024-10-05 15:30", "2000-03-01 00:00", "1970"], format="ISO8601"
    )
    around = [each.timestamp() + step for each in changes for step in (-1, -0.5, 0, 1)]
    times = pd.Series(pd.to_datetime(np.round([*seconds, *around, np.nan], 1), unit="s"))
    machine = LinearMachine(np.arange(1.0, 7)[None], np.zeros(1))
    model = model_of("regression", machine, Preprocessor((Calendar("at", zone),), np.full(6, 0.1), None, False))
    frame = pd.DataFrame({"at": times.dt.tz_localize("UTC") if zone else times})
    assert repeats(model, frame)["prediction"].nunique() > 500


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("timestamps", ["date", "trend"])
def test_the_date_within_and_beyond_the_training_range(zone, timestamps, repeats):
    seconds = np.random.default_rng(0).uniform(1.5e9, 1.9e9, 300).astype("datetime64[s]")
    times = pd.Series([*seconds, *np.array(["0001-01-02", "9999-12-30", "NaT"], "datetime64[s]")], dtype="M8[s]")
    frame = pd.DataFrame({"at": times.dt.tz_localize("UTC") if zone else times})
    spec = Calendar("at", zone, has_date=True)
    columns = {"at": spec.read(frame["at"][:300].sort_values()[100:200])}
    settings = Preprocess(timestamps=timestamps)
    preprocessor = fit_preprocessor([spec], summarise(columns, [spec]), 100, settings, columns, clips=True)
    model = model_of("regression", LinearMachine(np.eye(7)[-1:], np.zeros(1)), preprocessor)
    assert repeats(model, frame)["prediction"].round(8).nunique() == (101 if timestamps == "date" else 301)


def test_names_and_classes_stay_text(repeats, tmp_path):
    names = ["score", "input_score", "_0", "größe (m²)/ 1", "probability_01", "_3"]
    model = made_up("platt", inputs=tuple(map(Number, names)))
    frame = pd.DataFrame(np.random.default_rng(0).normal(10, 3, (50, 6)), columns=names)
    assert set(repeats(replace(model, classes=("01", "ü 1"), label_type="string"), frame)["prediction"]) == {
        "01",
        "ü 1",
    }
    found = [each.name for each in onnx.load(tmp_path / "m.onnx").graph.input]
    assert found == ["input_input_score", *names[1:4], "input_probability_01", "_3"]


@pytest.mark.parametrize("other", [False, True])
@pytest.mark.parametrize("null", [False, True])
@pytest.mark.parametrize("categories", [("blue", "red"), ("", "blue"), ("None", "blue")])
def test_empty_strings_and_words_for_null(categories, null, other, repeats):
    model = made_up(inputs=(*MIXED[:4], Category("colour", categories, other, null)))
    frame = rows(5).assign(colour=["", "None", "NA", "blue", "unseen"])
    repeats(model, frame)
    if not null and categories[0] != "blue":
        model = with_steps(model, fill=model.preprocessor.fill + np.eye(model.preprocessor.width)[6])
    repeats(model, pd.concat([frame, rows(1).assign(colour=None)]))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"a": np.nan}, "has a missing value"),
        ({"colour": None}, "has a missing value"),
        ({"shape": ""}, "has a missing value"),
        ({"constant": np.inf}, "has an infinite value"),
        ({"b": 1e200}, "far outside the range"),
    ],
)
def test_rows_that_predict_refuses_fail_the_run(change, reason, repeats, tmp_path):
    model, frame = with_steps(made_up(kernel="poly"), fill=None), rows(nulls=False)
    repeats(model, frame)
    with pytest.raises((ValueError, OverflowError)):
        model.predict(frame.assign(**change))
    with pytest.raises(Exception, match=reason):
        answers(tmp_path / "m.onnx", model, frame.assign(**change))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", None])
@pytest.mark.parametrize("ruled", [list(RULERS), ["b", "colour"], ["a", "v", "shape"], ["constant"]])
def test_inputs_with_and_without_transforms(ruled, kernel, is_sparse, repeats):
    model = with_transforms({name: RULERS[name] for name in ruled}, "platt", kernel, is_sparse=is_sparse)
    assert repeats(model, rows())["score"].nunique() > 250


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("ruled", [list(RULERS), ["constant"]])
def test_transforms_on_few_rows(ruled, count, exported):
    model = with_transforms({name: RULERS[name] for name in ruled})
    found, expected = answers(exported(model), model, rows()[:count]), model.predict(rows())[:count]
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 8, 9, 4000])
def test_values_on_between_and_beyond_the_knots(size, repeats):
    knots = np.sort(np.random.default_rng(0).standard_cauchy(size))
    beside = [np.nextafter(knots, end) for end in (-np.inf, np.inf)]
    values = np.concatenate([knots, *beside, knots[1:] - np.diff(knots) / 3, [-1.7e308, 1.7e308, np.nan]])
    model = with_transforms({"a": (transform([0, 1]), transform(knots), transform([-5]))}, inputs=(Number("a"),))
    repeats(model, pd.DataFrame({"a": values}))


@pytest.mark.parametrize("null", [False, True])
@pytest.mark.parametrize("categories", [(), ("blue", "rød"), ("", "blue"), ("None", "blue")])
def test_places_of_categories_nulls_and_other_values(categories, null, repeats):
    model = with_transforms(
        {"c": (transform(range(len(categories) + 1)),)}, inputs=(Category("c", categories, null=null),)
    )
    found = repeats(model, pd.DataFrame({"c": ["", "None", "NA", "blue", "rød", "unseen", None]}))
    assert found["prediction"].nunique() == len(categories) + 2


@pytest.mark.parametrize("ruled", [False, True])
@pytest.mark.parametrize(
    ("categories", "texts", "refused"),
    [
        (
            ("dark red", "rød", "a\tb"),
            [" dark red\t", "\xa0rød \r\n", " a\tb ", "dark", "  ", " NA ", "dark  red"],
            None,
        ),
        ((" a", "a ", "b  "), [" a", "a ", "b", "\tb"], "a"),
        (("01", "2.5", "-3", "x", "0"), ["1", " 1.00", "2.50", "-03.", "25e-1", "1E0", "-0.0", "4", "9" * 400], None),
        (("1", "01", "1.1"), ["1", " 01", "1.100000023841858", "1.099609375"], "1.0"),
        (("True", "False"), ["true", " FALSE", "1", "0.0", "2"], None),
        ((str(2**60), str(2**60 + 1)), [f" {2**60 + 1}", f"{2**60 + 1}.0", str(2**60 + 2)], f"{2**60}.0"),
        ((str(2**53 + 1), "12"), ["12.0", str(2**53)], f"{2**53}.0"),
        (("yes", "no"), ["7", " no"], "1"),
        (("7%", "exempt"), ["7% ", "8%"], "0.07"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_categories_in_other_spellings(categories, texts, refused, ruled, repeats, tmp_path):
    transforms = {"c": (transform(range(len(categories) + 1)),)} if ruled else {}
    model = with_transforms(transforms, inputs=(Category("d", ("u", "v")), Category("c", categories, null=True)))
    repeats(model, pd.DataFrame({"c": [*texts, *categories, None], "d": "v "}))
    if refused:
        with pytest.raises(Exception, match="column 'c' has a value that cannot be matched"):
            answers(tmp_path / "m.onnx", model, pd.DataFrame({"c": [refused], "d": "u"}))


def test_transforms_on_the_calendar(repeats):
    transforms = {"at": tuple(transform([-1, -1e-16, 0, 2e-16, 0.5, 1], part) for part in range(6))}
    times = pd.to_datetime([*np.random.default_rng(0).integers(0, 2e9, 500), np.nan], unit="s", utc=True)
    repeats(with_transforms(transforms, inputs=(Calendar("at", "Europe/Berlin"),)), pd.DataFrame({"at": times}))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"a": np.nan}, "has a missing value"),
        ({"b": np.nan}, "has a missing value"),
        ({"colour": None}, "has a missing value"),
        ({"colour": "NA"}, "has a missing value"),
        ({"a": -np.inf}, "has an infinite value"),
        ({"b": np.inf}, "has an infinite value"),
    ],
)
def test_transforms_hide_no_row_that_predict_refuses(change, reason, repeats, tmp_path):
    model = with_steps(with_transforms({name: RULERS[name] for name in ("a", "colour")}), fill=None)
    repeats(model, frame := rows(nulls=False))
    with pytest.raises(ValueError, match=reason):
        model.predict(frame.assign(**change))
    with pytest.raises(Exception, match=reason):
        answers(tmp_path / "m.onnx", model, frame.assign(**change))


def test_more_ruled_numbers_add_no_nodes(exported, repeats):
    def model(count):
        transforms = {f"x{at}": (transform(np.linspace(-2, 2, 200 + at % 50)), transform([0])) for at in range(count)}
        return with_transforms(transforms, inputs=tuple(map(Number, transforms)))

    few, many = (len(onnx.load(exported(model(count))).graph.node) for count in (2, 300))
    assert few == many < 150
    repeats(model(300), pd.DataFrame(np.random.default_rng(0).normal(size=(50, 300))).add_prefix("x"))


@pytest.mark.parametrize(("unit", "floor"), [(1e-6, None), (1.0, None), (1e9, None), (1.0, 0.01)])
def test_the_logarithm_is_undone_near_zero_and_up_to_its_limit(unit, floor, exported):
    preprocessor = Preprocessor((Number("a"),), None, None, False)
    model = model_of("regression", LinearMachine(np.ones((1, 1)), np.zeros(1)), preprocessor)
    model = replace(model, shift=0.0, scale=2.0, logarithm=Logarithm(unit, 14.0, floor))
    sizes = np.append(np.geomspace(1e-12, 1e4, 200), 0)
    frame = pd.DataFrame({"a": [*sizes, *-sizes]})
    pd.testing.assert_frame_equal(answers(exported(model), model, frame), model.predict(frame), rtol=1e-13, atol=0)


def test_a_prediction_under_the_lower_limit_is_zero(exported):
    preprocessor = Preprocessor((Number("a"),), None, None, False)
    model = model_of("regression", LinearMachine(np.ones((1, 1)), np.zeros(1)), preprocessor)
    model, frame = replace(model, shift=1.0, scale=2.0, non_negative=True), pd.DataFrame({"a": [-3, -0.25, 4]})
    for found in (answers(exported(model), model, frame), model.predict(frame)):
        assert found["prediction"].tolist() == [0, 0.5, 9]


def peak_mib(path):
    """Of a process that scores 20,000 rows."""
    script = """import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
value = {"tensor(double)": 1.0, "tensor(string)": "1"}
session.run(None, {each.name: numpy.full((20_000, each.shape[1]), value[each.type]) for each in session.get_inputs()})
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    return int(subprocess.check_output([sys.executable, "-c", script, path])) >> 10


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_laplacian_kernel_needs_little_memory(exported):
    """All kernel values at once would take 800 MB, and their differences 4.8 GB."""
    assert peak_mib(exported(made_up(kernel="laplacian", inputs=MIXED[:4], vectors=5000))) < 300


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_categories_and_knots_need_little_memory(repeats, tmp_path):
    """One flag for each row and category would take 400 MB."""
    names = tuple(map(str, range(20_000)))
    indicators = [PiecewiseLinear(0, np.arange(at - 1.0, at + 2), np.array([0, 2.0, 0]), 0.0) for at in range(25)]
    transforms = {"c": (*indicators, transform(range(20_001))), "a": (transform(range(4000)),)}
    model = with_transforms(transforms, inputs=(Category("c", names), Number("a")))
    repeats(model, pd.DataFrame({"c": [*names, "unseen", None], "a": np.linspace(-1, 4001, 20_002)}))
    assert peak_mib(tmp_path / "m.onnx") < 300


def test_a_model_too_large_for_the_format_is_refused(exported, monkeypatch, tmp_path):
    monkeypatch.setattr(graph, "MOST_BYTES", 1000)
    with pytest.raises(ConfigError, match="over the 2 GiB"):
        exported(made_up())
    assert not (tmp_path / "m.onnx").exists()


def test_from_the_registry_by_the_command(train, cli, name, tmp_path):
    from pipeline.track.models import open_model

    write(messy(300), data := tmp_path / "rows.parquet")
    train(data, "data.id=key", "model.probability=true", "threshold.maximize=f1", "preprocess.timestamps=calendar")
    result = cli("export", uri := f"models:/{name}@champion", tmp_path).result
    assert (result["status"], result["format"], result["output"]) == ("exported", "onnx", str(tmp_path / "model.onnx"))
    model, frame = open_model(uri, Config().mlflow), messy(seed=1).assign(shape="unseen")
    pd.testing.assert_frame_equal(answers(result["output"], model, frame), model.predict(frame), rtol=0, atol=1e-8)
