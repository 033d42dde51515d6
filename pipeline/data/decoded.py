"""A small file's columns, kept once they are decoded, for the later passes of a job in one process."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa


class Decoded:
    def __init__(self) -> None:
        self.enabled = False
        self._columns: dict[tuple[int, str], Any] = {}
        self._locks: dict[int, threading.Lock] = {}

    def row_group(self, number: int, names: Sequence[str], read: Callable[[list[str]], Any]) -> Any:
        """`read` gives a table of the columns that are not kept yet."""
        with self._locks.setdefault(number, threading.Lock()):
            if missing := [name for name in names if (number, name) not in self._columns]:
                table = read(missing)
                self._columns |= {(number, name): table[name] for name in missing}
        return pa.table({name: self._columns[number, name] for name in names})

    def __reduce__(self) -> tuple[Any, ...]:
        return Decoded, ()  # a worker reads for itself
