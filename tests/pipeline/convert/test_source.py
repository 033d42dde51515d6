"""Encodings, archives, and files that are not text."""

import bz2
import lzma

import pytest

PLAIN = "unit_price,town,label\n1234.5,Köln,1\n-0.25,NA,0\n,Łódź,1\n"
TABLE = {"unit_price": [1234.5, -0.25, None], "town": ["Köln", "NA", "Łódź"], "label": [1, 0, 1]}


def test_a_windows_code_page(convert):
    assert convert("town,n\nKöln,1\nCafé,2\n".encode("cp1252"))["town"] == ["Köln", "Café"]
    assert convert(PLAIN.encode("cp1250"), "--encoding", "cp1250") == TABLE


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
def test_the_encoding_is_found(convert_with_log, encoding, words):
    text = "town,n\n" + "".join(f"{word},1\n" for word in words.split())
    columns, log = convert_with_log(text.encode(encoding))
    assert columns["town"] == words.split()
    assert ("--encoding" in log) != encoding.startswith("utf")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_be_on_the_last_line(convert, monkeypatch, encoding):
    text = "town,n\n" + "Leeds,1\n" * 30_000 + "Köln,2\n"
    monkeypatch.setattr("pipeline.convert.source.BLOCK_BYTES", text.index("ö") + 1)  # ends inside the letter
    assert convert(text.encode(encoding))["town"][-1] == "Köln"


def test_a_byte_order_mark_outranks_the_option(convert):
    assert convert("town,n\nKöln,1\n".encode("utf-8-sig"), "--encoding", "cp1252")["town"] == ["Köln"]


@pytest.mark.parametrize("pack", [lambda data: bz2.compress(data, 1), lzma.compress])
def test_packed_files(convert, pack):
    assert convert(pack(b"a,b\n1,2\n")) == {"a": [1], "b": [2]}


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


def test_an_accent_at_the_end_of_a_long_line(convert_with_log):
    columns, log = convert_with_log("text,town\n" + "word " * 60_000 + "end,café\nmore,Leeds\n", "--header")
    assert (columns["town"], "warning" in log) == (["café", "Leeds"], False)
