"""Knows the files that are not read, so that the message names the format and not some fault of a table."""

import re

_BINARY = {
    rb"PAR1(?![ -~\s])": "is already Parquet",
    rb"PK\x03\x04": "is a spreadsheet or a zip file: save it as CSV",
    rb"\xd0\xcf\x11\xe0": "is a spreadsheet: save it as CSV",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|.{257}ustar[\0 ]": "is an archive: unpack it first",
    rb"ARROW1\0": "is an Arrow file, which is not read: save it as Parquet",
    rb"SQLite format 3\0": "is an SQLite database, which is not read: save its table as CSV",
}
_TEXT = {
    r"(\s*+%.*\n)*+\s*@relation\s": "ARFF",
    r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:': "JSON",
    r"\s*<(\?xml|!doctype|html|table)[\s>]": "XML or HTML",
    r"%%MatrixMarket": "Matrix Market",
    r"%PDF-\d": "PDF",
}


def binary_problem(head: bytes) -> str | None:
    return next((problem for start, problem in _BINARY.items() if re.match(start, head, re.DOTALL)), None)


def text_problem(head: str) -> str | None:
    if "\0" in head:
        return "has NUL bytes, so it is not a text file, or is damaged"
    name = next((name for start, name in _TEXT.items() if re.match(start, head, re.IGNORECASE)), None)
    return f"is {name}, and {name} is not read: save it as CSV" if name else None
