"""The types of partition keys: the values in folders named key=value."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

from pipeline.data.footers import read_footers
from pipeline.data.listing import FileEntry
from pipeline.data.times import instant_of, zone_of
from pipeline.errors import DataError
from svm_core.stored.timestamps import read_timestamp

_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_PATTERNS = {
    r"0|-?[1-9][0-9]{0,17}": pa.int64(),
    r"-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])": pa.float64(),
    r"true|false": pa.bool_(),
    r"True|False": pa.bool_(),
    _DAY: pa.date32(),
}
# The start of a day, with or without a time. Weeks stay text, and so do digits alone, which may be codes.
_TIME = re.compile(rf"{_DAY}|[0-9]{{8,}}[^0-9]")


def hive_types(listed: Sequence[FileEntry]) -> dict[str, Any]:
    """The type of each key. It is a number only if that loses nothing: `01` and `1` stay two strings."""
    if live := listed[0].live:
        return {key: live.snapshot.schema.field(key).type for key in live.keys}
    values: dict[str, set[str]] = {}
    for each in listed:
        for key, text in each.hive.items():
            values.setdefault(key, set()).update([] if text is None else [text])
    return {key: _type_of(texts) for key, texts in values.items()}


def _type_of(texts: set[str]) -> Any:
    for pattern, kind in _PATTERNS.items():
        with suppress(pa.ArrowInvalid):
            if all(re.fullmatch(pattern, text) and _holds(kind, text) for text in texts):
                return kind
    if all(map(_TIME.match, texts)):
        with suppress(ValueError):
            have_offsets = {read_timestamp(text).tzinfo is not None for text in texts}
            if len(have_offsets) == 1:
                return pa.timestamp("us", "UTC" if True in have_offsets else None)
    return pa.string()


def _holds(kind: Any, text: str) -> bool:
    value = hive_value(text, kind)
    return bool(Decimal(repr(value.as_py())) == Decimal(text) if pa.types.is_floating(kind) else value.is_valid)


def hive_value(text: str | None, kind: Any) -> Any:
    """A folder's value as an Arrow scalar of its key's type."""
    if text is not None and pa.types.is_timestamp(kind):
        return pa.scalar(instant_of(text), pa.int64()).cast(kind)
    return pa.scalar(text, pa.string()).cast(kind)


def key_values(listed: Sequence[FileEntry], name: str) -> Any | None:
    """Each file's value of a partition key, or None if the folders' names cannot stand for that column."""
    if not all(name in each.hive for each in listed):
        return None
    kind = hive_types(listed)[name]
    texts = [each.hive[name] for each in listed]
    if not pa.types.is_timestamp(kind):
        return pa.array(texts, pa.string()).cast(kind)
    if not listed[0].live and _is_in_another_zone(listed[-1], name, kind.tz):
        return None
    return pa.array([None if text is None else instant_of(text) for text in texts], kind)


def _is_in_another_zone(file: FileEntry, name: str, zone: str | None) -> bool:
    """Whether the file holds the column too, in another zone. A filter's time would then mean another instant."""
    with suppress(DataError):  # reported if the file turns out to be needed
        (footer,) = read_footers([file])
        return any(field.name == name and zone_of(field.type) != zone for field in footer.shape.schema)
    return False
