"""The types of partition keys: the values in folders named key=value."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from pipeline.data.listing import FileEntry


def hive_types(listed: Sequence[FileEntry]) -> dict[str, Any]:
    """A folder's value is a number only if that loses nothing: `01` and `1` stay two strings."""
    values: dict[str, set[str]] = {}
    for each in listed:
        for key, text in each.hive.items():
            values.setdefault(key, set()).update([] if text is None else [text])
    patterns = {
        r"0|-?[1-9][0-9]{0,17}": pa.int64(),
        r"-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])": pa.float64(),
        r"true|false": pa.bool_(),
        r"True|False": pa.bool_(),
        r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])": pa.date32(),
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?": pa.timestamp("ns"),
    }

    def fits(texts: set[str], pattern: str) -> bool:
        with suppress(pa.ArrowInvalid):
            return all(re.fullmatch(pattern, text) and hive_value(text, patterns[pattern]).is_valid for text in texts)
        return False

    return {
        key: next((patterns[each] for each in patterns if fits(texts, each)), pa.string())
        for key, texts in values.items()
    }


def hive_value(text: str | None, kind: Any) -> Any:
    return pa.scalar(text, pa.string()).cast(kind)


def key_values(listed: Sequence[FileEntry], name: str) -> Any | None:
    """Each file's value of a partition key, if every file has that key."""
    if not all(name in each.hive for each in listed):
        return None
    return pa.array([each.hive[name] for each in listed], pa.string()).cast(hive_types(listed)[name])
