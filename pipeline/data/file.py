"""One Parquet file of a table: what its footer and its path say, and reading one of its columns."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.decoded import Decoded
from pipeline.data.parquet import open_parquet
from pipeline.data.storage import Place
from pipeline.errors import DataError


@dataclass(frozen=True)
class File:
    place: Place
    size: int
    modified: int | None
    hive: dict[str, Any]
    row_groups: tuple[int, ...]  # their rows
    first_row: int  # in the whole table
    lacks: frozenset[str] = frozenset()  # the table's columns that it does not have, which are null in it
    stored_as: dict[str, str] = field(default_factory=dict)  # its own names, where a Delta log's differ in letter case
    log_digest: str = ""  # of what a Delta log says of its columns
    decoded: Decoded = field(default_factory=Decoded, compare=False, repr=False)

    @property
    def rows(self) -> int:
        return sum(self.row_groups)

    def require_unchanged(self) -> None:
        info = self.place.info()
        unit = 10**9 if self.place.scheme else 1  # a store may list milliseconds, and give seconds for one object
        if (info.size, (info.mtime_ns or 0) // unit) != (self.size, (self.modified or 0) // unit):
            fate = "changed while the job was running" if info.is_file else "is gone, or cannot be seen from a worker"
            raise DataError(f"{self.place} {fate}")

    def largest_index(self, name: str) -> int:
        filled = (piece for piece in self.pieces_of(name) if piece.null_count < len(piece))
        indices = (pc.struct_field(piece, "indices").flatten() for piece in filled)
        return max((pc.max(each).as_py() or 0 for each in indices), default=0)

    def is_blank(self, name: str) -> bool:
        """Whether the column is null in every row. One that cannot be read is reported only if it is needed."""
        with suppress(DataError):
            return all(piece.null_count == len(piece) for piece in self.pieces_of(name))
        return False

    def pieces_of(self, name: str) -> Iterator[Any]:
        """One column, in the file's own type."""
        if name in self.hive:
            yield pa.repeat(self.hive[name], 1)
        if name in self.hive or name in self.lacks:
            return
        with self.place.explained("read"), self.place.filesystem.open_input_file(self.place.path) as source:
            own = self.stored_as.get(name, name)
            for batch in open_parquet(source, buffer_size=1 << 18, pre_buffer=False).iter_batches(8192, columns=[own]):
                yield batch[own]
