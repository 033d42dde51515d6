"""Splitting a job's rows again, in time, once the search has found a column for `data.time`."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from pipeline.cluster.engine import Engine
from pipeline.data.times import instant_of
from pipeline.errors import DataError
from pipeline.learners.training_set import TrainingSet
from pipeline.prepare.examples import TrainingRows
from pipeline.search.time_order import FoundTime, find_time
from pipeline.splitting.split import Split
from pipeline.splitting.windows import Window
from pipeline.training.spec import JobSpec
from svm_core.stored.model import Model

MOST_DAYS = 99_999  # that `data.test_last` takes
FAR_OFF = 2  # the factor by which the test rows' share may differ from `data.holdout`. Set by hand
log = logging.getLogger(__name__)

ReadRows = Callable[[JobSpec], TrainingRows]


def in_found_time(
    spec: JobSpec,
    engine: Engine,
    rows: TrainingRows,
    read_rows: ReadRows,
    champion: Callable[[], Model | None] = lambda: None,
) -> tuple[JobSpec, TrainingRows] | None:
    """Returns the job with `data.time` set, and its rows. None leaves the job as it is."""
    rule = rows.seen.rule
    if not spec.plan.finds_time or (rule.ids and not rule.ids_name_rows):  # a split in time would part an id's rows
        return None
    data, known = TrainingSet(engine, rows, spec.config.cascade), partial(_found_before, spec, champion)
    found = find_time(data, spec.plan, partial(_first_tested, spec, engine), known)
    if found is None:
        return None
    evidence = f"{found.metric} {found.forward:.3f} against {found.shuffled:.3f}"
    finding = "a model does worse on later rows than on shuffled ones "
    finding += f"({evidence if found.metric else 'as an earlier job found for the champion'})"
    usable = {each.name for each in rows.examples.preprocessor.inputs}
    if spec.datasets["train"].is_partition_key(found.column) and not spec.config.data.features and len(usable) > 1:
        usable.discard(found.column)  # as when the config names it, so that the run's config.yaml repeats the fit
    roles = spec.roles.with_inputs(tuple(each for each in spec.roles.inputs if each.name in usable))
    spec = replace(spec, config=spec.config.changed({"data.time": found.column}), roles=roles)
    try:
        spec, in_time = _testing_on_newest(spec, engine, found, read_rows) or (spec, read_rows(spec))
    except DataError as error:  # such as a null time, or one class among the newest rows
        log.warning(
            "%s, but the job cannot split by %r, so its scores may be too high: %s", finding, found.column, error
        )
        return None
    _announce(finding, spec, in_time)
    return spec, replace(in_time, leakage=rows.leakage)


def _found_before(spec: JobSpec, champion: Callable[[], Model | None]) -> str | None:
    """Returns the column that the champion's job found."""
    model = champion() if spec.plan.from_champion else None
    if model is None:
        return None
    return cast(str | None, model.about.get("search", {}).get("found_time"))


def _testing_on_newest(
    spec: JobSpec, engine: Engine, found: FoundTime, read_rows: ReadRows
) -> tuple[JobSpec, TrainingRows] | None:
    """Replaces the holdout by the newest rows. Returns None if there is none, or if no span holds about its share."""
    if not (share := spec.config.holdout):
        return None
    window = Split.in_window(engine, spec.datasets["train"], spec.config.data).window
    assert window is not None
    if not (span := _newest_span(found, window, share)):
        return None
    spec = replace(spec, config=spec.config.changed({"data.test_last": span}))
    rows = read_rows(spec)
    tested = rows.statistics.labels.test.total()
    return (spec, rows) if share / FAR_OFF <= tested / (tested + rows.statistics.rows) <= share * FAR_OFF else None


def _newest_span(found: FoundTime, window: Window, share: float) -> str | None:
    """Measures from the table's newest time, as `data.test_last` does. The sample may lack that row."""
    on_the_clock = np.datetime64(int(np.quantile(found.seconds, 1 - share)), "s")
    cut = instant_of(str(on_the_clock), window.zone)
    hours = max(math.ceil((window.newest - cut) / 3.6e9), 1)
    rows_cover_days = found.seconds.max() - on_the_clock.astype(int) >= 10 * 24 * 3600
    if hours <= MOST_DAYS and not rows_cover_days:
        return f"{hours}h"
    return f"{hours // 24}d" if hours // 24 <= MOST_DAYS else None


def _announce(finding: str, spec: JobSpec, rows: TrainingRows) -> None:
    data, window = spec.config.data, rows.examples.split.window
    assert window is not None
    taken = f"data.time={data.time}"
    if data.test_last:
        taken += f" data.test_last={data.test_last}, which tests on the rows {window.test_text}"
    elif spec.config.holdout:
        taken += (
            f" for its folds. It keeps the random holdout, whose scores may be too high, since no data.test_last holds "
            f"about {spec.config.holdout:.0%} of the rows (the newest time is {window.text(window.newest)})"
        )
    log.warning(
        "%s, so the job takes %s; set data.time yourself to settle this, or data.time=none if time does not matter",
        finding,
        taken,
    )


def _first_tested(spec: JobSpec, engine: Engine, column: str) -> float | None:
    """Returns the column's earliest time in `data.test`, in seconds. Where that cannot be read, nothing is earlier."""
    if "test" not in spec.datasets:
        return None
    with_a_time = [*spec.config.data.filters, (column, "!=", None)]
    data = spec.config.changed({"data.time": column, "data.filters": with_a_time}).data
    try:
        window = Split.in_window(engine, spec.datasets["test"], data).window
    except DataError:
        return -math.inf
    assert window is not None
    return window.oldest / 1e6
