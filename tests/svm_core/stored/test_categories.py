"""A value finds its category in any padding, spelling or type, or is refused by its column's name."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from svm_core.stored.columns import ColumnError
from svm_core.stored.frames import columns_of
from svm_core.stored.inputs import Category, Number

RATES = ("0%", "7%", "exempt")


@pytest.mark.parametrize(
    ("categories", "values", "expected"),
    [
        (("red", "blue"), [" red", "red\t", "\N{NO-BREAK SPACE}red\r\n", b"red "], "red"),
        (("dark red  ", "blue  "), ["dark red", " dark red"], "dark red  "),
        (("1", "2", "x"), [1, 1.0, "1.00", "01", " +1. ", np.float16(1), Decimal("1.000"), "1e+00"], "1"),
        ((" 01.0", "2"), [1, np.uint8(1), 1.0, "1"], " 01.0"),
        (("1.1", "1.2"), [np.float32(1.1), np.float16(1.1), Decimal("1.10"), "1.100000023841858", 1.099609375], "1.1"),
        (("1.100000023841858", "2"), [1.1, "1.1", np.float32(1.1)], "1.100000023841858"),
        (("TRUE", "FALSE"), [True, np.True_, "true", " True", 1, "1.0"], "TRUE"),
        (("0", "1"), [False, "False"], "0"),
        (("1", "01", "True", "true"), ["01", " 01"], "01"),
        (("a", "a "), ["a "], "a "),
        ((str(2**60), str(2**60 + 1)), [2**60 + 1, f"0{2**60 + 1}.0", Decimal(2**60 + 1)], str(2**60 + 1)),
        (RATES, [" 7%"], "7%"),
        (("red", "None"), [" None "], "None"),
        (("red",), ["  ", "\t"], ""),
    ],
    ids=str,
)
def test_every_spelling_finds_the_category(categories, values, expected):
    assert {Category("c", categories).spelling(value) for value in values} == {expected}


@pytest.mark.parametrize(
    ("categories", "values"),
    [
        (("red", "blue"), ["Red", "r ed", "7", "1", "true"]),
        (("yes", "no"), ["7", "maybe"]),
        (tuple("ABCFNTYZX"), ["1", "true"]),
        (("1", "2", "3+"), [4, "4.0", 1.5, float("inf")]),
        (("12000", "0E1", "AB"), ["12E3", "0E2"]),
        (("250.8",), [250.75, "250.75"]),  # which are one float16
        ((str(2**60),), [2**60 + 1, f"{2**60 + 1}.0"]),
        (RATES, ["19%", "reduced"]),
    ],
    ids=str,
)
def test_a_new_value_stays_unknown(categories, values):
    assert not {Category("c", categories).spelling(value) for value in values} & set(categories)


@pytest.mark.parametrize(
    ("categories", "value"),
    [
        *((RATES, value) for value in (0.07, 7, 0.19, "0.07", np.float32(0.07))),
        (("$1,200", "5", "free"), 1200),
        (("1,5", "none at all"), 1.5),
        (("1", "01"), 1),
        (("1.1", "1.10"), "1.100"),
        ((" a", "a "), "a"),
        (("True", "true"), True),
        *((("yes", "no", "unknown"), value) for value in (True, 1, 0.0, "true", "FALSE", "1", "0.0")),
        *((("A", "B", "C"), value) for value in (np.int8(2), 1.5, Decimal(7), False)),
        (("True", "False"), "yes"),
        (("1", "2", "3+"), True),
        *(((str(2**53 + 1), "12"), value) for value in ("9007199254740992.0", "9.007199254740992e+15")),
        (("20000001", "7"), np.float32(20000001)),
        (("1.1", "1.0999"), np.float16(1.1)),
        ((str(2**60 + 1),), repr(float(2**60 + 1))),
    ],
    ids=str,
)
def test_what_is_not_certain_is_refused(categories, value):
    with pytest.raises(ColumnError, match="column 'c' has the"):
        Category("c", categories).spelling(value)


@pytest.mark.parametrize("dtype", ["float16", "float32", "Float32", "float64", object])
def test_a_series_is_matched_in_its_own_precision(dtype):
    column = Category("c", ("100.1", "250.8")).read(pd.Series([250.8, None, 100.1], dtype=dtype))
    assert (column.codes.tolist(), column.names) == ([0, -1, 1], ["250.8", "100.1"])


def test_spellings_of_one_category_share_one_name():
    column = Category("c", ("a", "b")).read_list(["a ", None, "b", " a"])
    assert (column.codes.tolist(), column.names) == ([0, -1, 1, 0], ["a", "b"])


def test_a_frame_of_one_row_keeps_the_precision_of_its_floats():
    frame = pd.DataFrame({"a": 0, "b": 0, "c": np.array([250.8], np.float16)})
    assert columns_of(frame, [Number("a"), Number("b"), Category("c", ("250.8",))])["c"].names == ["250.8"]
