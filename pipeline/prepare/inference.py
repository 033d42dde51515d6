"""Inferring what a column of strings holds, from a sample of its values."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pipeline.config.schema import Config
from pipeline.prepare.encoders import ENCODERS, column_of
from pipeline.prepare.iso_times import calendar_of
from pipeline.prepare.roles import TIMES_HINT, Roles, leave_out, require_features
from pipeline.prepare.statistics import Counts
from pipeline.prepare.texts import is_prose, mean_characters
from svm_core.stored.columns import Categories, Column
from svm_core.stored.inputs import Calendar, Category, Input
from svm_core.stored.text import Text

log = logging.getLogger(__name__)


def infer_kinds(roles: Roles, sample: Mapping[str, Column], config: Config) -> tuple[Roles, dict[str, Column]]:
    """Settles the kind of each input, and returns the roles with the sample as those kinds read it.

    ISO dates and times are treated as a column of timestamps is. For the automatic model, prose with too many values
    for a category is text.
    """
    roles, columns = _with_times(roles, sample, config)
    finds_text = config.model.kernel == "auto" and config.preprocess.scale != "learned"

    def is_text(spec: Input) -> bool:
        if not (finds_text and isinstance(spec, Category)):
            return isinstance(spec, Text)
        counts, settings = Counts.of(columns[spec.name]), config.preprocess
        many = len(counts.values) > settings.max_categories or ENCODERS[spec.kind].unusable(counts, settings)
        return bool(many) and is_prose(sorted(counts.values))

    texts = {spec.name: mean_characters(columns[spec.name]) for spec in roles.inputs if is_text(spec)}
    return roles.with_texts(texts), columns


def _with_times(roles: Roles, sample: Mapping[str, Column], config: Config) -> tuple[Roles, dict[str, Column]]:
    """Turns each category of ISO times into calendar features, or leaves it out, as `preprocess.timestamps` says."""
    inputs, columns, location = list[Input](), dict(sample), config.data.train or "data.train"
    for spec in roles.inputs:
        calendar = calendar_of(spec.name, _rows_by_text(sample[spec.name])) if isinstance(spec, Category) else None
        if calendar is None:
            inputs.append(spec)
        elif config.preprocess.timestamps == "calendar":
            inputs.append(replace(calendar, header=spec.header))
            columns[spec.name] = _as_calendar(sample[spec.name], calendar)
            if strays := list(calendar.null_texts[:3]):
                log.warning("column %r holds times, so its other text, such as %.200s, is null", spec.name, strays)
        else:
            leave_out(spec.name, f"it holds dates or times{TIMES_HINT}", location, roles.asked)
            del columns[spec.name]
    require_features(inputs, location)
    return roles.with_inputs(tuple(inputs)), columns


def _rows_by_text(column: Categories) -> dict[str, int]:
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.names))
    return {name: rows for name, rows in zip(column.names, counts.tolist(), strict=True) if rows}


def _as_calendar(column: Categories, spec: Calendar) -> Column:
    return column_of(pa.array([*column.names, None], pa.string()), spec)[column.codes]
