"""How this package compiles functions, and where it keeps the result.

numba's own cache sits beside the source, which may be read-only, and does not notice when a helper in
another file changes. Ours is a folder named after a digest of every source file that compiles anything.
"""

import getpass
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np


def _source_digest() -> str:
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        text = path.read_bytes()
        if b"svm_core.jit" in text or b"numba.extending" in text:
            digest.update(text)
    return digest.hexdigest()[:16]


def _cache_roots() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
    with suppress(ImportError):  # `make test-gpu` runs without it
        import platformdirs

        yield platformdirs.user_cache_path("svm-pipeline")
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    private = Path(tempfile.gettempdir()) / f"svm-pipeline-{user}"
    try:
        private.mkdir(mode=0o700, exist_ok=True)
        # The cache holds code, so a folder that another user prepared must not be trusted.
        if not hasattr(os, "getuid") or private.lstat().st_uid == user:
            yield private
    except OSError:
        return


@cache
def cache_folder() -> Path | None:
    """The first writable place for compiled code, or None if there is none."""
    name = f"compiled-{_source_digest()}"
    for root in _cache_roots():
        try:
            (root / name).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=root / name).close()
        except OSError:
            continue
        return root / name
    return None


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a serial function that releases the GIL.

    It cannot allocate: without numba's runtime, threads do not contend on the reference counts of the
    arrays that they share.
    """
    folder = cache_folder()
    config: Any = numba.config
    previous, config.CACHE_DIR = config.CACHE_DIR, str(folder or "")
    try:
        options |= {"nogil": True, "cache": folder is not None, "error_model": "numpy", "_nrt": False}
        return numba.njit(**options)(function)
    finally:
        config.CACHE_DIR = previous


def compiled_sums(function: Callable[..., Any]) -> Any:
    """Like `compiled`, but sums may be reordered, which lets dot products vectorise."""
    return compiled(function, fastmath={"reassoc", "contract"})


def inlined(function: Callable[..., Any]) -> Any:
    """For a helper that takes vectors, which a real call would pass through memory."""
    return compiled(function, inline="always")


def read_only(array: Any, dtype: Any = None) -> np.ndarray:
    """A contiguous, read-only view: the one array type for which input code has to be compiled."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
