"""What the registry and the runs say of a model's recent nights. No model's files are read."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from typing import Any

from pipeline.results import FailedRunEntry, TrainResult, VersionEntry
from pipeline.track.claims import PREFIX, is_alive
from pipeline.track.store import Store, prompt, unless_missing

RECORD_TAG, MODEL_TAG = PREFIX + "record", PREFIX + "model"
MOST_TAG_LETTERS = 5000
MOST_DRIFT, MOST_DRIFT_LETTERS = 8, 200
PAGE = 100


def record_of(result: TrainResult) -> str:
    """For a version's tag, so that one search of the registry tells of many versions."""
    metrics = {name: value for name, value in result.metrics.items() if _is_listed(name)}
    intervals = {name: ends for name, ends in result.intervals.items() if _is_listed(name)}
    worst_first = sorted(result.drift, key=lambda each: each["column"] not in ("performance", "prediction"))
    drift = [each | {"reason": each["reason"][:MOST_DRIFT_LETTERS]} for each in worst_first[:MOST_DRIFT]]
    while len(text := json.dumps({"metrics": metrics, "intervals": intervals, "drift": drift})) > MOST_TAG_LETTERS:
        drift.pop()
    return text


def _is_listed(metric: str) -> bool:
    return metric in ("train_rows", "refit_rows", "n_classes") or (
        metric.startswith("test_") and not metric.startswith("test_margin")
    )


class History:
    def __init__(self, store: Store) -> None:
        self.store, self._client = store, store.client

    @prompt
    def aliases(self, name: str) -> dict[str, int] | None:
        """None if no model has this name."""
        record = unless_missing(lambda: self._client.get_registered_model(name))
        return _aliases(record) if record else None

    @prompt
    def models(self) -> dict[str, dict[str, int]]:
        """The aliases of each registered model."""
        found = _pages(self._client.search_registered_models, max_results=PAGE, order_by=["name"])
        return {record.name: _aliases(record) for record in found}

    @prompt
    def versions(self, name: str, count: int, also: tuple[int | None, ...] = ()) -> list[VersionEntry]:
        """The newest, and those of `also` that are older."""
        search, size = self._client.search_model_versions, min(count, PAGE)
        found = _pages(search, filter_string=_about("name", name), max_results=size, order_by=["version_number DESC"])
        versions = list(islice((each for each in found if each.name == name), count))
        older = sorted(set(filter(None, also)) - {int(each.version) for each in versions}, reverse=True)
        versions += [self._client.get_model_version(name, str(number)) for number in older]
        return list(map(self._entry, versions))

    @prompt
    def failed_runs(self, name: str, count: int, since: str = "") -> list[FailedRunEntry]:
        """The newest, from the time `since`. Earlier releases name their model only in a parameter."""
        experiments = self._experiments
        runs: dict[str, Any] = {}
        for key in (f"tags.`{MODEL_TAG}`", "params.`mlflow.model_name`"):
            query = f"{_about(key, name)} and attributes.status != 'FINISHED'"
            found = _pages(self._client.search_runs, experiment_ids=experiments, filter_string=query, max_results=count)
            own = (
                run for run in found if name in (run.data.tags.get(MODEL_TAG), run.data.params.get("mlflow.model_name"))
            )
            runs |= {run.info.run_id: run for run in islice(filter(_has_failed, own), count)}
        newest = sorted(runs.values(), key=lambda run: -run.info.start_time)[:count]
        return [entry for entry in map(_failed, newest) if entry["started"] >= since]

    @cached_property
    def _experiments(self) -> list[str]:
        return [each.experiment_id for each in _pages(self._client.search_experiments, max_results=1000)]

    def _entry(self, version: Any) -> VersionEntry:
        tags = version.tags
        record = json.loads(tags[RECORD_TAG]) if RECORD_TAG in tags else self._record_in_run(version.run_id)
        return VersionEntry(
            version=int(version.version),
            created=_time(version.creation_timestamp),
            promoted=tags.get("promotion") in ("promoted", "rolled back"),
            rolled_back=tags.get("promotion") == "rolled back",
            reason=tags.get("promotion_reason", ""),
            metrics=record["metrics"],
            intervals=record["intervals"],
            drift=record["drift"],
            approximation=tags.get("approximation"),
            run_id=version.run_id or None,
        )

    def _record_in_run(self, run_id: str | None) -> dict[str, Any]:
        """Releases before 0.3.0 kept their metrics only there, and their drift in a file."""
        run = unless_missing(lambda: self._client.get_run(run_id)) if run_id else None
        metrics = {name: value for name, value in run.data.metrics.items() if _is_listed(name)} if run else {}
        return {"metrics": metrics, "intervals": {}, "drift": None}


def _aliases(record: Any) -> dict[str, int]:
    return {alias: int(version) for alias, version in record.aliases.items()}


def _about(key: str, name: str) -> str:
    """A filter cannot escape a quote. So any letter may stand for one, and the caller checks what it finds."""
    pattern = re.sub(r"""['"`\\]""", "_", name)
    return f"{key} = '{name}'" if pattern == name else f"{key} LIKE '{pattern}'"


def _pages(search: Callable[..., Any], **options: Any) -> Iterator[Any]:
    page = search(**options)
    yield from page
    while page.token:
        page = search(**options, page_token=page.token)
        yield from page


def _has_failed(run: Any) -> bool:
    return run.info.status != "RUNNING" or not is_alive(run.data.tags)


def _failed(run: Any) -> FailedRunEntry:
    tags: Mapping[str, str] = run.data.tags
    error = tags.get(PREFIX + "error", "the job died without closing its run")
    return FailedRunEntry(run_id=run.info.run_id, started=_time(run.info.start_time), error=error)


def _time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")
