"""What /metrics counts. Several workers count into the files of one folder, and any of them reports the sums."""

from collections import Counter as Tally
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from pipeline.columns.kinds import kind_for
from pipeline.serve.served import Answer, Served
from svm_core.stored.class_model import ClassModel
from svm_core.stored.columns import Categories, Column, category_name
from svm_core.stored.inputs import Input

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    """The counters. Their labels come from the model alone, so no request can add a series of its own."""

    def __init__(self, shared_folder: str | None = None) -> None:
        self._reported = own = CollectorRegistry()
        if shared_folder:
            self._reported = CollectorRegistry()
            MultiProcessCollector(self._reported, shared_folder)
        self._requests = Counter("svm_requests", "Requests to /invocations", ["status"], registry=own)
        self._errors = Counter("svm_errors", "Requests to /invocations that got no predictions", registry=own)
        self._seconds = Histogram("svm_request_seconds", "Time to answer /invocations", buckets=_SECONDS, registry=own)
        self._rows = Counter("svm_rows", "Rows scored", registry=own)
        self._classes = Counter("svm_predictions", "Rows by predicted class", ["class"], registry=own)
        self._nulls = Counter("svm_nulls", "Scored rows with a null", ["column"], registry=own)
        self._unseen = Counter(
            "svm_unseen_categories", "Scored rows with an unknown category", ["column"], registry=own
        )
        self._workers = Gauge(
            "svm_model_workers", "Workers that serve a version", ["version"], registry=own, multiprocess_mode="livesum"
        )
        self._held_back = Gauge(
            "svm_model_held_back",
            "1 while the alias names this version and it cannot take over",
            ["version"],
            registry=own,
            multiprocess_mode="livemax",
        )
        self._held_version: str | None = None

    def text(self) -> bytes:
        return generate_latest(self._reported)

    def switched(self, old: Served | None, new: Served) -> None:
        if old:
            self._workers.labels(old.version).set(0)
        self._workers.labels(new.version).set(1)

    def held_back(self, version: str | None) -> None:
        if self._held_version not in (None, version):
            self._held_back.labels(self._held_version).set(0)
        if version:
            self._held_back.labels(version).set(1)
        self._held_version = version

    def answered(self, status: int, seconds: float) -> None:
        self._requests.labels(status).inc()
        self._seconds.observe(seconds)
        if status != 200:
            self._errors.inc()

    def scored(self, served: Served, answer: Answer) -> None:
        inputs = served.model.preprocessor.inputs
        self._rows.inc(len(answer.predictions))
        if isinstance(served.model, ClassModel):
            for label, rows in Tally(answer.predictions.tolist()).items():
                self._classes.labels(category_name(label)).inc(rows)
        for counter, count in ((self._nulls, _nulls), (self._unseen, _unseen)):
            for name, rows in count(inputs, answer.columns):
                if rows:
                    counter.labels(name).inc(rows)


def _nulls(inputs: Sequence[Input], columns: Mapping[str, Column]) -> Iterator[tuple[str, int]]:
    """Counts each column's rows with a null.

    All numbers take one step, and all plain categories another: a step for each would take longer than the model.
    """
    numbers: list[str] = []
    categories: list[str] = []
    for spec in inputs:
        kind, column = kind_for(spec), columns[spec.name]
        if kind.is_scalar:
            numbers.append(spec.name)
        elif isinstance(column, Categories) and kind.null_words(spec).isdisjoint(column.names):
            categories.append(spec.name)
        else:
            yield spec.name, kind.count_nulls(spec, column)
    if numbers:
        nulls = np.isnan(np.concatenate([columns[name] for name in numbers], axis=1))
        if nulls.any():
            yield from zip(numbers, nulls.sum(axis=0).tolist(), strict=True)
    if categories:
        nulls = np.array([columns[name].codes for name in categories]) < 0
        if nulls.any():
            yield from zip(categories, nulls.sum(axis=1).tolist(), strict=True)


def _unseen(inputs: Sequence[Input], columns: Mapping[str, Column]) -> Iterator[tuple[str, int]]:
    """Counts each column's rows with a value that the model does not know."""
    return ((spec.name, kind_for(spec).count_unseen(spec, columns[spec.name])) for spec in inputs)
