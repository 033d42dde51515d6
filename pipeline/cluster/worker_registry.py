"""The registry of workers: which of a scheduler's workers a job can count on.

A task's length is never held against its worker. What counts is time in which the worker can do nothing: paused with no
task running, which is how Dask leaves one that is short of memory, or without a heartbeat.
"""

import logging
import time
from dataclasses import dataclass
from typing import Any

from pipeline.cluster.calls import ask
from pipeline.cluster.versions import check_scheduler, check_workers
from pipeline.errors import UnavailableError

SILENT_SECONDS = 300.0  # Dask's default patience too, since a task that holds the GIL holds up the heartbeat
HEARTBEAT_SECONDS = 10.0  # a silence up to this long is not worth a warning
LONGEST_STEP = 2.5  # of a longer time between two refreshes, nothing is known
log = logging.getLogger(__name__)


@dataclass
class Member:
    threads: int
    memory: int | None
    heartbeat: float = 0.0
    paused: float = 0.0  # seconds
    silent: float = 0.0
    has_run: bool = False
    warned: bool = False

    def observe(self, details: dict[str, Any], seconds: float) -> None:
        running, counts = details["status"] in ("init", "running"), details["metrics"].get("task_counts", {})
        busy = counts.get("executing") or counts.get("long-running")
        self.paused = 0.0 if running or busy else self.paused + seconds
        self.silent = self.silent + seconds if details["last_seen"] == self.heartbeat else 0.0
        self.heartbeat, self.has_run = details["last_seen"], self.has_run or running


class WorkerRegistry:
    def __init__(self, client: Any, timeout: float, foreign: bool) -> None:
        """A `foreign` cluster is one that this job did not start, and whose versions must therefore be checked."""
        self._client, self._timeout, self._foreign = client, timeout, foreign
        self._members: dict[str, Member] = {}
        self._refreshed = time.monotonic()
        if foreign:
            check_scheduler(client, timeout)

    def refresh(self) -> dict[str, Member]:
        """Asks the scheduler, and returns the workers that can be given tasks, by address."""
        present = self._admit(self._present())
        seconds, self._refreshed = min(time.monotonic() - self._refreshed, LONGEST_STEP), time.monotonic()
        self._members = {
            address: self._members.get(address) or Member(details["nthreads"], details["memory_limit"])
            for address, details in sorted(present.items())
        }
        for address, member in self._members.items():
            member.observe(present[address], seconds)
            self._judge(address, member)
        return {
            address: member
            for address, member in self._members.items()
            if member.has_run and member.paused <= self._timeout and member.silent <= self._silence
        }

    def long_paused(self) -> list[str]:
        """Those that were given up a whole timeout ago, which is time enough for Dask to move their tasks."""
        return [address for address, member in self._members.items() if member.paused > 2 * self._timeout]

    def why_empty(self) -> str:
        wait = f"{self._timeout:g} s (cluster.timeout)"
        if not self._members:
            return f"the cluster has had no workers for {wait}"
        if any(member.paused for member in self._members.values()):
            return f"the cluster's workers have been paused for {wait}, probably for lack of memory: give them more"
        return f"the cluster has had no worker that takes tasks for {wait}"

    @property
    def _silence(self) -> float:
        return max(self._timeout, SILENT_SECONDS)

    def _present(self) -> dict[str, Any]:
        return dict(ask(self._client, lambda: self._client.scheduler.identity(n_workers=-1), self._timeout)["workers"])

    def _admit(self, present: dict[str, Any]) -> dict[str, Any]:
        new = [address for address in present if address not in self._members]
        if not new or not self._foreign:
            return present
        mute = set(new) - check_workers(self._client, new, self._timeout)
        if mute and (staying := mute & self._present().keys()):
            raise UnavailableError(f"worker {min(staying)} does not answer its scheduler: restart it")
        return {address: details for address, details in present.items() if address not in mute}

    def _judge(self, address: str, member: Member) -> None:
        if member.silent > 2 * self._silence:  # a scheduler with Dask's defaults has removed it by now
            raise UnavailableError(f"worker {address} has sent no heartbeat for {2 * self._silence:g} s: restart it")
        paused, silent = member.paused > self._timeout, member.silent > max(self._timeout, HEARTBEAT_SECONDS)
        if paused and not member.warned:
            log.warning("worker %s is paused, probably for lack of memory; going on without it", address)
        elif silent and not member.warned:
            log.warning("worker %s sends no heartbeat; waiting for up to %g s", address, self._silence)
        member.warned = paused or silent
