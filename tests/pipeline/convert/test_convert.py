import gzip
from datetime import UTC, datetime

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from pipeline import read_parquet

PLAIN = "unit_price,town,label\n1234.5,Köln,1\n-0.25,NA,0\n,Łódź,1\n"
TABLE = {"unit_price": [1234.5, -0.25, None], "town": ["Köln", "NA", "Łódź"], "label": [1, 0, 1]}


@pytest.fixture
def convert(cli, tmp_path):
    def call(content, *options, code=0):
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        outcome = cli("convert", tmp_path / "in", tmp_path / "out.parquet", *options, code=code)
        assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.parquet"][: 1 if code else 2]
        return outcome.error if code else pq.read_table(tmp_path / "out.parquet").to_pydict()

    return call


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


def test_a_windows_code_page(convert):
    assert convert("town,n\nKöln,1\nCafé,2\n".encode("cp1252"))["town"] == ["Köln", "Café"]
    assert convert(PLAIN.encode("cp1250"), "--encoding", "cp1250") == TABLE


@pytest.mark.parametrize(
    "day", ["2025-01-13", "13/01/2025", "1/13/25", "13.01.2025", "2025/01/13", "13 Jan 2025", "2025-01-13T01:00+01:00"]
)
def test_dates_are_not_left_as_text(convert, day):
    assert convert(f"day,n\n{day},1\n,2\n")["day"] == [datetime(2025, 1, 13, tzinfo=UTC if "+" in day else None), None]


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


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3\n4,5\n", "line 3"),
        ("a,b\n1,2\n3,4,5\n4,5\n", "line 3"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "sum"),
        ("a,b\n", "no rows"),
        ("a,b,c\n-,-,\n1,2,x\n", "units"),
        ("", "no rows"),
        (gzip.compress(PLAIN.encode() * 50, mtime=0)[:-20], "incomplete"),
        (b"PK\x03\x04", "spreadsheet"),
        ("1 1:2\n-1 2:x\n", "line 2"),
        ("1 2:1 1:1 2:3\n", "index 2 is given twice"),
    ],
    ids=range(11),
)
def test_a_broken_file_names_its_fault_and_writes_nothing(convert, content, message):
    assert message in convert(content, code=3)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_text(cli, tmp_path, zero_based):
    X, y = sparse.random_array((200, 30), density=0.1, rng=0, format="csr"), np.arange(200) % 3 - 1
    dump_svmlight_file(X, y, str(tmp_path / "in"), zero_based=zero_based, comment="made by a test")
    cli("convert", tmp_path / "in", tmp_path / "out.parquet")
    features, labels = (array.compute() for array in read_parquet(tmp_path / "out.parquet"))
    np.testing.assert_allclose(features.toarray(), X.toarray(), rtol=1e-15)
    np.testing.assert_array_equal(labels, y)
