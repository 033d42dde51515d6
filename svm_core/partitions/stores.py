"""Where a partition keeps its arrays: in memory, or in files when the data is larger than memory."""

import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, MutableMapping
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from filelock import FileLock, Timeout

# `cache` lets two threads both make a folder. The one that it did not keep would be removed while in use.
_FOLDER_LOCK = threading.Lock()


@cache
def _process_folder(root: str) -> tuple[Path, FileLock]:
    """A private folder, locked while this process lives, so that a later one can clear up after a kill."""
    with FileLock(Path(root) / "svm-spill.lock"):
        for stale in Path(root).glob("svm-spill-*"):
            try:
                with FileLock(stale / "lock", timeout=0):
                    shutil.rmtree(stale, ignore_errors=True)
            except (Timeout, OSError):
                continue
        folder = Path(tempfile.mkdtemp(prefix="svm-spill-", dir=root))
        lock = FileLock(folder / "lock", thread_local=False)
        lock.acquire()
    weakref.finalize(lock, shutil.rmtree, folder, ignore_errors=True)
    return folder, lock


class DiskStore(MutableMapping[str, Any]):
    """Arrays are mapped for as long as a task uses them, so the operating system does the caching.

    Dask's own spilling would write every block again on every pass of a cyclic scan.
    """

    def __init__(self, root: str) -> None:
        with _FOLDER_LOCK:
            parent, _ = _process_folder(root)
        self._folder = Path(tempfile.mkdtemp(dir=parent))
        self._layouts: dict[str, tuple[Any, tuple[int, ...]] | None] = {}
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self:
            del self[name]  # a new file, so that arrays still mapped from the old one stay valid
        with open(self._folder / name, "wb") as file:
            if isinstance(value, np.ndarray) and value.size:
                value.tofile(file)
                self._layouts[name] = (value.dtype, value.shape)
            else:
                pickle.dump(value, file, protocol=5)
                self._layouts[name] = None

    def __getitem__(self, name: str) -> Any:
        if (layout := self._layouts[name]) is not None:
            return np.asarray(np.memmap(self._folder / name, layout[0], "r", shape=layout[1]))
        with open(self._folder / name, "rb") as file:
            return pickle.load(file)

    def __delitem__(self, name: str) -> None:
        del self._layouts[name]
        (self._folder / name).unlink()

    def __contains__(self, name: object) -> bool:
        return name in self._layouts

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._layouts))

    def __len__(self) -> int:
        return len(self._layouts)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a partition on disk cannot be pickled: that would load all its rows into memory")
