"""One table however it was saved, and a stop where it is ambiguous or broken."""

import gzip
from datetime import datetime

import pytest

PLAIN = "unit_price,town,label\n1234.5,Köln,1\n-0.25,NA,0\n,Łódź,1\n"
TABLE = {"unit_price": [1234.5, -0.25, None], "town": ["Köln", "NA", "Łódź"], "label": [1, 0, 1]}


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        gzip.compress(PLAIN.encode(), mtime=0),
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.encode("utf-16-le"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "|"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", ",,\n"),
        PLAIN.replace("\n", "\n\n,,\n"),
        PLAIN.replace(",", ";").replace(".", ","),
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        "Sales, by town\n\n" + PLAIN,
        "Sales,,\nPrinted:,2025-01-01,\n,,\n" + PLAIN,
        PLAIN.replace("unit_price,town,label", " Unit Price ,TOWN,Label"),
        PLAIN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)").replace("\n,", "\nN/A,"),
        PLAIN.replace("-0.25", "unit_price,town,label\n-0.25"),
    ],
    ids=range(18),
)
def test_every_way_of_saving_a_table_gives_the_same_one(convert, content):
    assert convert(content) == TABLE


def test_types_come_from_every_row(convert, monkeypatch):
    monkeypatch.setattr("pipeline.convert.table.BATCH_CELLS", 8)
    found = convert("n,zip,ok,day\n" + "1,12345,TRUE,2025-01-02\n" * 9 + "1.5,01234,false,\n")
    assert (found["n"][-2:], found["zip"][-2:], found["ok"][-2:], found["day"][0].day) == (
        [1, 1.5],
        ["12345", "01234"],
        [True, False],
        2,
    )


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a;b\n1,234;1\n", "--decimal", ["--decimal", ","], [1.234]),
        ("a;b\n1.234;1\n", "--decimal", ["--decimal", ","], [1234]),
        ("a,b\n1,1\n2,1\n3,1\n#DIV/0!,1\n", "'#DIV/0!' in data row 4", ["--null", "#DIV/0!"], [1, 2, 3, None]),
        ("a,b\n1,1\n2,1\n3,1\n4b,1\n", "--text a", ["--text", "a"], ["1", "2", "3", "4b"]),
        ("5.1,red\n4.9,blue\n", "--no-header", ["--no-header"], [5.1, 4.9]),
        ("a,b\n01/02/2025,1\n", "--day-first", ["--day-first"], [datetime(2025, 2, 1)]),
        ("a,b\n01/02/2025,1\n", "--month-first", ["--month-first"], [datetime(2025, 1, 2)]),
        ("A,a\n1,2\n", "two columns", ["--keep-names"], [1]),
    ],
)
def test_what_is_ambiguous_asks_for_an_option(convert, content, message, options, expected):
    assert message in convert(content, code=3)
    assert next(iter(convert(content, *options).values())) == expected


def test_data_that_speaks_of_a_full_disk_is_data(convert):
    assert "line 3" in convert("n,error\n1,none\n2,No space left on device,oops\n3,x\n", code=3)
