"""A stand-in for the few calls of CuPy that the product makes. It builds the real kernel for the CPU, with g++.

It is stricter than CuPy: it checks each argument of a launch against the kernel's own declaration, fills new arrays
with NaN, and notices a write beside an array. It has CUDA's limits on a grid, and a memory of `State.total` bytes.
It has no `asarray`, which in CuPy holds on to pinned host memory.
It cannot show speed, the rounding of the GPU's exponential, or a race between streams.

Other processes get it by having this folder on their PYTHONPATH.
"""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

HEADER = Path(__file__).with_name("block.h")
GUARD, GUARD_BYTE = 256, 0xFF  # bytes on each side of an array. As a float they are NaN
_one_launch, _local = threading.Lock(), threading.local()


class OutOfMemoryError(MemoryError):
    pass


class State:
    total = 1 << 30
    taken_by_others = 0
    launches = 0
    sizes: dict[int, int] = {}  # noqa: RUF012


def _used_bytes():
    return sum(State.sizes.copy().values())


def _free_bytes():
    return State.total - State.taken_by_others - _used_bytes()


class ndarray:
    """It is no NumPy array, so only `get` brings its values to the host."""

    def __init__(self, shape, dtype):
        self.dtype, self.device = np.dtype(dtype), getattr(_local, "device", 0)
        self.nbytes = int(np.prod(shape)) * self.dtype.itemsize
        if self.nbytes > _free_bytes():
            raise OutOfMemoryError(f"Out of memory allocating {self.nbytes:,} bytes")
        self._memory = np.full(self.nbytes + 2 * GUARD, GUARD_BYTE, np.uint8)
        self._values = self._memory[GUARD:-GUARD].view(dtype).reshape(shape)
        State.sizes[id(self)] = self.nbytes
        weakref.finalize(self, State.sizes.pop, id(self))

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getitem__(self, at):
        return _copy_of(self._values[at])

    def sum(self, axis):
        return _copy_of(self._values.sum(axis))

    def set(self, arr):
        assert isinstance(arr, np.ndarray)
        assert (arr.shape, arr.dtype) == (self._values.shape, self.dtype)
        self._values[...] = arr

    def get(self):
        return self._values.copy()


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def _copy_of(values):
    copy = ndarray(values.shape, values.dtype)
    copy.set(values)
    return copy


class RawModule:
    def __init__(self, code, *, options):
        exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__ .*?void (\w+)\(", code))
        source = HEADER.read_text() + code + exports
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "svm-pipeline" / "emulator"
        flags = ["-O2", "-shared", "-fPIC", "-fcf-protection=none", *options]
        library = folder / f"{hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:16]}.so"
        if not library.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                built = Path(scratch) / library.name
                subprocess.run(["g++", *flags, "-x", "c++", "-", "-o", built], input=source, text=True, check=True)
                built.replace(library)
        self._library = ctypes.CDLL(str(library))

    def get_function(self, name):
        getattr(self._library, f"describe_{name}")(declared := ctypes.create_string_buffer(100))
        parameters, launch = re.findall("..", declared.value.decode()), getattr(self._library, f"launch_{name}")

        def kernel(grid, block, args):
            assert block == (256,)
            assert all(type(count) is int for count in grid)
            assert 0 < grid[0] < 2**31
            assert 0 < grid[1] < 2**16
            held = [_argument(*each) for each in zip(args, parameters, strict=True)]
            pointers = (ctypes.c_void_p * len(held))(*map(ctypes.addressof, held))
            with _one_launch:
                State.launches += 1
                assert launch(pointers, *grid), "the threads of a block took different barriers"
            for array in (each for each in args if isinstance(each, ndarray)):
                assert (np.r_[array._memory[:GUARD], array._memory[-GUARD:]] == GUARD_BYTE).all(), "a write beside it"

        return kernel


def _argument(value, declared):
    assert isinstance(value, ndarray if declared[0] == "*" else np.generic), (value, declared)
    assert value.dtype == np.dtype(declared[1]), (value.dtype, declared)
    if declared[0] != "*":
        return np.ctypeslib.as_ctypes_type(value.dtype)(value)
    assert value.device == getattr(_local, "device", 0), "an array is on another GPU"
    return ctypes.c_void_p(value._values.ctypes.data)


class _Device:
    def __init__(self, device):
        assert 0 <= device < _device_count()
        self._number = device

    def __enter__(self):
        self._before, _local.device = getattr(_local, "device", 0), self._number

    def __exit__(self, *_):
        _local.device = self._before


class _Stream:
    def __init__(self, *, non_blocking):
        self._thread = threading.get_ident()

    def __enter__(self):
        assert threading.get_ident() == self._thread

    def __exit__(self, *_):
        pass

    def synchronize(self):
        pass


def _visible():
    if not (visible := os.environ.get("CUDA_VISIBLE_DEVICES", "0")):
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return visible.split(",")


def _device_count():
    return len(_visible())


def get_default_memory_pool():
    return SimpleNamespace(get_limit=lambda: 0, used_bytes=_used_bytes, free_all_blocks=lambda: None)


cuda = SimpleNamespace(
    Device=_Device,
    Stream=_Stream,
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=SimpleNamespace(
        getDeviceCount=_device_count,
        getDeviceProperties=lambda device: {"name": f"emulated GPU {_visible()[device]}".encode()},
        memGetInfo=lambda: (_free_bytes(), State.total),
    ),
)
