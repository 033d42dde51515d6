"""A small profile of the rows that a model knows, and what has moved in rows that it meets later.

A share has moved if it is both far from the profile's and beyond what chance would do with so many rows.
docs/registry.md gives the limits, and docs/format.md the profile's form.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from pipeline.columns.sampling import RowSample
from pipeline.columns.statistics import Counts
from pipeline.evaluate.attributions.background import background_profile, has_no_marginal, measured_offsets
from pipeline.evaluate.explain import FREE_WORK, row_work
from pipeline.evaluate.text_drift import empty_texts, strange_texts, text_profile
from svm_core.stored.classifier import BLOCK_VALUES
from svm_core.stored.columns import Categories, Column, at_rows
from svm_core.stored.inputs import Calendar, Category, Input, Number
from svm_core.stored.matrices import Array, squared_norms
from svm_core.stored.model import Model
from svm_core.stored.text import Text
from svm_core.threads import usable_cores

FAR = 0.15
FAR_FOR_NULLS = 0.05
FAR_FOR_TAILS = 0.025  # so that one day in a new unit shows among a month of others
FAR_FOR_NEW_VALUES = 0.02
BEYOND_CHANCE = 20.0  # of the G-test, for one column: about once in 100,000 tests
LEAST_OFFSET_ROWS = 400  # whose mean has an error of a twentieth of their spread


class Shift(NamedTuple):
    """Something that has moved. `report/drift.py` has a sentence for each kind, which takes these facts in order."""

    column: str
    kind: str
    facts: tuple[Any, ...] = ()
    side: str = ""  # "training" or "test", if it is the champion that sees it in those rows of a job


class Judge(NamedTuple):
    limit: float

    @classmethod
    def of(cls, model: Model) -> "Judge":
        return cls(BEYOND_CHANCE + 2 * np.log(len(model.preprocessor.inputs)))

    def moved(self, then: Any, rows_then: float, now: Any, rows_now: float, far: Any) -> int | None:
        """Which of these shares moved most, if any did."""
        then, now = np.atleast_1d(then), np.atleast_1d(now)
        pooled = np.clip((then * rows_then + now * rows_now) / max(rows_then + rows_now, 1), 1e-15, 1 - 1e-15)
        surprise = 2 * sum(
            rows * (rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))
            for share, rows in ((then, rows_then), (now, rows_now))
        )
        distance = np.where((np.abs(now - then) > far) & (surprise > self.limit), np.abs(now - then), 0)
        return int(distance.argmax()) if distance.any() else None


def profile_of(model: Model, sample: RowSample, summaries: Mapping[str, Any]) -> dict[str, Any]:
    """Of the columns. `outcome_drift.py` adds that of the predictions and the label."""
    columns: dict[str, dict[str, Any]] = {}
    for spec in model.preprocessor.inputs:
        column, summary = sample.columns[spec.name], summaries[spec.name]
        columns[spec.name] = {"nulls": float(_nulls(spec, column).mean())}
        if isinstance(spec, Text):
            columns[spec.name] |= text_profile(column)
        elif isinstance(spec, Category):
            columns[spec.name] |= _category_profile(spec, summary)
        elif not isinstance(spec, Calendar):  # the calendar always moves
            columns[spec.name] |= number_profile(_gauge(spec, column))
        if isinstance(spec, Number):
            columns[spec.name]["mean"] = float(summary.mean[0])
        columns[spec.name] |= background_profile(spec, column)
    for name, offsets in _offsets(model, sample).items():
        columns[name]["offsets"] = offsets
    return {"rows": len(sample), "columns": columns}


def _offsets(model: Model, sample: RowSample) -> dict[str, list[float]]:
    """The `measured_offsets`, from as many rows of the sample as are cheap to score."""
    preprocessor = model.preprocessor
    if not any(map(has_no_marginal, preprocessor.inputs)):
        return {}
    X = preprocessor.transform(at_rows(sample.columns, slice(LEAST_OFFSET_ROWS)))
    rows = min(
        max(LEAST_OFFSET_ROWS, int(FREE_WORK / row_work(model, X))), BLOCK_VALUES // len(model.machine.intercepts)
    )
    X = preprocessor.transform(at_rows(sample.columns, slice(max(rows, 1))))
    return measured_offsets(model, X, usable_cores())


def drift_of(model: Model, sample: RowSample) -> list[Shift]:
    """Of the model's columns that the sample has."""
    if model.profile is None or not len(sample):
        return []
    found, judge = [], Judge.of(model)
    for spec in (spec for spec in model.preprocessor.inputs if spec.name in sample.columns):
        then, column = model.profile["columns"][spec.name], sample.columns[spec.name]
        nulls = _nulls(spec, column)
        if judge.moved(then["nulls"], model.profile["rows"], nulls.mean(), len(nulls), FAR_FOR_NULLS) is not None:
            found.append(
                Shift(spec.name, "empty" if isinstance(spec, Text) else "nulls", (then["nulls"], nulls.mean()))
            )
        if nulls.all() or isinstance(spec, Calendar):
            continue
        if isinstance(spec, Text):
            found += _text_moves(judge, spec, then, column)
        elif isinstance(spec, Category):
            found += _category_moves(judge, spec, then, column)
        else:
            noun = "values" if isinstance(spec, Number) else "lengths"
            found += number_moves(judge, spec.name, noun, then, _gauge(spec, column))
    return found


def _nulls(spec: Input, column: Column) -> Array:
    if isinstance(spec, Text):
        return empty_texts(column)
    return np.asarray(column.codes < 0 if isinstance(column, Categories) else np.isnan(squared_norms(column)))


def _gauge(spec: Input, column: Column) -> Array:
    """One number for each row that is not null, rounded so that float32 and float64 files agree."""
    values = column[:, 0] if isinstance(spec, Number) else np.sqrt(squared_norms(column.astype(np.float64)))
    fraction, exponent = np.frexp(values[~np.isnan(values)].astype(np.float64))
    return np.sort(np.ldexp(fraction.astype(np.float32).astype(np.float64), exponent))


def number_profile(values: Array) -> dict[str, Any]:
    """Of sorted values. Zeros are counted apart: in a column that is mostly zero, a new unit shows only in the rest."""
    others = values[values != 0]
    cuts = np.unique(others[(np.arange(1, 10) * len(others)) // 10]) if len(others) else others
    ends = others[[len(others) // 200, -1 - len(others) // 200]].tolist() if len(others) else []
    return {
        "rows": len(values),
        "nonzero": len(others),
        "cuts": cuts.tolist(),
        "ranks": _ranks(others, cuts).tolist(),
        "ends": ends,
        "beyond": _beyond(others, ends).tolist() if ends else [],
    }


def _beyond(values: Array, ends: list[float]) -> Array:
    return np.array([np.sum(values < ends[0]), np.sum(values > ends[1])])


def _ranks(values: Array, cuts: Array) -> Array:
    """How many values lie under each cut, then how many do not lie over it."""
    return np.append(np.searchsorted(values, cuts, "left"), np.searchsorted(values, cuts, "right"))


def number_moves(judge: Judge, name: str, noun: str, then: dict[str, Any], values: Array) -> Iterator[Shift]:
    """Of sorted values, against their `number_profile`."""
    others, cuts = values[values != 0], np.array(then["cuts"])
    zeros = (1 - then["nonzero"] / max(then["rows"], 1), 1 - len(others) / len(values))
    if judge.moved(zeros[0], then["rows"], zeros[1], len(values), FAR) is not None:
        yield Shift(name, "zeros", zeros)
    if not len(others) or not len(cuts):
        return
    shares = (np.array(then["ranks"]) / then["nonzero"], _ranks(others, cuts) / len(others))
    if judge.moved(shares[0], then["nonzero"], shares[1], len(others), FAR) is not None:
        yield Shift(name, "bulk", (noun, cuts[0], cuts[-1], *others[[len(others) // 10, 9 * len(others) // 10]]))
        return
    tails = (np.array(then["beyond"]) / then["nonzero"], _beyond(others, then["ends"]) / len(others))
    if (at := judge.moved(tails[0], then["nonzero"], np.maximum(*tails), len(others), FAR_FOR_TAILS)) is not None:
        yield Shift(name, ("low tail", "high tail")[at], (noun, then["ends"][at], tails[0][at], tails[1][at]))


def _category_profile(spec: Category, counts: Counts) -> dict[str, Any]:
    """Fresh rows bring new values about as often as training met a value just once (Good and Turing)."""
    kept = [counts.values[name] for name in spec.categories]
    expected_new = (counts.rows - sum(kept) + kept.count(1)) / counts.rows
    return {"rows": counts.rows, "counts": kept, "expected_new": expected_new}


def _category_moves(judge: Judge, spec: Category, then: dict[str, Any], column: Categories) -> Iterator[Shift]:
    now, expected = Counts.of(column), then["expected_new"]
    known = np.array([now.values[name] for name in spec.categories])
    new, far = 1 - known.sum() / now.rows, FAR_FOR_NEW_VALUES + FAR * expected
    shares = (np.array(then["counts"]) / then["rows"], known / now.rows)
    if new > expected and judge.moved(expected, then["rows"], new, now.rows, far) is not None:
        names = [name for name, _ in now.values.most_common() if name not in spec.places]
        yield Shift(spec.name, "new values", (new, names[:3]))
    elif (at := judge.moved(shares[0], then["rows"], shares[1], now.rows, FAR)) is not None:
        yield Shift(spec.name, "share", (spec.categories[at], shares[0][at], shares[1][at]))


def _text_moves(judge: Judge, spec: Text, then: dict[str, Any], column: Categories) -> Iterator[Shift]:
    strange = strange_texts(then, column)
    shares = (then["strange"], max(then["strange"], strange.mean()))
    if judge.moved(shares[0], then["rows"], shares[1], len(strange), FAR) is not None:
        yield Shift(spec.name, "strange texts", shares)
