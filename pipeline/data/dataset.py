"""A set of Parquet files as one table, known from every footer and never from the first alone."""

import difflib
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, filterfalse
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.delta import Snapshot
from pipeline.data.delta_schema import can_read_as, match_columns
from pipeline.data.file import File
from pipeline.data.footers import Shape, read_footers
from pipeline.data.hive import hive_types, hive_value
from pipeline.data.listing import FileEntry, list_files
from pipeline.data.newest import newest_file, of_last_date
from pipeline.data.times import is_known_zone, zone_of
from pipeline.data.types import ANY_INTEGER, EXACT, GROWABLE_SIZE, cast, common_type, is_sparse_vector, is_time, kind_of
from pipeline.errors import DataError
from svm_core.stored.columns import plain_name
from svm_core.threads import run_each

HEADER = b"svm_pipeline.header"  # of a field that `convert` renamed: its name in the text
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_NEVER_NULL = ("data.id", "data.time", "data.weight")
log = logging.getLogger(__name__)


@dataclass
class ColumnInfo:
    name: str
    types: dict[Any, list[list[File]]] = field(default_factory=dict)  # each type's files, in lists that columns share
    absent: File | None = None  # the first file that lacks the column
    repeated: File | None = None
    index: bool = False  # of a pandas frame
    categorical: bool = False  # in pandas, whatever the type of its values
    period: bool = False  # in pandas: a time, stored as an integer
    growable_size: int = 0
    header: str | None = None  # in the text that it was converted from, if that differs
    unreadable: list[tuple[File, Any]] = field(default_factory=list)  # files whose type contradicts a Delta log's

    def note_field(self, field: Any) -> None:
        """Take over what an Arrow field's name and metadata say of the column."""
        metadata = field.metadata or {}
        self.index |= bool(_INDEX.fullmatch(field.name))
        self.growable_size = max(self.growable_size, int(metadata.get(GROWABLE_SIZE, 0)))
        self.header = self.header or metadata.get(HEADER, b"").decode(errors="replace") or None

    @property
    def kind(self) -> str:
        kinds = [kind for kind in map(kind_of, self.types) if kind != "null"]
        kind = next((kind for kind in kinds if kind != "unusable"), "unusable") if kinds else "null"
        return "category" if kind == "number" and self.categorical else kind

    @property
    def holds_times(self) -> bool:
        return self.kind != "null" and all(is_time(kind) or kind_of(kind) == "null" for kind in self.types)

    @property
    def extension_type(self) -> Any | None:
        """The one that all its files have."""
        kinds = [kind for kind in self.types if not pa.types.is_null(kind)]
        return kinds[0] if len(kinds) == 1 and isinstance(kinds[0], pa.BaseExtensionType) else None

    def least_size(self) -> int:
        """Of sparse vectors that state none: one past the largest index. This reads the column."""
        sizeless = (kind for kind in self.types if is_sparse_vector(kind) and kind.get_field_index("size") < 0)
        files = (file for kind in sizeless for alike in self.types[kind] for file in alike)
        return max((max(file.largest_index(self.name), 0) + 1 for file in files), default=0)

    @cached_property
    def exact_type(self) -> Any | None:
        """The common type of an id or a label. Where the files differ, this may read the column.

        A blank file's float does not count. Signed and unsigned integers stay integers unless one is negative.
        """
        kinds = [kind for kind in self.types if kind_of(kind) != "null"]
        if len(kinds) > 1 and any(map(pa.types.is_floating, kinds)):
            kinds = [kind for kind in kinds if self.first_filled(kind)]
        common = common_type(kinds)
        if common == ANY_INTEGER and all(map(pa.types.is_integer, kinds)):
            files = (file for kind in kinds if kind != pa.uint64() for alike in self.types[kind] for file in alike)
            if all((pc.min(piece).as_py() or 0) >= 0 for file in files for piece in file.pieces_of(self.name)):
                return pa.uint64()
        if len(kinds) > 1 and common is not None and pa.types.is_floating(common):
            self._require_unrounded(kinds, common)
        return common

    def _require_unrounded(self, kinds: list[Any], common: Any) -> None:
        """Blames the file of floats, since that is the one to write again."""
        floats = next(filter(pa.types.is_floating, kinds))
        for kind in filterfalse(pa.types.is_floating, kinds):
            for file in chain.from_iterable(self.types[kind]):
                try:
                    for piece in file.pieces_of(self.name):
                        cast(piece, common, exact=True)
                except pa.ArrowInvalid:
                    culprit = self.first_filled(floats) or file
                    raise DataError(
                        f"{culprit.place}: column {self.name!r} is {floats}, which has too few digits for its "
                        f"{kind} values in {file.place}: store it as {kind} in every file"
                    ) from None

    def first_filled(self, kind: Any) -> File | None:
        """The first file with a value of this type. A blank column's type is only its writer's guess."""
        files = chain.from_iterable(self.types[kind])
        return next((file for file in files if self.repeated or not file.is_blank(self.name)), None)


@dataclass(frozen=True)
class Dataset:
    location: str
    files: list[File]  # those with rows
    columns: dict[str, ColumnInfo]
    rows: int
    time: str | None = None  # the column that tells which file is the newest
    version: int | None = None  # of a Delta table
    null_rows: dict[str, int] = field(default_factory=dict)  # for each column in use, the rows of files that lack it

    @property
    def facts(self) -> dict[str, Any]:
        """What a run records of it."""
        facts: dict[str, Any] = {"files": len(self.files), "rows": self.rows}
        if self.version is not None:
            facts["version"] = self.version
        if self.null_rows:
            facts["rows_without_column"] = self.null_rows
        return facts

    @property
    def is_delta(self) -> bool:
        """Then the log says which columns there are, and any file may lack one."""
        return self.version is not None

    @cached_property
    def newest(self) -> File:
        time = self.find(self.time or "")
        return newest_file(self.files, time if time in self.columns else None)

    def _loser_of(self, name: str) -> File | None:
        """A file that has lost the column: the newest, or one of the last date where an earlier date had it."""
        having = [file for file in self.files if name not in file.lacks]
        if having and name in self.newest.lacks:
            return self.newest
        latest = of_last_date(self.files)
        if {id(file) for file in having} <= {id(file) for file in latest}:
            return None
        return next((file for file in latest if name in file.lacks), None)

    def require_unchanged(self) -> None:
        run_each(File.require_unchanged, self.files, threads=8 if self.files[0].place.scheme else 1)

    def is_partition_key(self, name: str) -> bool:
        return self.find(name) in self.files[0].hive

    def find(self, name: str) -> str:
        return spelled_as(name, self.columns)

    def column(self, name: str, role: str = "") -> ColumnInfo:
        if name not in self.columns:
            close = [known for known in self.columns if plain_name(known) == plain_name(name)]
            close = close or difflib.get_close_matches(name, list(self.columns)[:5000], 1)
            names = ", ".join(list(self.columns)[:12]) + (", ..." if len(self.columns) > 12 else "")
            hint = f"did you mean {close[0]!r}?" if close else f"its columns are {names}"
            raise DataError(f"{self.location} has no column {name!r}{role and f' ({role})'}: {hint}")
        column = self.columns[name]
        if self.is_delta:
            return column
        if column.absent and role in _NEVER_NULL:
            raise DataError(f"{column.absent.place} has no column {name!r} ({role}), which every file needs")
        if column.absent and role in ("data.label", "data.filters") and (file := self._loser_of(name)):
            raise DataError(f"{file.place} has no column {name!r} ({role}), which older files have")
        return column

    def schema(self, names: Sequence[str], exact: Collection[str | None] = ()) -> Any:
        """The types in which these columns are read. No file may have one twice, or in a type that clashes."""
        fields = []
        for name in dict.fromkeys(names):
            column = self.column(name)
            if column.absent and name not in self.null_rows:
                self._accept_as_added(name)
            if column.repeated:
                raise DataError(f"{column.repeated.place} has more than one column named {name!r}")
            for file, kind in column.unreadable:
                if not file.is_blank(name):
                    stated = next(iter(column.types))
                    raise DataError(f"column {name!r} is {kind} in {file.place}, but {stated} in the table's log")
            if (common := common_type(column.types)) is None:
                first = next(kind for kind in column.types if kind_of(kind) != "null")
                other = next((kind for kind in column.types if common_type([first, kind]) is None), first)
                here, there = (file and file.place for file in map(column.first_filled, (other, first)))
                raise DataError(f"column {name!r} is {other} in {here}, but {first} in {there}")
            if not is_known_zone(zone_of(common)):
                raise DataError(
                    f"{self.location}: column {name!r} is in the unknown time zone {common.tz!r}. "
                    "If that zone is new, upgrade the package tzdata"
                )
            exactly = name in exact
            fields.append(pa.field(name, column.exact_type, metadata={EXACT: b""}) if exactly else (name, common))
        return pa.schema(fields)

    def _accept_as_added(self, name: str) -> None:
        """Say that a column is null in the files that lack it. Without a log, the newest must not be among them."""
        if not self.is_delta and (loser := self._loser_of(name)):
            raise DataError(
                f"{loser.place} has no column {name!r}, which older files have. "
                "If it is gone for good, train without it: name it in data.exclude"
            )
        lacking = [file for file in self.files if name in file.lacks]
        self.null_rows[name] = sum(file.rows for file in lacking)
        log.warning(
            "column %r is missing from %d %s, such as %s, and is null in their %s rows",
            name,
            len(lacking),
            "file(s)" if self.is_delta else "older file(s)",
            lacking[0].place,
            f"{self.null_rows[name]:,}",
        )


def spelled_as(name: str, known: Collection[str]) -> str:
    """The one known name that this one means, give or take letter case and spaces; else the name as it is."""
    alike = [name] if name in known else [each for each in known if plain_name(each) == plain_name(name)]
    return alike[0] if len(alike) == 1 else name


def open_dataset(location: str) -> Dataset:
    return dataset_of(location, list_files(location))


def dataset_of(
    location: str,
    listed: list[FileEntry],
    ruled_out: Sequence[FileEntry] = (),
    allow_empty: bool = False,
    time: str | None = None,
) -> Dataset:
    """Files that are `ruled_out` are not opened. Their names still count in the types of the partition keys."""
    footers = read_footers(listed)
    kept = [(each, *footer) for each, footer in zip(listed, footers, strict=True) if sum(footer.row_groups)]
    if not kept and not allow_empty:
        raise DataError(f"{location} has no rows")
    kept = kept or [(listed[0], *footers[0])]
    key_types = hive_types([*(each for each, *_ in kept), *ruled_out])

    if live := listed[0].live:
        return _delta_dataset(location, live.snapshot, kept, key_types, time)

    forms = dict.fromkeys((shape, tuple(each.hive)) for each, shape, _ in kept)
    names = frozenset(name for shape, keys in forms for name in (*shape.names, *keys))
    lacks = {(shape, keys): names.difference(shape.names, keys) for shape, keys in forms}

    files: list[File] = []
    layouts: dict[tuple[Shape, tuple[str, ...]], list[File]] = defaultdict(list)
    rows = 0
    for each, shape, row_groups in kept:
        hive = {key: hive_value(text, key_types[key]) for key, text in each.hive.items() if key not in shape.names}
        files.append(File(each.place, each.size, each.modified, hive, row_groups, rows, lacks[shape, tuple(each.hive)]))
        layouts[shape, tuple(hive)].append(files[-1])
        rows += sum(row_groups)
    return Dataset(location, files, _columns([(shape, alike) for (shape, _), alike in layouts.items()]), rows, time)


def _delta_dataset(
    location: str, snapshot: Snapshot, kept: list[Any], key_types: dict[str, Any], time: str | None
) -> Dataset:
    """The columns, their order and their types are the log's, whatever the files have."""
    layouts: dict[Shape, list[File]] = {shape: [] for _, shape, _ in kept}
    matches = {shape: match_columns(snapshot.schema, shape.schema, key_types) for shape in layouts}
    lacks = {shape: frozenset(snapshot.schema.names).difference(matches[shape].fields, key_types) for shape in layouts}
    files: list[File] = []
    rows = 0
    for each, shape, row_groups in kept:
        hive = {key: hive_value(text, key_types[key]) for key, text in each.hive.items()}
        from_log = lacks[shape], matches[shape].stored_as, matches[shape].digest
        files.append(File(each.place, each.size, each.modified, hive, row_groups, rows, *from_log))
        layouts[shape].append(files[-1])
        rows += sum(row_groups)

    columns = {}
    for stated in snapshot.schema:
        column = columns[stated.name] = ColumnInfo(stated.name, {stated.type: list(layouts.values())})
        column.note_field(stated)
        for shape, alike in layouts.items():
            if not (own := matches[shape].fields.get(stated.name)):
                column.absent = column.absent or (None if stated.name in key_types else alike[0])
            elif len(own) > 1:
                column.repeated = column.repeated or alike[0]
            elif not can_read_as(own[0].type, stated.type):
                column.unreadable += [(file, own[0].type) for file in alike]
    return Dataset(location, files, columns, rows, time, snapshot.version)


def _columns(layouts: list[tuple[Shape, list[File]]]) -> dict[str, ColumnInfo]:
    columns: dict[str, ColumnInfo] = {}
    for shape, files in layouts:
        names: set[str] = set()
        for each in [*shape.schema, *(pa.field(key, value.type) for key, value in files[0].hive.items())]:
            column, note = columns.setdefault(each.name, ColumnInfo(each.name)), shape.notes.get(each.name)
            column.types.setdefault(each.type, []).append(files)
            column.repeated = column.repeated or (files[0] if each.name in names else None)
            column.note_field(each)
            column.index |= note == "index"
            column.categorical |= note == "categorical"
            column.period |= note == "period"
            names.add(each.name)
    for column in columns.values():
        column.absent = next((files[0] for _, files in layouts if column.name in files[0].lacks), None)
        if common_type(column.types) is None:
            column.types = {kind: files for kind, files in column.types.items() if column.first_filled(kind)}
    return columns
