"""This process's GPU: finding it, its memory, and launching the kernels of tiles.cu. No other file imports CuPy."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from svm_core.errors import DeviceFaultError, NoDeviceError
from svm_core.kernels.rows import Rows
from svm_core.kernels.tiles import DOT
from svm_core.stored.matrices import Array

SOURCE = Path(__file__).with_name("tiles.cu")
THREADS = 256  # of a block, as in tiles.cu
BLOCKS = 2000  # a product with few rows splits its columns until it has about so many blocks, to fill an H100
KEPT_SHARE = 0.5  # of the free memory, for rows that stay on the GPU between calls
# A call holds three arrays of this share of that, and each of some twenty threads may be in a call.
BLOCK_SHARE, MOST_BLOCK_BYTES = 1 / 64, 256 << 20
LEAST_ROOM = 1 << 16  # bytes. A GPU that cannot give so many is full
INSTALL = "pip install 'svm-pipeline[gpu]' (in a checkout, '.[gpu]'), or the CuPy that suits your CUDA"

_lock = threading.Lock()
_preferred = 0
_excuses: list[None] = []


class Side(NamedTuple):
    """Some rows of a launch. `kept` is a copy of all the rows on the GPU, if they have one."""

    rows: Rows
    positions: Array
    kept: tuple[Any, Any] | None


def side_of_square(dtype: Any) -> int:
    """The rows, and the columns, that one block of threads computes: SIDE in tiles.cu."""
    return 512 // np.dtype(dtype).itemsize


def compiler_options(dtype: Any, measure: int) -> tuple[str, ...]:
    return f"-DREAL={'float' if np.dtype(dtype) == np.float32 else 'double'}", f"-DMEASURE={measure}", "-std=c++17"


class Gpu:
    """Any thread may use it. Each has its own stream, and a call returns only when its work on the GPU has ended."""

    def __init__(self, cupy: Any, number: int) -> None:
        self._cupy, self._number, self._local = cupy, number, threading.local()
        self._modules: dict[tuple[str, ...], Any] = {}
        self._kept: dict[int, tuple[Any, Any]] = {}  # by the id of the rows' values
        self._keeping = threading.Lock()
        with cupy.cuda.Device(number):
            self.name = cupy.cuda.runtime.getDeviceProperties(number)["name"].decode()
            free, pool = cupy.cuda.runtime.memGetInfo()[0], cupy.get_default_memory_pool()
            self._first_room = max(LEAST_ROOM, int(KEPT_SHARE * min(free, pool.get_limit() or free)))
            self.room = self._first_room  # bytes, for the kept rows
            self._kernel("product", np.float32, DOT)  # so that a missing compiler or header shows now
            cupy.empty((2, 1), np.float64).sum(0).get()

    @property
    def block_bytes(self) -> int:
        """The most that one array of a call may take."""
        return min(int(BLOCK_SHARE * self.room), MOST_BLOCK_BYTES)

    @property
    def kept_bytes(self) -> int:
        return sum(values.nbytes + offsets.nbytes for values, offsets in self._kept.copy().values())

    def run(self, work: Callable[[], None]) -> None:
        """Run work that calls `keep`, `product` and `matrix`. It starts again with less room if memory runs out."""
        while True:
            room = self.room
            try:
                with self._cupy.cuda.Device(self._number), self._stream():
                    return work()
            except MemoryError as error:
                if room <= LEAST_ROOM:
                    self.room = self._first_room
                    raise DeviceFaultError(f"the GPU ({self.name}) has no free memory: {error}") from error
            except RuntimeError as error:  # the base of CuPy's errors from the driver and the runtime
                raise DeviceFaultError(f"the GPU ({self.name}) failed: {error}") from error
            self._free()
            self.room = max(room // 2, LEAST_ROOM)

    def keep(self, rows: Rows) -> tuple[Any, Any] | None:
        """A copy of the values and offsets that lives as long as the values do. None if there is no room for it."""
        key = id(rows.values)
        if (copy := self._kept.get(key)) is not None:
            return copy
        with self._keeping:
            copy = self._kept.get(key)
            if copy is None and self.kept_bytes + rows.values.nbytes + rows.offsets.nbytes <= self.room:
                copy = self._upload(rows.values), self._upload(rows.offsets)
                self._stream().synchronize()  # before another thread's stream reads it
                weakref.finalize(rows.values, self._kept.pop, key, None).atexit = False
                self._kept[key] = copy
            return copy

    def release(self) -> None:
        """Give all memory back to the driver. Rows that are still in use are copied again when they are next needed."""
        self.run(self._free)
        self.room = self._first_room

    def product(self, measure: int, rows: Side, columns: Side, weights: Array) -> Array:
        """K[rows, columns] @ weights, in float64."""
        dtype, height, width = rows.rows.values.dtype, len(rows.positions), len(columns.positions)
        square = side_of_square(dtype)
        down = -(-height // square)
        span = -(-width // (square * max(1, BLOCKS // down))) * square
        across = -(-width // span)
        out = self._cupy.empty((across, height), np.float64)
        arguments = (*self._sides(rows, columns), self._upload(weights.astype(dtype)), np.int32(span), out)
        self._kernel("product", dtype, measure)((down, across), (THREADS,), arguments)
        return np.asarray((out[0] if across == 1 else out.sum(0)).get())

    def matrix(self, measure: int, rows: Side, columns: Side) -> Array:
        """K[rows, columns]"""
        dtype, shape = rows.rows.values.dtype, (len(rows.positions), len(columns.positions))
        out, grid = self._cupy.empty(shape, dtype), tuple(-(-count // side_of_square(dtype)) for count in shape)
        arguments = (*self._sides(rows, columns), out)
        self._kernel("matrix", dtype, measure)(grid, (THREADS,), arguments)
        return np.asarray(out.get())

    def _sides(self, rows: Side, columns: Side) -> tuple[Any, ...]:
        """The arguments that both kernels begin with."""
        return *self._side(rows), *self._side(columns), np.int32(rows.rows.width)

    def _side(self, side: Side) -> tuple[Any, ...]:
        copy, index = side.kept, side.positions
        if copy is None:
            block, index = side.rows.take(index), np.arange(len(index))
            copy = self._upload(block.values), self._upload(block.offsets)
        return *copy, self._upload(np.asarray(index, np.int64)), np.int32(len(index))

    def _upload(self, array: Array) -> Any:
        """`cupy.asarray` would first copy the whole array to pinned host memory, which CuPy rounds up and keeps."""
        copy = self._cupy.empty(array.shape, array.dtype)
        copy.set(array)
        return copy

    def _kernel(self, name: str, dtype: Any, measure: int) -> Any:
        options = compiler_options(dtype, measure)
        if options not in self._modules:
            module = self._cupy.RawModule(code=SOURCE.read_text("utf-8"), options=options)
            self._modules[options] = {each: module.get_function(each) for each in ("product", "matrix")}
        return self._modules[options][name]

    def _stream(self) -> Any:
        if not hasattr(self._local, "stream"):
            self._local.stream = self._cupy.cuda.Stream(non_blocking=True)
        return self._local.stream

    def _free(self) -> None:
        self._kept.clear()
        self._cupy.get_default_memory_pool().free_all_blocks()


def gpu() -> Gpu:
    """The first GPU that this process sees, unless it prefers another. Raises NoDeviceError."""
    with _lock:
        return find_gpu(os.getpid())


@cache
def find_gpu(process: int) -> Gpu:
    """Once for each process id, because CUDA does not survive a fork."""
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise NoDeviceError(f"CuPy cannot be imported ({_one_line(error)}): {INSTALL}") from error
    try:
        count, cause = cupy.cuda.runtime.getDeviceCount(), "none is visible"
    except RuntimeError as error:
        count, cause = 0, _one_line(error)
    if not count:
        raise NoDeviceError(
            f"CuPy finds no GPU ({cause}): install NVIDIA's driver, and check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    try:
        return Gpu(cupy, _preferred % count)
    except Exception as error:  # CuPy reports a missing library or header in many ways
        raise NoDeviceError(
            f"CuPy cannot load code on the GPU ({_one_line(error)}). It needs free memory there, and NVRTC: {INSTALL}"
        ) from error


def prefer(number: int) -> None:
    """Before the first use: for one of several processes that see the same GPUs, so that they take them in turn."""
    global _preferred
    _preferred = number


@contextmanager
def excused() -> Iterator[None]:
    """For a driver that has no GPU, while its workers have. Its own share of their work is done on the CPU."""
    _excuses.append(None)
    try:
        yield
    finally:
        _excuses.pop()


def is_excused() -> bool:
    return bool(_excuses)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
