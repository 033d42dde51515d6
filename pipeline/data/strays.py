"""A folder's files that are not Parquet: notes, which are skipped, and text tables, whose rows must not be lost."""

import posixpath
import re
import shlex
from collections.abc import Collection

from pipeline.data.storage import Place
from pipeline.errors import DataError

_PACKED = r"(\.(gz|bz2|xz))?$"
_TEXT_TABLE = re.compile(rf"\.(csv|tsv|tab|txt|libsvm|svm|svmlight){_PACKED}", re.IGNORECASE)
_NOTE = re.compile(
    r"(\.(md|rst|json|ya?ml|log|crc|py|html|pdf|png|ini|db)|_\$folder\$|^(README|LICEN[CS]E)(\.txt)?)$", re.IGNORECASE
)
# How JSON that holds rows starts: with a list of objects, or with an object on each line.
_JSON_ROWS = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*\{|\{[^\n]*\}\s*\n\s*\{)")
_HEAD_BYTES = 1 << 16
_HOW_TO_SKIP = "If it is not data, start its name with _, or name the data with a glob such as '**/*.parquet'"


def is_note(path: str) -> bool:
    return bool(_NOTE.search(posixpath.basename(path)))


def is_text_table(path: str) -> bool:
    return bool(_TEXT_TABLE.search(path)) and not is_note(path)


def require_converted(stray: Place, parquet_paths: Collection[str]) -> None:
    """Raise DataError if this file holds rows, unless a Parquet file of its name lies beside it."""
    unpacked = re.sub(_PACKED, "", stray.path, count=1, flags=re.IGNORECASE)
    stems = (stray.path, unpacked, posixpath.splitext(unpacked)[0])
    if any(stem + ending in parquet_paths for stem in stems for ending in (".parquet", ".parq", ".pq")):
        return
    if is_text_table(stray.path):
        raise DataError(f"{stray} is text, and its rows would be lost. {_HOW_TO_SKIP}. Else run: {_command(stray)}")
    if stray.path.lower().endswith(".json") and _starts_with_json_rows(stray):
        raise DataError(f"{stray} holds rows as JSON, which would be lost: save them as Parquet. {_HOW_TO_SKIP}")


def not_parquet(place: Place) -> DataError:
    return DataError(f"{place} is text, not Parquet. Convert it first: {_command(place)}")


def _command(place: Place) -> str:
    target = re.sub(rf"(\.\w{{1,8}})?{_PACKED}", "", str(place), count=1)
    target += ".converted.parquet" if target + ".parquet" == str(place) else ".parquet"
    return shlex.join(["svm-pipeline", "convert", str(place), target])


def _starts_with_json_rows(place: Place) -> bool:
    with place.explained("read"), place.filesystem.open_input_stream(place.path) as stream:
        return bool(_JSON_ROWS.match(stream.read(_HEAD_BYTES)))
