"""This process's GPU: finding it, its memory, and launching the kernels of tiles.cu. No other file imports CuPy."""

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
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
LEAST_ROOM = 64 << 20  # bytes. Its blocks of 1 MiB still hold 300 rows of 784 features, or 512 x 512 kernel values
INSTALL = "pip install '.[gpu]' in a checkout of svm-pipeline, or the CuPy that suits your CUDA, such as cupy-cuda12x"
# What to do when CUDA does not start, by the words of its error.
ADVICE = {
    "initialization error": (
        "CUDA does not work in a process that was forked after its parent used CUDA. Start processes with 'spawn'"
    ),
    "out of memory": "the GPU has no free memory. nvidia-smi shows which processes hold it",
    "busy or unavailable": "another process may hold the GPU in exclusive-process mode. nvidia-smi shows the mode",
}

_lock = threading.Lock()
_fallbacks: list[None] = []  # one entry for each open `cpu_fallback`


class Side(NamedTuple):
    """The rows, or the columns, of a launch: `Side` in tiles.cu. `kept` is the GPU's copy of all of `rows`, if any."""

    rows: Rows
    positions: Array
    kept: tuple[Any, Any] | None


def square_size(dtype: Any) -> int:
    """The rows, and the columns, that one block of threads computes: SIDE in tiles.cu."""
    return 512 // np.dtype(dtype).itemsize


def compiler_options(dtype: Any, measure: int) -> tuple[str, ...]:
    return f"-DREAL={'float' if np.dtype(dtype) == np.float32 else 'double'}", f"-DMEASURE={measure}", "-std=c++17"


class Gpu:
    """Any thread may use it. Each has its own stream, and a call returns only when its work on the GPU has ended."""

    def __init__(self, cupy: Any) -> None:
        self._cupy, self._local = cupy, threading.local()
        self._modules: dict[tuple[str, ...], Any] = {}
        self._kept: dict[int, tuple[Any, Any]] = {}  # by the id of the rows' values
        self._keeping, self._has_warned = threading.Lock(), False
        with cupy.cuda.Device(0):
            self.name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
            self._kernel("product", np.float32, DOT)  # so that a missing compiler or header shows now
            cupy.empty((2, 1), np.float64).sum(0).get()

    @property
    def visible(self) -> list[str]:
        """All the GPUs that this process sees, as CUDA_VISIBLE_DEVICES names them."""
        count, listed = self._cupy.cuda.runtime.getDeviceCount(), os.environ.get("CUDA_VISIBLE_DEVICES")
        return listed.split(",")[:count] if listed else [str(number) for number in range(count)]

    @cached_property
    def room(self) -> int:
        """The bytes that kept rows may take. It is measured at the first use, and at the first after each `release`."""
        with self._cupy.cuda.Device(0):
            free, limit = self._cupy.cuda.runtime.memGetInfo()[0], self._cupy.get_default_memory_pool().get_limit()
        return max(LEAST_ROOM, int(KEPT_SHARE * min(free, limit or free)))

    @property
    def block_bytes(self) -> int:
        """The most that one array of a call may take."""
        return min(int(BLOCK_SHARE * self.room), MOST_BLOCK_BYTES)

    @property
    def kept_bytes(self) -> int:
        return sum(values.nbytes + offsets.nbytes for values, offsets in self._kept.copy().values())

    def run(self, work: Callable[[], None]) -> None:
        """Run work that calls `keep`, `product` and `matrix`. It starts again with less room if memory runs out."""
        try:
            with self._cupy.cuda.Device(0), self._stream():
                while True:
                    room = self.room
                    with suppress(self._cupy.cuda.memory.OutOfMemoryError):  # not NumPy's, which is about the host
                        return work()
                    self._free()
                    if room <= LEAST_ROOM:
                        break
                    self._halve(room)
        except RuntimeError as error:  # the base of CuPy's errors from the driver and the runtime
            raise DeviceFaultError(f"the GPU ({self.name}) failed: {error}") from error
        self.release()
        raise DeviceFaultError(
            f"the GPU ({self.name}) has no free memory: about {2 * LEAST_ROOM >> 20} MiB are needed. "
            "nvidia-smi shows which processes hold it"
        )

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
        # A GPU that has failed raises here again, which would hide the first error.
        with suppress(RuntimeError), self._cupy.cuda.Device(0):
            self._free()
        vars(self).pop("room", None)
        self._has_warned = False

    def product(self, measure: int, rows: Side, columns: Side, weights: Array) -> Array:
        """K[rows, columns] @ weights, in float64."""
        dtype, height, width = rows.rows.values.dtype, len(rows.positions), len(columns.positions)
        square = square_size(dtype)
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
        out, grid = self._cupy.empty(shape, dtype), tuple(-(-count // square_size(dtype)) for count in shape)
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

    def _halve(self, room: int) -> None:
        self.room = max(room // 2, LEAST_ROOM)
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"the GPU ({self.name}) ran out of memory, so the work goes on in smaller blocks, which is slower",
                stacklevel=1,
            )

    def _free(self) -> None:
        self._kept.clear()
        self._cupy.get_default_memory_pool().free_all_blocks()


def gpu() -> Gpu:
    """The first GPU that this process sees. Raises NoDeviceError."""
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
        advice = _advice(cause, "install NVIDIA's driver, and check nvidia-smi and CUDA_VISIBLE_DEVICES")
        raise NoDeviceError(f"CuPy finds no GPU ({cause}): {advice}")
    try:
        return Gpu(cupy)
    except Exception as error:  # CuPy reports a missing library or header in many ways
        cause = _one_line(error)
        advice = _advice(cause, f"it needs NVRTC and CUDA's headers: {INSTALL}")
        raise NoDeviceError(f"CuPy cannot load code on the GPU ({cause}): {advice}") from error


@contextmanager
def cpu_fallback() -> Iterator[None]:
    """Compute this process's share of a GPU's work on its CPU. It is for a driver whose workers alone have GPUs."""
    _fallbacks.append(None)
    try:
        yield
    finally:
        _fallbacks.pop()


def in_cpu_fallback() -> bool:
    return bool(_fallbacks)


def _advice(cause: str, otherwise: str) -> str:
    return next((advice for words, advice in ADVICE.items() if words in cause.lower()), otherwise)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
