"""ISO dates and times in a column of strings are what a typed column would be."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline import load_model
from pipeline.columns.inference import calendar_of
from pipeline.columns.kinds import column_of
from pipeline.errors import DataError
from pipeline.serve.compatibility import breaking_changes
from svm_core.stored.columns import ColumnError
from svm_core.stored.inputs import Calendar, Category
from svm_core.stored.preprocessor import Preprocessor
from tests.pipeline.prepared import prepared
from tests.samples import write

DAYS = [f"2025-01-{day:02}" for day in range(1, 29)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([*DAYS, " 2025-02-01T10:00 ", "", "NaT", "N/A"], Calendar("at")),
        (["2025-01", "2025-02", "2024-12"], Calendar("at")),
        (["2025-01-01T10:00-03:30", "2025-01-02"], Calendar("at", "-03:30")),
        (["2025-01-01T10:00+01:00", "2025-07-01T10:00+02:00"], Calendar("at", "UTC")),
        ([*DAYS, "2025-02-30", "soon "], Calendar("at", None, ("soon",))),
        ([*DAYS, *["tbd", "never", "open", "later"] * 3], Calendar("at", None, ("later", "never", "open", "tbd"))),
        ([*DAYS, *"abcdefghijkl", "l"], Calendar("at", None, (*"abcdefghi", "l"))),
        ([*DAYS[:5], *["gold", "silver"] * 40], None),
        ([*DAYS[:5], *(f"03/{day}/2025" for day in range(10, 20))], None),
        ([*DAYS, *["never"] * 100], Calendar("at", None, ("never",))),
        (["20250101", "20250102"], None),
        (["2025-01-01-17", "2025-01-02-09"], None),
        (["2010-11", "2011-12", "2009-10", "2012-13"], None),
        (["4711-01", "4711-02"], None),
        (["2025-01-01", "red", "blue"], None),
        ([f"{day} the parcel came" for day in DAYS], None),
    ],
)
def test_which_strings_are_times(texts, expected):
    assert calendar_of("at", Counter(texts)) == expected


@pytest.mark.parametrize("zone", [None, "+09:00"])
@pytest.mark.parametrize(
    "texts",
    [
        ["2025-03-01", " 2025-03-02 23:30\t", "9999-12-31", "", None],
        ["2025-03-01T23:30:00.123456789Z", "2025-03-31T23:30-0330", "never"],
        ["2025-03-01T23:30Z", "2025-03-02", "2025-04", "2025-W10-3"],
    ],
)
def test_a_whole_column_is_read_as_each_of_its_cells(texts, zone):
    spec = Calendar("at", zone, ("never",))
    np.testing.assert_array_equal(column_of(pa.chunked_array([texts]), spec), spec.read_list(texts))
    with pytest.raises(ColumnError, match="'at' must hold a time"):
        column_of(pa.array([*texts, "01/03/2025"]), spec)


def test_text_gives_the_model_of_its_typed_twin(train, tmp_path):
    draw = np.random.default_rng(0)
    at = pd.Series(pd.Timestamp("2025-01-01", tz="+09:00") + pd.to_timedelta(draw.integers(0, 500, 300), unit="h"))
    typed = pd.DataFrame({"at": at.mask(at.index % 40 == 0), "x": draw.normal(size=300), "label": at.dt.hour < 9})
    text = typed.assign(at=pd.Categorical(typed["at"].map(lambda each: f"{each} ").replace("NaT ", "never")))
    settings = ("preprocess.timestamps=calendar", "model.type=logistic")
    outcomes = [train(write(rows, tmp_path / f"{at}.parquet"), *settings) for at, rows in enumerate((typed, text))]
    assert "such as ['never'], is null" in outcomes[1].log
    twin, model = (load_model(each.result["model_uri"]) for each in outcomes)
    for rows in (typed, text):
        np.testing.assert_allclose(model.decision_function(rows), twin.decision_function(typed), atol=1e-12)


def test_a_named_model_leaves_them_out_as_it_does_timestamps(tmp_path, caplog):
    data = write({"day": DAYS * 2, "x": np.arange(56.0), "label": [0, 1] * 28}, tmp_path / "a.parquet")
    assert [spec.name for spec in prepared(data, "preprocess.timestamps=ignore")[0].inputs] == ["x"]
    assert "column 'day' is left out: it holds dates or times; see preprocess.timestamps" in caplog.text
    with pytest.raises(DataError, match=r"'day' in data\.features cannot be a feature"):
        prepared(data, "preprocess.timestamps=ignore", "data.features=day,x")


@pytest.mark.parametrize(("categories", "breaks"), [(DAYS, False), (["red"], True)])
def test_a_server_goes_on_from_dates_as_categories_to_a_calendar(categories, breaks):
    old, new = (Preprocessor((spec,), None, None, False) for spec in (Category("at", categories), Calendar("at")))
    assert bool(breaking_changes(old, new)) == breaks


def test_training_refuses_the_cell_that_scoring_would_unless_the_column_is_dropped(tmp_path):
    days = [*DAYS, *DAYS[1:], "03/01/2025"]
    data = write({"day": days, "x": np.arange(56.0), "label": [0, 1] * 28}, tmp_path / "a.parquet")
    with pytest.raises(DataError, match=r"'day' must hold a time .*03/01/2025"):
        prepared(data, "preprocess.timestamps=calendar")
    kept = prepared(data, "preprocess.timestamps=calendar", "preprocess.drop=day")[0].inputs
    assert [spec.name for spec in kept] == ["x"]
