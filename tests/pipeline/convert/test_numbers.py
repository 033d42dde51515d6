"""Columns of numbers: decimal marks, codes and long ids."""

import pytest


def test_a_list_does_not_settle_another_columns_decimal_mark(convert):
    text = 'pay,floors\n"2,750","4,5"\n900,"1,3"\n'
    assert "--decimal" in convert(text, code=3)
    assert convert(text, "--decimal", ".", "--text", "floors")["pay"] == [2750, 900]


@pytest.mark.parametrize(
    ("text", "warned"), [('a,b\n"2,750","0,25"\n', True), ("a\tb\n2,750\t4,5\n", True), ("a;b\n2,750;4,5\n", False)]
)
def test_an_unusual_mark_from_another_column_is_reported(convert_with_log, text, warned):
    columns, log = convert_with_log(text)
    assert columns["a"] == [2.75]
    assert ("--decimal" in log) == warned


def test_codes_that_read_as_exponents(convert, convert_with_log):
    text = "part,size\n7E2,1e3\n4410,2.5e-3\n"
    log = convert_with_log(text)[1]
    assert "--text part" in log
    assert "--text size" not in log
    assert convert(text, "--text", "part")["part"] == ["7E2", "4410"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["9007199254740993.0", "9007199254740992.00", "-.0"], [2**53 + 1, 2**53, 0]),
        (["9007199254740993,0", "5"], [2**53 + 1, 5]),
        (["9,007,199,254,740,993", "5"], [2**53 + 1, 5]),
        (["-9223372036854775808", "5"], [-(2**63), 5]),
        (["-9223372036854775809", "5"], ["-9223372036854775809", "5"]),
        (["98765432109876543210.0", "5.0"], ["98765432109876543210.0", "5.0"]),
        (["3.14159265358979323846", "5.0"], [3.141592653589793, 5.0]),
    ],
)
def test_long_ids_keep_every_digit(convert_with_log, cells, expected):
    columns, log = convert_with_log("id\tn\n" + "".join(f"{cell}\t1\n" for cell in cells))
    assert columns["id"] == expected
    assert "warning" not in log


def test_rounding_a_long_number_is_reported(convert_with_log):
    assert "--text id" in convert_with_log("id,n\n9007199254740993,1\n0.5,2\n")[1]


def test_the_largest_float_written_in_full_is_a_number(convert):
    assert convert(f"x,y\n{2.0**127:f},1\n2.000000,2\n")["x"] == [2.0**127, 2]
