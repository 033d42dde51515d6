"""Deals rows into partitions by a seeded hash of their row id.

A full shuffle would send every row over the network, and make each partition depend on all the input. So rows
are mixed within *groups* of a few sources taken from across the data, which is enough to give the partitions of
label-sorted data every class. A worker reads a group itself and keeps only the partitions that it is to hold.
"""

import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from svm_core.methods.cascade.sizes import leaf_count, node_rows
from svm_core.partitions.partition import Partition
from svm_core.partitions.stores import DiskStore
from svm_core.stored.matrices import Array, Matrix, is_sparse, size_in_bytes, stack
from svm_core.stored.scaling import Scaling
from svm_core.threads import run_each

GROUP_SOURCES = 8
BUFFER_BYTES = 32 << 20
WIDE_FEATURES = 1024  # beyond this, sparse rows have their own solver
IN_MEMORY_SHARE = 0.3  # of the workers' memory; the rest is for their code, tasks and results

Block = dict[str, Any]  # a partition's `arrays`, or a part of them: one entry for each row


@dataclass(frozen=True)
class Dealing:
    """How rows are read, dealt into partitions and kept."""

    read: Callable[[Any], Iterable[Block]]  # from one source
    scaling: Scaling | None
    seed: int
    on_disk: bool
    in_driver: bool = False  # the sources' rows lie in the driver's memory


class Group(NamedTuple):
    sources: list[Any]  # plain values, or Dask delayed ones
    partitions: range


@dataclass(frozen=True)
class Layout:
    dealing: Dealing
    groups: list[Group]
    max_rows: int

    @property
    def count(self) -> int:
        return self.groups[-1].partitions.stop


def plan_layout(
    read: Callable[[Any], Iterable[Block]],
    sources: Sequence[Any],
    rows: Sequence[int],
    row_bytes: float,
    memory: int,
    scaling: Scaling | None,
    seed: int,
    partitions: int | None,
    max_rows: int | None,
    device: str = "cpu",
) -> Layout:
    """`memory` decides only where the partitions are kept, never what they hold."""
    total = sum(rows)
    partitions = partitions or leaf_count(total, row_bytes, max_rows, device)
    max_rows = max_rows or node_rows(total, row_bytes, device)
    partitions, count = min(partitions, total), min(partitions, total, -(-len(sources) // GROUP_SOURCES))
    shares = np.cumsum([0, *(sum(rows[group::count]) for group in range(count))]) / total
    edges = np.arange(count + 1) + np.round(shares * (partitions - count)).astype(int)
    groups = [Group(list(sources[at::count]), range(edges[at], edges[at + 1])) for at in range(count)]
    on_disk = total * (2 * row_bytes + 64) > IN_MEMORY_SHARE * memory  # the rows, their prepared copy, the solver
    return Layout(Dealing(read, scaling, seed, on_disk), groups, max_rows)


def mix(values: Array, seed: int = 0) -> Array:
    """SplitMix64's finaliser. Stored records of training rows depend on its every bit."""
    bits = values.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits


def build_partitions(
    dealing: Dealing, group: range, wanted: list[int], folder: str, threads: int, *sources: Any
) -> list[Partition]:
    def new_store() -> MutableMapping[str, Any]:
        return DiskStore(folder) if dealing.on_disk else {}

    def deal(source: Any) -> tuple[MutableMapping[str, Any], int]:
        pieces, runs = new_store(), 0
        for runs, block in enumerate(_buffered(dealing.read(source)), 1):
            if dealing.scaling and _is_kept_scaled(block["X"]):
                block = block | {"X": dealing.scaling.apply(block["X"])}
            places = (mix(block["row_ids"], dealing.seed) % np.uint64(len(group))).astype(
                np.min_scalar_type(len(group))
            )
            order, edges = np.argsort(places, kind="stable"), np.cumsum([0, *np.bincount(places, minlength=len(group))])
            for index in wanted:
                place = index - group.start
                pieces[f"{index}.{runs}"] = take(block, order[edges[place] : edges[place + 1]])
        return pieces, runs

    def assemble(index: int) -> Partition:
        store = new_store()
        block = join([pieces.pop(f"{index}.{run + 1}") for pieces, runs in dealt for run in range(runs)])
        store.update(block)
        if size_in_bytes(block["X"]) >= BUFFER_BYTES:
            _return_freed_memory()
        return Partition(index, store, None if _is_kept_scaled(block["X"]) else dealing.scaling, cache=new_store())

    dealt = run_each(deal, sources, threads)
    return run_each(assemble, wanted, threads)


def _is_kept_scaled(X: Matrix) -> bool:
    """Wide, sparse rows, such as text, take no more room once scaled. Their solver then needs no copy of them."""
    return is_sparse(X) and X.shape[1] > WIDE_FEATURES


def _return_freed_memory() -> None:
    """glibc would keep the memory of a partition's pieces, which is as much again as the partition's own."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def take(block: Block, rows: Array) -> Block:
    def rows_of(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            return part.take(rows, axis=0)
        return part.take(rows) if isinstance(part, pa.Table) else part[rows]

    return {name: rows_of(part) for name, part in block.items()}


def join(blocks: list[Block]) -> Block:
    return {
        name: (pa.concat_tables if isinstance(part, pa.Table) else stack)([block[name] for block in blocks])
        for name, part in blocks[0].items()
    }


def _buffered(blocks: Iterable[Block]) -> Iterator[Block]:
    held: list[Block] = []
    for block in blocks:
        held.append(block)
        if sum(size_in_bytes(each["X"]) for each in held) >= BUFFER_BYTES:
            whole, held = join(held), []
            yield whole
    if held:
        yield join(held)
