"""Columns of numbers: decimal marks, codes and long ids."""

import pytest


def test_a_list_does_not_settle_another_columns_decimal_mark(convert):
    text = 'pay,floors\n"2,750","4,5"\n900,"1,3"\n'
    assert "--decimal" in convert(text, code=3)
    assert convert(text, "--decimal", ".", "--text", "floors")["pay"] == [2750, 900]


@pytest.mark.parametrize("text", ['a,b\n"2,750","0,25"\n', "a\tb\n2,750\t4,5\n", "a;b\n2,750;4.5\n"])
def test_another_columns_mark_settles_nothing_if_it_is_unusual_for_the_separator(convert, text):
    assert "--decimal" in convert(text, code=3)
    assert convert(text, "--decimal", ",", "--text", "b")["a"] == [2.75]
    assert convert(text, "--decimal", ".", "--text", "b")["a"] == [2750]


@pytest.mark.parametrize(("text", "expected"), [("a;b\n2,750;4,5\n", 2.75), ('a,b\n"2,750",4.5\n', 2750)])
def test_another_column_shows_the_usual_mark(convert, text, expected):
    assert convert(text)["a"] == [expected]


@pytest.mark.parametrize(
    "cells",
    [
        ["12E3", "4410"],
        ["4410", "7e2"],
        ["9007199254740993", "0.5"],
        ["9007199254740992", "9007199254740993", "1e+3"],
        ["9,007,199,254,740,993", "0.5"],
        ["9007199254740993%", "5%"],
        ["98765432109876543211", "0.5"],
    ],
)
def test_a_value_that_a_float_would_change_stops_it(convert, cells):
    text = "part\tn\n" + "".join(f"{cell}\t1\n" for cell in cells)
    assert "--text part" in convert(text, code=3)
    assert convert(text, "--text", "part")["part"] == cells


@pytest.mark.parametrize(
    "cells", [["1e3", "2.5"], ["1e3", "1e-3"], ["1E+3", "2"], ["9007199254740992", "0.5"], [str(10**23), "0.5"]]
)
def test_floats_that_are_written_like_codes_are_floats(convert, cells):
    assert convert("x,n\n" + "".join(f"{cell},1\n" for cell in cells))["x"] == list(map(float, cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["9007199254740993.0", "9007199254740992.00", "-.0"], [2**53 + 1, 2**53, 0]),
        (["9007199254740993,0", "5"], [2**53 + 1, 5]),
        (["9,007,199,254,740,993", "5"], [2**53 + 1, 5]),
        (["-9223372036854775808", "5"], [-(2**63), 5]),
        (["-9223372036854775809", "5"], ["-9223372036854775809", "5"]),
        (["98765432109876543210.0", "5.0"], ["98765432109876543210.0", "5.0"]),
        (["9007199254740993.0", f"{2.0**127:f}"], ["9007199254740993.0", f"{2.0**127:f}"]),
        (["3.14159265358979323846", "5.0"], [3.141592653589793, 5.0]),
    ],
)
def test_long_ids_keep_every_digit(convert_with_log, cells, expected):
    columns, log = convert_with_log("id\tn\n" + "".join(f"{cell}\t1\n" for cell in cells))
    assert columns["id"] == expected
    assert "warning" not in log


def test_the_largest_float_written_in_full_is_a_number(convert):
    assert convert(f"x,y\n{2.0**127:f},1\n2.000000,2\n")["x"] == [2.0**127, 2]


@pytest.mark.parametrize("text", ['n,x\n"1,500",0.5\n3,1\n', "n;x\n1.500;0,5\n3;1\n", "n;x\n1 500;0,5\n3;1\n"])
def test_whole_numbers_with_thousands_separators_are_integers(convert, text):
    assert repr(convert(text)["n"]) == "[1500, 3]"


@pytest.mark.parametrize("cells", [["007", "12"], ["01.10", "01.1", "47.2"], ["042", "250.1"]])
def test_codes_with_a_leading_zero_stay_text(convert, cells):
    assert convert("code,n\n" + "".join(f"{cell},1\n" for cell in cells))["code"] == cells


def test_a_long_code_with_dashes_is_text(convert):
    assert convert("id,n\n5,1\n12345678901234567-8-9,2\n")["id"] == ["5", "12345678901234567-8-9"]
