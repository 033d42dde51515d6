"""Titles, the row of names, and the separator."""

import gzip

import pytest

PLAIN = "unit_price,town,label\n1234.5,Köln,1\n-0.25,NA,0\n,Łódź,1\n"
TABLE = {"unit_price": [1234.5, -0.25, None], "town": ["Köln", "NA", "Łódź"], "label": [1, 0, 1]}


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


@pytest.mark.parametrize(
    "text",
    [
        "7,NA,2.5\n8,1,3.5\n9,2,4.5\n",
        "3,3,?\n4,5,6\n7,8,9\n",
        "oak,tall\nelm,short\noak,short\nelm,tall\n",
        "ann,yes\nbob,no\ncy,yes\n",
        "2025-01-02,ann\n2025-01-03,bob\n",
        "$5,ann\n$6,bob\n",
        "true,ann\nfalse,bob\n",
        "A12,red\n345,blue\nB77,red\nC88,blue\n",
        "A12,red\n345,blue\n678,red\n9,red\nC88,blue\n",
        "inf,a\n1.5,b\n2.5,a\n",
    ],
)
def test_a_first_row_of_data_is_not_taken_for_names(convert, text):
    assert "--no-header" in convert(text, code=3)
    assert len(convert(text, "--no-header")["column_1"]) == text.count("\n")


@pytest.mark.parametrize("text", ["ann,york\nbob,hull\n", "word,kind\nword,noun\ncat,noun\n", "label,0,1\n5,6,7\n"])
def test_a_first_row_that_may_be_either_stops_it(convert, text):
    assert "--no-header" in convert(text, code=3)
    assert list(convert(text, "--header")) == text.splitlines()[0].split(",")
    assert len(convert(text, "--no-header")["column_1"]) == text.count("\n")


def test_a_column_of_classes_shows_the_header_of_a_table_of_only_text(convert):
    rows = "".join(f"note {at},{'ham' if at % 3 else 'spam'}\n" for at in range(30))
    assert list(convert("note,label\n" + rows)) == ["note", "label"]
    assert "--no-header" in convert(rows, code=3)


@pytest.mark.parametrize("names", ["name,25%,50%", "name,2025-01-01,2025-02-01", "PAR1,missing,b"])
def test_names_that_resemble_values(convert_with_log, names):
    columns, log = convert_with_log(f"{names}\nann,1,2\nbob,3,4\n", "--keep-names")
    assert list(columns) == names.split(",")
    assert "warning" not in log


def test_equal_names_are_not_sent_to_keep_names(convert):
    error = convert("x,x,y\na,b,c\n", code=3)
    assert "--no-header" in error
    assert "--keep-names" not in error


def test_a_first_row_with_gaps_is_no_title(convert):
    assert convert("oak,,\nelm,a,b\noak,c,d\n", "--no-header")["column_1"] == ["oak", "elm", "oak"]


@pytest.mark.parametrize(("option", "expected"), [("--no-header", ["ash", "elm", "oak"]), ("--header", ["elm", "oak"])])
def test_a_first_row_that_may_be_a_title_stops_it(convert, option, expected):
    text = "ash,,\nelm,a,b\noak,c,d\n"
    assert "--skip-rows 1" in convert(text, option, code=3)
    assert next(iter(convert(text, option, "--skip-rows", "0").values())) == expected


def test_a_title_and_repeated_headers_are_left_out(convert):
    assert convert("Sales\na,b,c\n1,2,3\na,b,c\n4,5,6\n")["a"] == [1, 4]


@pytest.mark.parametrize("rows", [2, 6])
def test_a_second_header_advises_skip_rows(convert, rows):
    text = "Report\nA1,A2,A3\nage,pay,town\n" + "30,100,York\n" * rows
    assert "--skip-rows 2" in convert(text, code=3)
    assert convert(text, "--skip-rows", "2")["age"] == [30] * rows


def test_one_column(convert):
    assert convert("town\nNew York\nSan Jose\n", "--header") == {"town": ["New York", "San Jose"]}
    assert convert("size\n1.5\n-2\n") == {"size": [1.5, -2]}


def test_several_columns_are_not_read_as_one(convert):
    assert "quotes around whole lines" in convert('"a,""b"""\n"1,""x"""\n', code=3)
    assert "--separator" in convert("a^b\n1^x\n", "--header", code=3)
    assert convert("a^b\n1^x\n", "--separator", "^") == {"a": [1], "b": ["x"]}


def test_a_list_in_every_row_is_not_split(convert):
    text = "n,tags\n" + "".join(f"{at},a|b\n" for at in range(9))
    assert convert(text) == {"n": list(range(9)), "tags": ["a|b"] * 9}


def test_two_separators_that_fit_equally_stop_it(convert):
    text = "Doe, J;5\nRoe, R;6\n"
    assert "--separator" in convert(text, "--no-header", code=3)
    assert convert(text, "--no-header", "--separator", ";")["column_2"] == [5, 6]


@pytest.mark.parametrize("text", ["1,5;2,5\n3,5;4,5\n", "1.5 2.5\n3.5  4.5\n"])
def test_the_separator_is_found_without_a_header(convert, text):
    assert convert(text, "--no-header") == {"column_1": [1.5, 3.5], "column_2": [2.5, 4.5]}
