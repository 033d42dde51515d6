"""Which of a table's files is the newest. A column that it lacks was lost; one that only others lack was added."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pipeline.data.file import File
from pipeline.data.times import NO_TIME, instants
from pipeline.errors import DataError

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
# 2025-03-01, 20250301, 2025/03 or year=2025/month=3, each of which may go on to the day.
_DATES = (
    re.compile(r"year=([0-9]{4})(?:/month=([0-9]{1,2})(?:/day=([0-9]{1,2}))?)?/", re.IGNORECASE),
    re.compile(r"(?<![0-9])((?:19|20)[0-9]{2})[-_/](0[1-9]|1[0-2])(?:[-_/]([0-3][0-9]))?(?![0-9])"),
    re.compile(r"(?<![0-9])((?:19|20)[0-9]{2})(0[1-9]|1[0-2])([0-3][0-9])(?![0-9])"),
)


def newest_file(files: Sequence[File], time: str | None = None) -> File:
    """The last by the date in its path, then by the column `time`, then by its number, then by when it was written.

    Each sign counts only if all the files that are still tied have it. The time of writing comes last, because copying
    a table or mending an old file changes it.
    """
    tied = of_last_date(files)
    if time and len(tied) > 1:
        tied = _last(tied, [_latest_time(file, time) for file in tied])
    if len({re.sub(r"[0-9]+", "0", file.place.path) for file in tied}) == 1:
        tied = _last(tied, [_numbers(file.place.path) for file in tied])
    return _last(tied, [file.modified for file in tied])[-1]


def of_last_date(files: Sequence[File]) -> Sequence[File]:
    """All of them, if their paths have no dates."""
    dates = [_dates(file.place.path) for file in files]
    return _last(files, dates) if len(set(map(len, dates))) == 1 else files


def _last(files: Sequence[File], signs: Sequence[Any]) -> Sequence[File]:
    if None in signs:
        return files
    greatest = max(signs)
    return [file for file, sign in zip(files, signs, strict=True) if sign == greatest]


def _dates(path: str) -> list[list[int]]:
    found = (date for form in _DATES for date in form.findall(_UUID.sub("", path)))
    return [[int(part or 0) for part in date] for date in found]


def _numbers(path: str) -> list[int]:
    """Not those of partition keys: region=2 is no newer than region=1."""
    return [int(digits) for digits in re.findall(r"[0-9]+", re.sub(r"=[^/]*/", "/", path))]


def _latest_time(file: File, name: str) -> int | None:
    with suppress(DataError, ValueError):  # reported when the job reads its times
        return max((int(instants(piece).max(initial=NO_TIME)) for piece in file.pieces_of(name)), default=None)
    return None
