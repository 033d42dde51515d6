"""NVIDIA's own compiler takes the GPU's kernel. That needs no GPU."""

import ctypes
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import files

import numpy as np
import pytest

from svm_core.kernels import cuda, tiles

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the extra `dev` has it for Linux")]
MEASURES = (tiles.DOT, tiles.SQUARED_DISTANCE, tiles.ABSOLUTE_DISTANCE, tiles.OVERLAP)


@pytest.fixture(scope="module")
def nvrtc():
    """The compiler finds its built-ins only if they are loaded already."""
    paths = {re.sub(r"\.so.*", "", each.name): each.locate() for each in files("nvidia-cuda-nvrtc-cu11")}
    return [ctypes.CDLL(str(paths[name])) for name in ("libnvrtc-builtins", "libnvrtc")][-1]


def output(nvrtc, program, name):
    getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size := ctypes.c_size_t()))
    getattr(nvrtc, f"nvrtcGet{name}")(program, content := ctypes.create_string_buffer(size.value))
    return content.raw.rstrip(b"\0")


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_compiles_to_machine_code_without_a_warning(nvrtc, dtype, measure):
    options = [each.encode() for each in (*cuda.compiler_options(dtype, measure), "-arch=sm_90")]
    program = ctypes.c_void_p()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), cuda.SOURCE.read_bytes(), b"tiles.cu", 0, None, None)
    listed = (ctypes.c_char_p * len(options))(*options)
    with ThreadPoolExecutor(1) as own:  # it sets its thread's locale to C, in which later tests would read ASCII
        status = own.submit(nvrtc.nvrtcCompileProgram, program, len(options), listed).result()
    log, assembly, binary = (output(nvrtc, program, name) for name in ("ProgramLog", "PTX", "CUBIN"))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert (status, log.decode()) == (0, "")
    assert re.findall(rb"\.entry (\w+)", assembly) == [b"product", b"matrix"]
    assert binary.startswith(b"\x7fELF")
