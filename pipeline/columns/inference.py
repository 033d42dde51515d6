"""Inferring from a sample whether a column of strings holds categories, ISO 8601 times or free text."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from pipeline.columns.kinds import column_of, kind_for
from pipeline.columns.prose import is_prose, mean_characters
from pipeline.columns.roles import TIMES_HINT, Roles, leave_out, require_features
from pipeline.columns.statistics import Counts
from pipeline.config.schema import Config
from pipeline.errors import DataError
from svm_core.stored.categories import unpadded
from svm_core.stored.columns import Categories, Column, ColumnError
from svm_core.stored.inputs import Calendar, Input, is_null_time
from svm_core.stored.timestamps import YEAR_MONTH, read_time

log = logging.getLogger(__name__)
# Stricter than `read_time`, which also takes forms that are as often codes: 20250301, 2025-03-01-17.
_CLEARLY_A_TIME = re.compile(rf"\d{{4}}-(\d\d-\d\d|W\d\d(-\d)?)([T ]\d.*)?|\d{{8}}T\d.*|{YEAR_MONTH}", re.I | re.ASCII)
MOST_PLACEHOLDERS = 10  # words such as "never" that a model stores as null. Set by hand, to bound what it stores


def infer_kinds(roles: Roles, sample: Mapping[str, Column], config: Config) -> tuple[Roles, dict[str, Column]]:
    """Settles the kind of each input, and returns the roles with the sample as those kinds read it.

    ISO dates and times are treated as a column of timestamps is. For the automatic model, prose with too many values
    for a category is text.
    """
    roles, columns = _with_times(roles, sample, config)
    finds_text = config.model.kernel == "auto" and config.preprocess.scale != "learned"

    def is_text(spec: Input) -> bool:
        if not (finds_text and kind_for(spec).is_categorical):
            return kind_for(spec).is_free_text
        counts, settings = Counts.of(columns[spec.name]), config.preprocess
        many = len(counts.values) > settings.max_categories or kind_for(spec).unusable(counts, settings)
        return bool(many) and is_prose(sorted(counts.values))

    texts = {spec.name: mean_characters(columns[spec.name]) for spec in roles.inputs if is_text(spec)}
    return roles.with_texts(texts), columns


def _with_times(roles: Roles, sample: Mapping[str, Column], config: Config) -> tuple[Roles, dict[str, Column]]:
    """Turns each category of ISO times into calendar features, or leaves it out, as `preprocess.timestamps` says."""
    inputs, columns, location = list[Input](), dict(sample), config.data.train or "data.train"
    for spec in roles.inputs:
        calendar = calendar_of(spec.name, _rows_by_text(sample[spec.name])) if kind_for(spec).is_categorical else None
        calendar = calendar and replace(calendar, has_date=config.preprocess.uses_date)
        dropped = spec.name in config.preprocess.drop
        if calendar is None:
            inputs.append(spec)
        elif config.preprocess.uses_timestamps:
            try:
                columns[spec.name] = _as_calendar(sample[spec.name], calendar)
            except ColumnError as error:  # a cell that scoring would refuse too
                if dropped:
                    del columns[spec.name]
                    continue
                raise DataError(f"{location}: {error}: correct it, or name the column in data.exclude") from None
            inputs.append(replace(calendar, header=spec.header))
            if not dropped and (strays := list(calendar.null_texts[:3])):
                log.warning("column %r holds times, so its other text, such as %.200s, is null", spec.name, strays)
        else:
            if not dropped:
                leave_out(spec.name, f"it holds dates or times{TIMES_HINT}", location, roles.asked)
            del columns[spec.name]
    require_features(inputs, location, config.preprocess.drop)
    return roles.with_inputs(tuple(inputs)), columns


def _rows_by_text(column: Categories) -> dict[str, int]:
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.names))
    return {name: rows for name, rows in zip(column.names, counts.tolist(), strict=True) if rows}


def _as_calendar(column: Categories, spec: Calendar) -> Column:
    return column_of(pa.array([*column.names, None], pa.string()), spec)[column.codes]


def calendar_of(name: str, counts: Mapping[str, int]) -> Calendar | None:
    """The input for a column whose texts have these numbers of rows, or None unless most rows are times."""
    candidates = {text for text in counts if _CLEARLY_A_TIME.fullmatch(unpadded(text))}
    if not candidates:
        return None
    filled = {text: rows for text, rows in counts.items() if not is_null_time(text)}
    times = {text: time for text in filled if (time := _time_or_none(text))}
    strays = filled.keys() - times.keys()
    if 2 * len(candidates & times.keys()) <= len(times):
        return None
    words = Counter[str]()
    for text in strays:
        if not any(map(str.isdigit, text)):
            words[unpadded(text)] += filled[text]
    time_rows = sum(filled[text] for text in times)
    other_rows = sum(filled.values()) - time_rows
    if other_rows > words.total() and all(re.fullmatch(YEAR_MONTH, unpadded(text)) for text in times):
        return None  # 2011-12 beside 2012-13 is a season
    placeholders = sorted(words, key=lambda word: (-words[word], word))[:MOST_PLACEHOLDERS]
    if placeholders and len(times) > 1:
        other_rows -= words[placeholders[0]]  # one word, such as "never", loses nothing by being null
    if time_rows <= other_rows:
        return None
    offsets = {offset for time in times.values() if (offset := time.utcoffset()) is not None}
    return Calendar(name, _zone(offsets), tuple(sorted(placeholders)))


def _time_or_none(text: str) -> datetime | None:
    try:
        return read_time(unpadded(text))
    except ValueError:
        return None


def _zone(offsets: set[timedelta]) -> str | None:
    """The one offset that the times have. With several it is UTC, as in `convert`."""
    if not offsets:
        return None
    minutes, seconds = divmod(int(min(offsets).total_seconds()), 60)
    if len(offsets) > 1 or seconds or not minutes:
        return "UTC"
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
