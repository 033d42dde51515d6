"""Tells two installations of this package apart, whatever version numbers they carry."""

import hashlib
from functools import cache
from pathlib import Path

import svm_core

SOURCES = (".py", ".cu")


@cache  # a worker that outlives an upgrade goes on running the code that it first reported
def source_digest() -> str:
    digest = hashlib.sha256()
    for root in (Path(__file__).parents[1], Path(svm_core.__path__[0])):
        for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.suffix in SOURCES):
            digest.update(f"{name}\0{(root / name).read_text('utf-8')}\0".encode())
    return digest.hexdigest()[:12]
