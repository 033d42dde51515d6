"""A column of the user's table as an `Input` takes it, whether it came from pandas or from Arrow."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .matrices import Array, Matrix, to_sparse


class ColumnError(ValueError):
    def __init__(self, column: str, problem: str) -> None:
        super().__init__(column, problem)

    def __str__(self) -> str:
        return f"column {self.args[0]!r} {self.args[1]}"


class MissingColumnError(ColumnError):
    """The rows do not have it at all."""


class Categories(NamedTuple):
    codes: Array  # into `names`; -1 is null
    names: Sequence[str]


# A column is Categories, or a Matrix (rows, width) of floats in which NaN is null.
Column = Any


def factorized(values: Sequence[Any]) -> tuple[Array, list[Any]]:
    """Each value's place among the distinct ones, or -1 for None and NaN; and those."""
    seen: dict[Any, int] = {}
    codes = [-1 if value is None or value != value else seen.setdefault(value, len(seen)) for value in values]
    return np.array(codes, np.intp), list(seen)


def plain_name(name: str) -> str:
    """As `convert` writes a column's name."""
    return "_".join(unicodedata.normalize("NFC", name).lower().split())


def spellings(wanted: Sequence[str], given: Iterable[Any]) -> list[str]:
    """Each wanted name as it is given: the same, or else the only one that differs in letter case and spaces alone.

    A name with no such match stays as it is. No given name serves two wanted ones.
    """
    present = set(given)
    if present.issuperset(wanted):
        return list(wanted)
    spare: dict[str, list[str]] = {}
    for name in present.difference(wanted):
        if isinstance(name, str):
            spare.setdefault(plain_name(name), []).append(name)
    absent = {name: plain_name(name) for name in wanted if name not in present}
    claims = Counter(absent.values())
    found = {name: spare[key][0] for name, key in absent.items() if len(spare.get(key, ())) == 1 == claims[key]}
    return [found.get(name, name) for name in wanted]


def places_of(wanted: Sequence[str], given: Sequence[Any]) -> list[int]:
    """Where among the given names each wanted one is."""
    places = {name: at for at, name in enumerate(given)}
    names = spellings(wanted, places)
    for name in names:
        if name not in places:
            alike = [each for each in places if isinstance(each, str) and plain_name(each) == plain_name(name)]
            if alike[1:]:
                raise ColumnError(name, f"is missing, and could be any of {alike}")
            if len(given) > 0 and places.keys().isdisjoint(names):
                first = [str(each)[:60] for each in given[:5]]
                raise MissingColumnError(name, f"is missing: the columns given begin with {first}")
            raise MissingColumnError(name, "is missing")
    if len(places) < len(given):
        counts = Counter(given)
        if repeated := [name for name in names if counts[name] > 1]:
            raise ColumnError(repeated[0], "appears more than once")
    return [places[name] for name in names]


def category_name(value: Any) -> str:
    """One spelling for a value, whichever type it arrives in: 3, 3.0 and "3" are the same category."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


def sparse_vectors(name: str, values: Array, indices: Array, starts: Array, size: int) -> Matrix:
    """A checked CSR matrix. Compiled code trusts its indices."""
    if len(indices) and not 0 <= indices.min() <= indices.max() < size:
        raise ColumnError(name, f"has a sparse index outside its vector's size of {size}")
    matrix = to_sparse((values, indices, starts), (len(starts) - 1, size))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
        if matrix.nnz != len(values):
            raise ColumnError(name, "has a sparse vector that repeats an index")
    return matrix


def count_rows(column: Column) -> int:
    return len(column.codes) if isinstance(column, Categories) else int(column.shape[0])


def at_rows(columns: Mapping[str, Column], rows: Array | slice) -> dict[str, Column]:
    return {
        name: Categories(each.codes[rows], each.names) if isinstance(each, Categories) else each[rows]
        for name, each in columns.items()
    }
