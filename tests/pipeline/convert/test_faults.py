"""Files that are easily misread: each gives its rows, a warning or a stop."""

import bz2
import lzma
from typing import NamedTuple

import pandas as pd
import pyarrow.parquet as pq
import pytest

from pipeline import load_model


class Converted(NamedTuple):
    columns: dict
    log: str


@pytest.fixture
def convert(cli, tmp_path):
    def call(content, *options, code=0):
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        outcome = cli("convert", tmp_path / "in", tmp_path / "out.parquet", *options, code=code)
        if code:
            return outcome.error
        return Converted(pq.read_table(tmp_path / "out.parquet").to_pydict(), " ".join(outcome.log.split()))

    return call


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp1252", words) for words in ("é", "£x", "Café", "m²", "Málaga Coruña", "Größe", "BMW_Köln", "MZ_Köln")),
        ("latin-1", "a\x81b Köln"),
        ("cp1250", "Łódź Żółć Gdańsk"),
        pytest.param("cp1250", "Plzeň Třebíč Říčany Žďár " * 25, id="Czech"),
        ("cp1251", "Москва Казань Самара"),
        ("koi8-r", "Москва Казань Самара"),
        ("cp1253", "Αθήνα Πάτρα Λάρισα"),
        ("cp932", "東京 大阪 さいたま"),
        ("gbk", "北京 上海 广州"),
        ("cp949", "서울 부산 대구"),
        *((encoding, "Łódź 東京") for encoding in ("utf-8", "utf-16-be", "utf-16", "utf-32", "utf-32-le")),
        ("utf-8", "é\x1b[0m +AGE-"),
    ],
)
def test_the_encoding_is_found(convert, encoding, words):
    text = "town,n\n" + "".join(f"{word},1\n" for word in words.split())
    columns, log = convert(text.encode(encoding))
    assert columns["town"] == words.split()
    assert ("--encoding" in log) != encoding.startswith("utf")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_be_on_the_last_line(convert, monkeypatch, encoding):
    text = "town,n\n" + "Leeds,1\n" * 30_000 + "Köln,2\n"
    monkeypatch.setattr("pipeline.convert.source.BLOCK_BYTES", text.index("ö") + 1)  # ends inside the letter
    assert convert(text.encode(encoding)).columns["town"][-1] == "Köln"


def test_a_byte_order_mark_outranks_the_option(convert):
    assert convert("town,n\nKöln,1\n".encode("utf-8-sig"), "--encoding", "cp1252").columns["town"] == ["Köln"]


@pytest.mark.parametrize("pack", [lambda data: bz2.compress(data, 1), lzma.compress])
def test_packed_files(convert, pack):
    assert convert(pack(b"a,b\n1,2\n")).columns == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("% iris\n\n@RELATION iris\n@attribute x real\n@data\n1\n", "ARFF is not read"),
        ('{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n', "JSON is not read"),
        ('<?xml version="1.0"?>\n<a/>\n', "XML"),
        (b"\x28\xb5\x2f\xfd\0\0", "unpack"),
        (b"PAR1\x15\x04", "already Parquet"),
        (b"a,b\n1,2\n\0\0\0\0\0\0\0\0", "NUL"),
    ],
)
def test_another_format_is_named(convert, content, cause):
    assert cause in convert(content, code=3)


@pytest.mark.parametrize("notes", [['"so it began', "fine", 'a 3" nail', "end"], ["a", '"never closed', "b", "c"]])
def test_a_stray_quote_among_tabs_is_text(convert, notes):
    columns, log = convert("n\tnote\n" + "".join(f"{at}\t{note}\n" for at, note in enumerate(notes)))
    assert columns == {"n": [0, 1, 2, 3], "note": notes}
    assert "kept as text" in log


def test_quotes_around_part_of_a_cell_are_kept(convert):
    assert convert('n,note,more\n1,"Yes" she said,"a,b"\n').columns["note"] == ['"Yes" she said']


def test_a_stray_quote_among_commas_names_its_line(convert):
    assert "line 3: a quote" in convert('n,note\n1,a\n2,"b\n3,c\n4,a 3" nail\n', code=3)


def test_two_stray_quotes_that_pair_up(convert):
    text = 'n,note\n1,"b\n2,c\n3,nail 3"\n4,d\n'
    assert "line 2: a quote makes one cell of the lines up to 4" in convert(text, code=3)
    assert convert(text, "--text", "note").columns["note"] == ["b\n2,c\n3,nail 3", "d"]


def test_a_cell_of_several_lines_is_read(convert):
    columns, log = convert('n,address,k\n1,"1 High St\nLeeds, ""UK""",2\n')
    assert columns["address"] == ['1 High St\nLeeds, "UK"']
    assert "warning" not in log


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
    assert len(convert(text, "--no-header").columns["column_1"]) == text.count("\n")


@pytest.mark.parametrize("text", ["ann,york\nbob,hull\n", "word,kind\nword,noun\ncat,noun\n", "label,0,1\n5,6,7\n"])
def test_a_first_row_that_may_be_either_is_reported(convert, text):
    assert "--no-header" in convert(text).log
    assert "warning" not in convert(text, "--header").log


@pytest.mark.parametrize("names", ["name,25%,50%", "name,2025-01-01,2025-02-01", "PAR1,missing,b"])
def test_names_that_resemble_values(convert, names):
    columns, log = convert(f"{names}\nann,1,2\nbob,3,4\n", "--keep-names")
    assert list(columns) == names.split(",")
    assert "warning" not in log


def test_equal_names_are_not_sent_to_keep_names(convert):
    error = convert("x,x,y\na,b,c\n", code=3)
    assert "--no-header" in error
    assert "--keep-names" not in error


def test_a_first_row_with_gaps_is_no_title(convert):
    assert convert("oak,,\nelm,a,b\noak,c,d\n", "--no-header").columns["column_1"] == ["oak", "elm", "oak"]


def test_lines_that_are_left_out_are_reported(convert):
    columns, log = convert("Sales\na,b,c\n1,2,3\na,b,c\n4,5,6\n")
    assert columns["a"] == [1, 4]
    assert "above line 2" in log
    assert "repeat the header" in log


@pytest.mark.parametrize("rows", [2, 6])
def test_a_second_header_advises_skip_rows(convert, rows):
    text = "Report\nA1,A2,A3\nage,pay,town\n" + "30,100,York\n" * rows
    assert "--skip-rows 2" in convert(text, code=3)
    assert convert(text, "--skip-rows", "2").columns["age"] == [30] * rows


def test_one_column_is_reported(convert):
    assert "quotes around whole lines" in convert('"a,""b"""\n"1,""x"""\n').log
    columns, log = convert("town\nNew York\nSan Jose\nLos Angeles\n")
    assert columns == {"town": ["New York", "San Jose", "Los Angeles"]}
    assert "only one column" in log


def test_a_list_does_not_settle_another_columns_decimal_mark(convert):
    text = 'pay,floors\n"2,750","4,5"\n900,"1,3"\n'
    assert "--decimal" in convert(text, code=3)
    assert convert(text, "--decimal", ".", "--text", "floors").columns["pay"] == [2750, 900]


@pytest.mark.parametrize(
    ("text", "warned"), [('a,b\n"2,750","0,25"\n', True), ("a\tb\n2,750\t4,5\n", True), ("a;b\n2,750;4,5\n", False)]
)
def test_an_unusual_mark_from_another_column_is_reported(convert, text, warned):
    columns, log = convert(text)
    assert columns["a"] == [2.75]
    assert ("--decimal" in log) == warned


def test_codes_that_read_as_exponents(convert):
    text = "part,size\n7E2,1e3\n4410,2.5e-3\n"
    log = convert(text).log
    assert "--text part" in log
    assert "--text size" not in log
    assert convert(text, "--text", "part").columns["part"] == ["7E2", "4410"]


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
def test_long_ids_keep_every_digit(convert, cells, expected):
    columns, log = convert("id\tn\n" + "".join(f"{cell}\t1\n" for cell in cells))
    assert columns["id"] == expected
    assert "warning" not in log


def test_rounding_a_long_number_is_reported(convert):
    assert "--text id" in convert("id,n\n9007199254740993,1\n0.5,2\n").log


def test_libsvm_indices_in_any_order(convert):
    columns = convert("1 qid:4 10:3 2:0.5 # late\n-1 1:7\n").columns
    assert [(row["indices"], row["values"]) for row in columns["features"]] == [([1, 9], [0.5, 3]), ([0], [7])]
    assert columns["label"] == [1, -1]


def test_the_largest_float_written_in_full_is_a_number(convert):
    assert convert(f"x,y\n{2.0**127:f},1\n2.000000,2\n").columns["x"] == [2.0**127, 2]


def test_a_stray_quote_around_a_short_line_is_noticed(convert):
    assert "line 2: a quote" in convert('id,name,x\n1,"Al,5\n2,Bo\n3,Cy",7\n4,Di,8\n', code=3)


def test_an_accent_at_the_end_of_a_long_line(convert):
    columns, log = convert("text,town\n" + "word " * 60_000 + "end,café\nmore,Leeds\n", "--header")
    assert (columns["town"], "warning" in log) == (["café", "Leeds"], False)


def test_data_that_speaks_of_a_full_disk_is_data(convert):
    assert "line 3" in convert("n,error\n1,none\n2,No space left on device,oops\n3,x\n", code=3)


def test_one_instant_gets_one_prediction_whatever_its_offset(cli, train, tmp_path):
    times = pd.date_range("2025-01-01", periods=240, freq="h", tz="+09:00")
    rows = pd.DataFrame({"at": [each.isoformat() for each in times], "label": times.hour < 12})
    rows.to_csv(tmp_path / "new.csv", index=False)
    cli("convert", tmp_path / "new.csv", tmp_path / "data" / "new.parquet")
    rows.assign(at=times.tz_convert(None)).to_parquet(tmp_path / "data" / "as_0.1.0_wrote_it.parquet")
    model = load_model(train(tmp_path / "data", "preprocess.timestamps=calendar").result["model_uri"])
    converted = model.outputs(pd.read_parquet(tmp_path / "data" / "new.parquet"))
    pd.testing.assert_frame_equal(model.outputs(rows), converted)


def test_times_with_and_without_an_offset_are_reported(convert):
    assert "read as UTC" in convert("at,n\n2025-01-01T12:00+09:00,1\n2025-01-01 12:00,2\n").log
