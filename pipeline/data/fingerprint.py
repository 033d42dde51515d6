"""A digest of every byte of a dataset. Copying or touching the files leaves it as it is; any edit changes it."""

import hashlib
from collections.abc import Iterable, Iterator

from pipeline.data.chunks import MOST_FILES, Span
from pipeline.data.dataset import Dataset

RANGE_BYTES = 64 << 20


def byte_ranges(dataset: Dataset) -> Iterator[list[Span]]:
    ranges: list[Span] = []
    for file in dataset.files:
        for start in range(0, file.size, RANGE_BYTES):
            ranges.append(Span(file, start, min(start + RANGE_BYTES, file.size)))
            if len(ranges) == MOST_FILES or sum(span.stop - span.start for span in ranges) >= RANGE_BYTES:
                yield ranges
                ranges = []
    if ranges:
        yield ranges


def digest_ranges(ranges: list[Span]) -> bytes:
    digest = hashlib.sha256()
    for file, start, stop in ranges:
        digest.update(repr((file.size, start, [(key, value.as_py()) for key, value in file.hive.items()])).encode())
        digest.update(file.log_digest.encode())  # a Delta log can give the same bytes other columns or types
        file.require_unchanged()
        with file.place.explained("read"), file.place.filesystem.open_input_file(file.place.path) as source:
            for offset in range(start, stop, 8 << 20):
                digest.update(source.read_at(min(8 << 20, stop - offset), offset))
    return digest.digest()


def combine(digests: Iterable[bytes]) -> str:
    """32 hex digits: MLflow takes at most 36."""
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]
