"""How a data file of a Delta table is read as the columns that the table's log states."""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from pyarrow import types

from pipeline.data.types import is_list, is_number, kind_of, plain


class Match(NamedTuple):
    """The columns of a log that a file has. Its other columns are not part of the table."""

    fields: dict[str, list[Any]]  # by the log's name; more than one field means that the file is ambiguous
    stored_as: dict[str, str]  # the file's names, where they differ from the log's
    digest: str  # of the log's names and types for these columns and the partition keys


def match_columns(log_schema: Any, file_schema: Any, keys: Collection[str]) -> Match:
    """Names match in any letter case, as Delta's do. The values of the partition `keys` never come from the file."""
    by_name = defaultdict(list)
    for field in file_schema:
        by_name[field.name.lower()].append(field)
    fields = {}
    for name in log_schema.names:
        if name not in keys and (alike := by_name.get(name.lower())):
            fields[name] = [field for field in alike if field.name == name] or alike
    stored_as = {name: own[0].name for name, own in fields.items() if own[0].name != name}
    stated = [(field.name, str(field.type)) for field in log_schema if field.name in fields or field.name in keys]
    return Match(fields, stored_as, hashlib.sha256(repr(stated).encode()).hexdigest())


def can_read_as(stored: Any, stated: Any) -> bool:
    """Whether a file's type is a form of the log's, or one that the log may have widened.

    Arrow would also cast a number to text, a boolean or a time, which gives it another meaning.
    """
    stored = plain(stored)
    if kind_of(stored) == "null" or stored == stated:
        return True
    if types.is_timestamp(stated):
        return bool(types.is_timestamp(stored) or types.is_date(stored))
    if is_list(stated):
        return is_list(stored) and can_read_as(stored.value_type, stated.value_type)
    if types.is_struct(stated) and types.is_struct(stored):
        own = {field.name: field.type for field in stored}
        return all(can_read_as(own[field.name], field.type) for field in stated if field.name in own)
    if types.is_nested(stated):
        return bool(stored.id == stated.id)
    if types.is_binary(stated) and types.is_fixed_size_binary(stored):
        return True
    if is_number(stated):
        return _widens(stored, stated)
    return kind_of(stored) == kind_of(stated) != "unusable"


def _widens(stored: Any, stated: Any) -> bool:
    """Whether the log's type of number rounds no value of the file's. One that overflows is refused when it is read."""
    if types.is_integer(stored) and types.is_floating(stated):
        return bool(stored.bit_width < stated.bit_width)
    if types.is_decimal(stated):
        return bool(types.is_integer(stored) or (types.is_decimal(stored) and stored.scale <= stated.scale))
    alike = any(is_kind(stored) and is_kind(stated) for is_kind in (types.is_integer, types.is_floating))
    return alike and stored.bit_width <= stated.bit_width
