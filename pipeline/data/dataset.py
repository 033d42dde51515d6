"""A set of Parquet files as one table, known from every footer and never from the first alone."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.data.listing import Listed, list_files, not_parquet
from pipeline.data.storage import Place
from pipeline.data.types import EXACT, GROWABLE_SIZE, common_type, kind_of
from pipeline.errors import DataError
from svm_core.threads import run_each

_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class File:
    place: Place
    size: int
    modified: int | None
    hive: dict[str, Any]
    row_groups: tuple[int, ...]  # their rows
    first_row: int  # in the whole table

    @property
    def rows(self) -> int:
        return sum(self.row_groups)

    def require_unchanged(self) -> None:
        info = self.place.info()
        if (info.size, info.mtime_ns) != (self.size, self.modified):
            fate = "changed while the job was running" if info.is_file else "is gone, or cannot be seen from a worker"
            raise DataError(f"{self.place} {fate}")


@dataclass
class Column:
    name: str
    types: dict[Any, File] = field(default_factory=dict)  # each type, and the first file that has it
    absent: File | None = None  # the first file that lacks the column
    repeated: File | None = None
    index: bool = False  # of a pandas frame
    categorical: bool = False  # in pandas, whatever the type of its values
    growable_size: int = 0

    @property
    def kind(self) -> str:
        kinds = [kind for kind in map(kind_of, self.types) if kind != "null"]
        kind = next((kind for kind in kinds if kind != "unusable"), "unusable") if kinds else "null"
        return "category" if kind == "number" and self.categorical else kind


@dataclass(frozen=True)
class Dataset:
    location: str
    files: list[File]  # those with rows
    columns: dict[str, Column]
    rows: int

    def require_unchanged(self) -> None:
        run_each(File.require_unchanged, self.files, threads=8 if self.files[0].place.scheme else 1)

    def find(self, name: str) -> str:
        """The one column that this name means, give or take letter case and spaces; else the name as it is."""
        alike = (
            [name]
            if name in self.columns
            else [known for known in self.columns if plain_name(known) == plain_name(name)]
        )
        return alike[0] if len(alike) == 1 else name

    def column(self, name: str, role: str = "") -> Column:
        if name not in self.columns:
            close = [known for known in self.columns if plain_name(known) == plain_name(name)]
            close = close or difflib.get_close_matches(name, list(self.columns)[:5000], 1)
            names = ", ".join(list(self.columns)[:12]) + (", ..." if len(self.columns) > 12 else "")
            hint = f"did you mean {close[0]!r}?" if close else f"its columns are {names}"
            raise DataError(f"{self.location} has no column {name!r}{role and f' ({role})'}: {hint}")
        return self.columns[name]

    def schema(self, names: Sequence[str], exact: Collection[str | None] = ()) -> Any:
        """The types in which these columns are read. Every file must have each, once, in a compatible type."""
        fields = []
        for name in dict.fromkeys(names):
            column = self.column(name)
            if column.absent:
                raise DataError(f"{column.absent.place} has no column {name!r}, which other files have")
            if column.repeated:
                raise DataError(f"{column.repeated.place} has more than one column named {name!r}")
            if (common := common_type(column.types)) is None:
                first = next(kind for kind in column.types if kind_of(kind) != "null")
                other = next((kind for kind in column.types if common_type([first, kind]) is None), first)
                raise DataError(
                    f"column {name!r} is {other} in {column.types[other].place}, "
                    f"but {first} in {column.types[first].place}"
                )
            fields.append(pa.field(name, common, metadata={EXACT: b""} if name in exact else None))
        return pa.schema(fields)


def plain_name(name: str) -> str:
    return "_".join(unicodedata.normalize("NFC", name).lower().split())


def open_dataset(location: str, allow_empty: bool = False) -> Dataset:
    listed, schemas = list_files(location), _Schemas()
    footers = run_each(lambda each: _footer(each, schemas), listed, threads=8 if listed[0].place.scheme else 1)
    kept = [(each, *footer) for each, footer in zip(listed, footers, strict=True) if sum(footer[1])]
    if not kept and not allow_empty:
        raise DataError(f"{location} has no rows")
    kept = kept or [(listed[0], *footers[0])]
    hive_types = _hive_types([each for each, *_ in kept])

    files: list[File] = []
    layouts: dict[tuple[int, tuple[str, ...]], tuple[Any, File]] = {}
    rows = 0
    for each, schema, row_groups in kept:
        hive = {key: _hive_value(text, hive_types[key]) for key, text in each.hive.items() if key not in schema.names}
        files.append(File(each.place, each.size, each.modified, hive, row_groups, rows))
        layouts.setdefault((id(schema), tuple(hive)), (schema, files[-1]))
        rows += sum(row_groups)
    return Dataset(location, files, _columns(list(layouts.values()), hive_types), rows)


class _Schemas(dict[bytes, Any]):
    """One copy of each distinct schema, however many files there are."""

    def shared(self, schema: Any) -> Any:
        pandas: dict[str, Any] = {}
        with suppress(ValueError):
            pandas = schema.pandas_metadata or {}
        indexes = [name for name in pandas.get("index_columns", []) if isinstance(name, str)]
        categorical = [
            each.get("field_name") for each in pandas.get("columns", []) if each.get("pandas_type") == "categorical"
        ]
        notes = dict.fromkeys(filter(None, categorical), "categorical") | dict.fromkeys(indexes, "index")
        schema = schema.with_metadata(notes)
        return self.setdefault(schema.serialize().to_pybytes(), schema)


def _footer(listed: Listed, schemas: _Schemas) -> tuple[Any, tuple[int, ...]]:
    place = listed.place
    with place.explained("read the Parquet file"), place.filesystem.open_input_file(place.path) as file:
        try:
            parquet = pq.ParquetFile(file)
        except pa.ArrowInvalid:
            if _is_text(file.read_at(min(listed.size, 512), 0)):
                raise not_parquet(place) from None
            raise
        sizes = tuple(parquet.metadata.row_group(at).num_rows for at in range(parquet.num_row_groups))
        return schemas.shared(parquet.schema_arrow), sizes


def _is_text(head: bytes) -> bool:
    packed_or_wide = head.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\xff\xfe", b"\xfe\xff"))
    return packed_or_wide or (bool(head) and not head.startswith(b"PAR") and not re.search(rb"[\x00-\x08]", head))


def _columns(layouts: list[tuple[Any, File]], hive_types: dict[str, Any]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    present: list[set[str]] = []
    for schema, file in layouts:
        present.append(names := set())
        for each in [*schema, *(pa.field(key, hive_types[key]) for key in file.hive)]:
            column, note = (
                columns.setdefault(each.name, Column(each.name)),
                (schema.metadata or {}).get(each.name.encode()),
            )
            column.types.setdefault(each.type, file)
            column.repeated = column.repeated or (file if each.name in names else None)
            column.index |= note == b"index" or bool(_INDEX.fullmatch(each.name))
            column.categorical |= note == b"categorical"
            column.growable_size = max(column.growable_size, int((each.metadata or {}).get(GROWABLE_SIZE, 0)))
            names.add(each.name)
    for column in columns.values():
        column.absent = next(
            (file for (_, file), names in zip(layouts, present, strict=True) if column.name not in names), None
        )
    return columns


def _hive_types(listed: list[Listed]) -> dict[str, Any]:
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
            return all(re.fullmatch(pattern, text) and _hive_value(text, patterns[pattern]).is_valid for text in texts)
        return False

    return {
        key: next((patterns[each] for each in patterns if fits(texts, each)), pa.string())
        for key, texts in values.items()
    }


def _hive_value(text: str | None, kind: Any) -> Any:
    return pa.scalar(text, pa.string()).cast(kind)
