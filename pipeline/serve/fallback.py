"""Answering each request with the newest version whose columns it has.

A new champion may read a column that the version before it did not. Only a request can tell whether its caller sends
that column, so the older version stays loaded for those that do not.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pipeline.serve.compatibility import breaking_changes
from pipeline.serve.refusals import LacksAColumn
from pipeline.serve.served import Answer, Served

IN_USE_SECONDS = 8 * 86_400  # so that a caller who comes once a week keeps its version
NEWEST = "newest"  # in `Usage`, so that a version's number stands only for its answers as a fallback


@dataclass(frozen=True)
class Usage:
    """When each version last answered. These are the times of files, so that all the workers share them."""

    folder: Path

    def note(self, version: str) -> None:
        with suppress(OSError):  # a full disk must not cost the caller its answer
            try:
                (self.folder / version).touch()
            except FileNotFoundError:  # a cleaner of temporary files has taken the folder
                self.folder.mkdir(mode=0o700)

    def idle_seconds(self, version: str) -> float:
        try:
            return time.time() - (self.folder / version).stat().st_mtime
        except OSError:
            return float("inf")

    def forget(self, version: str) -> None:
        (self.folder / version).unlink(missing_ok=True)


@dataclass(frozen=True)
class WithFallbacks(Served):
    older: tuple[Served, ...]  # newest first
    usage: Usage

    def answer(self, body: bytes, kind: str, most_bytes: int, threads: int) -> Answer:
        """If the request lacks a column of every version, the newest one says which."""
        refusals = []
        for served in self._versions:
            try:
                answer = served.answer(body, kind, most_bytes, threads)
            except LacksAColumn as refusal:
                refusals.append(refusal)
            else:
                self.usage.note(NEWEST if served.model is self.model else served.version)
                return answer
        raise refusals[0]

    def is_quick(self, body: bytes, kind: str) -> bool:
        return all(served.is_quick(body, kind) for served in self._versions)

    def tried(self) -> Served:
        for served in self._versions:
            served.tried()
        return self

    @cached_property
    def _versions(self) -> list[Served]:
        """Newest first."""
        return [Served(self.model, self.version), *self.older]


def still_needed(older: Sequence[Served], new: Served, usage: Usage) -> tuple[Served, ...]:
    """Returns the versions to keep beside `new`, newest first, as `older` is.

    A version goes once a newer one takes all its requests. To bound memory it also goes if nobody uses it, unless it
    is the newest, whose callers have had no time to show, or the oldest, which rare callers may have relied on longest.
    """
    needed = [each for each in older if breaking_changes(each.model.preprocessor, new.model.preprocessor)]
    return tuple(
        each
        for at, each in enumerate(needed)
        if at in (0, len(needed) - 1) or usage.idle_seconds(each.version) < IN_USE_SECONDS
    )
