"""Whether a scheduler and its workers run what this job runs.

Python and the libraries are compared first, by a request that holds no code: a function pickled by another version of
Python can crash the process that runs it.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from distributed.versions import get_versions

from pipeline.cluster.calls import WORKER_SECONDS, ask
from pipeline.errors import ConfigError

# Rows, arrays and compiled results cross between these, so they must match.
SAME_VERSION = ("distributed", "numpy", "pyarrow")

Versions = Mapping[str, str | None]


def check_scheduler(client: Any, seconds: float) -> None:
    report, build = ask(client, lambda: client.scheduler.versions(packages=SAME_VERSION), seconds), _build_reporter()
    _require_same("the scheduler", _platform(report), _platform(get_versions(SAME_VERSION)))
    theirs = ask(client, lambda: client.run_on_scheduler(build), max(seconds, WORKER_SECONDS))
    _require_same("the scheduler", theirs, build())


def check_workers(client: Any, addresses: list[str], seconds: float) -> set[str]:
    """Returns those that answered."""
    seconds, who = max(seconds, WORKER_SECONDS), f"a worker among {', '.join(addresses[:8])}"
    request, build = {"op": "versions", "packages": SAME_VERSION}, _build_reporter()
    reports = ask(
        client, lambda: client.scheduler.broadcast(msg=request, workers=addresses, on_error="ignore"), seconds, who
    )
    ours = _platform(get_versions(SAME_VERSION))
    for address, report in reports.items():
        _require_same(f"worker {address}", _platform(report), ours)
    builds = ask(client, lambda: client.run(build, workers=list(reports), on_error="ignore"), seconds, who)
    for address, theirs in builds.items():
        _require_same(f"worker {address}", theirs, build())
    return set(builds)


def _platform(report: Mapping[str, Any]) -> Versions:
    packages = report["packages"]
    python = ".".join(packages["python"].split(".")[:2])  # bytecode changes only with the minor version
    return {"Python": python} | {name: packages.get(name) for name in SAME_VERSION}


def _build_reporter() -> Callable[[], Versions]:
    def build() -> dict[str, str | None]:
        """A local function is sent by value: the other side may have another release of this package, or none."""
        found = None
        with suppress(ImportError, AttributeError):
            found = import_module("pipeline").__version__
            found = f"{found} (build {import_module('pipeline.cluster.build').source_digest()})"
        return {"svm-pipeline": found}

    return build


def _require_same(where: str, theirs: Versions, ours: Versions) -> None:
    for name, version in theirs.items():
        if version != ours[name]:
            has = f"has {name} {version}" if version else f"does not have {name}"
            raise ConfigError(f"{where} {has}, and this job runs {ours[name]}: install the same version there")
