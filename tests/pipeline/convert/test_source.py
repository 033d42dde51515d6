"""Encodings, archives, and files that are not text."""

import bz2
import lzma

import pytest


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "utf-32-le"])
@pytest.mark.parametrize("words", ["Łódź 東京", "Leeds York", "a\x1b[0m +AGE-"])
def test_every_form_of_unicode_is_found(convert, encoding, words):
    text = "town,n\n" + "".join(f"{word},1\n" for word in words.split())
    assert convert(text.encode(encoding))["town"] == words.split()


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1252", "£x"), ("cp1250", "Łódź"), ("cp1251", "Москва"), ("cp932", "東京")]
)
def test_a_code_page_is_asked_for(convert, encoding, word):
    content = f"town,n\n{word},1\n".encode(encoding)
    assert "--encoding" in convert(content, code=3)
    assert convert(content, "--encoding", encoding)["town"] == [word]


def test_the_only_accent_may_be_on_the_last_line(convert):
    text = "town,n\n" + "Leeds,1\n" * 20_000 + "Köln,2\n"
    assert convert(text)["town"][-1] == "Köln"
    assert "Köln,2" in convert(text.encode("cp1252"), code=3)
    assert convert(text.encode("cp1252"), "--encoding", "cp1252")["town"][-1] == "Köln"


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


def test_nul_bytes_far_into_a_file_stop_it(convert):
    assert "line 20002: there are NUL" in convert("n,town\n" + "1,Leeds\n" * 20_000 + "2,Yo\0\0\n", code=3)
