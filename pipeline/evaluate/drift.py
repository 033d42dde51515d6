"""A small profile of the rows that a model knows, and what has moved in rows that it meets later.

A share has moved if it is both far from the profile's and beyond what chance would do with so many rows.
docs/registry.md gives the limits, and docs/format.md the profile's form.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from pipeline.prepare.sampling import RowSample
from pipeline.prepare.statistics import Counts
from svm_core.stored.class_model import ClassModel
from svm_core.stored.columns import Categories, Column, category_name
from svm_core.stored.inputs import Calendar, Category, Input, Number
from svm_core.stored.matrices import Array, squared_norms
from svm_core.stored.model import Model

FAR = 0.15
FAR_FOR_NULLS = 0.05
FAR_FOR_TAILS = 0.025  # so that one day in a new unit shows among a month of others
FAR_FOR_NEW_VALUES = 0.02
BEYOND_CHANCE = 20.0  # of the G-test, for one column: about once in 100,000 tests
LEAST_TEST_ROWS = 50
MOST_WARNINGS = 10
Drift = list[dict[str, str]]
log = logging.getLogger(__name__)


def profile_of(model: Model, sample: RowSample, summaries: Mapping[str, Any]) -> dict[str, Any]:
    """Of the columns. The task adds that of the predictions."""
    columns = {}
    for spec in model.preprocessor.inputs:
        column, summary = sample.columns[spec.name], summaries[spec.name]
        columns[spec.name] = {"nulls": float(_nulls(column).mean())}
        if isinstance(spec, Category):
            columns[spec.name] |= _category_profile(spec, summary)
        elif not isinstance(spec, Calendar):  # the calendar always moves
            columns[spec.name] |= _number_profile(_gauge(spec, column))
        if isinstance(spec, Number):
            columns[spec.name]["mean"] = float(summary.mean[0])
    return {"rows": len(sample), "columns": columns}


def class_profile(training: Array, test: Array | None) -> dict[str, Any]:
    """Both count rows by predicted class. A model treats unseen rows otherwise, so those are best."""
    unseen = test is not None and bool(test.sum() >= LEAST_TEST_ROWS)
    return {"predicted": (test if test is not None and unseen else training).tolist(), "predicted_unseen": unseen}


def value_profile(predictions: Array, truth: Array) -> dict[str, Any]:
    return {"predictions": _number_profile(np.sort(predictions)), "label": _number_profile(np.sort(truth))}


def drift_of(model: Model, sample: RowSample) -> Drift:
    """Of the model's columns that the sample has."""
    if model.profile is None or not len(sample):
        return []
    inputs, found = model.preprocessor.inputs, []
    judge = _judge_for(model)
    for spec in (spec for spec in inputs if spec.name in sample.columns):
        then, column = model.profile["columns"][spec.name], sample.columns[spec.name]
        if reasons := list(_changes(judge, spec, then, model.profile["rows"], column)):
            found.append({"column": spec.name, "reason": "; ".join(reasons)})
    return found


def warn_of(drift: Drift) -> None:
    for each in drift[:MOST_WARNINGS]:
        log.warning("drift in %r: %s", each["column"], each["reason"])
    if len(drift) > MOST_WARNINGS:
        log.warning("drift in %d more columns, which --json lists", len(drift) - MOST_WARNINGS)


class _Judge(NamedTuple):
    limit: float

    def moved(self, then: Any, rows_then: float, now: Any, rows_now: float, far: Any) -> int | None:
        """Which of these shares moved most, if any did."""
        then, now = np.atleast_1d(then), np.atleast_1d(now)
        pooled = np.clip((then * rows_then + now * rows_now) / max(rows_then + rows_now, 1), 1e-15, 1 - 1e-15)
        surprise = 2 * sum(
            rows * (rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))
            for share, rows in ((then, rows_then), (now, rows_now))
        )
        distance = np.abs(now - then) * ((np.abs(now - then) > far) & (surprise > self.limit))
        return int(distance.argmax()) if distance.any() else None


def _judge_for(model: Model) -> _Judge:
    return _Judge(BEYOND_CHANCE + 2 * np.log(len(model.preprocessor.inputs)))


def _changes(judge: _Judge, spec: Input, then: dict[str, Any], rows_then: int, column: Column) -> Iterator[str]:
    nulls = _nulls(column)
    if judge.moved(then["nulls"], rows_then, nulls.mean(), len(nulls), FAR_FOR_NULLS) is not None:
        yield f"its nulls went from {then['nulls']:.1%} to {nulls.mean():.1%}"
    if nulls.all() or isinstance(spec, Calendar):
        return
    if isinstance(spec, Category):
        yield from _category_changes(judge, spec, then, column)
    else:
        yield from _number_changes(
            judge, "values" if isinstance(spec, Number) else "lengths", then, _gauge(spec, column)
        )


def _nulls(column: Column) -> Array:
    return np.asarray(column.codes < 0 if isinstance(column, Categories) else np.isnan(squared_norms(column)))


def _gauge(spec: Input, column: Column) -> Array:
    """One number for each row that is not null, rounded so that float32 and float64 files agree."""
    values = column[:, 0] if isinstance(spec, Number) else np.sqrt(squared_norms(column.astype(np.float64)))
    fraction, exponent = np.frexp(values[~np.isnan(values)].astype(np.float64))
    return np.sort(np.ldexp(fraction.astype(np.float32).astype(np.float64), exponent))


def _number_profile(values: Array) -> dict[str, Any]:
    """Zeros are counted apart: in a column that is mostly zero, a new unit shows only in the rest."""
    others = values[values != 0]
    cuts = np.unique(others[(np.arange(1, 10) * len(others)) // 10]) if len(others) else others
    profile = {
        "rows": len(values),
        "nonzero": len(others),
        "cuts": cuts.tolist(),
        "ranks": _ranks(others, cuts).tolist(),
    }
    ends = others[[len(others) // 200, -1 - len(others) // 200]].tolist() if len(others) else []
    return profile | {"ends": ends, "beyond": _beyond(others, ends).tolist() if ends else []}


def _beyond(values: Array, ends: list[float]) -> Array:
    return np.array([np.sum(values < ends[0]), np.sum(values > ends[1])])


def _ranks(values: Array, cuts: Array) -> Array:
    """How many values lie under each cut, then how many do not lie over it."""
    return np.append(np.searchsorted(values, cuts, "left"), np.searchsorted(values, cuts, "right"))


def _number_changes(judge: _Judge, noun: str, then: dict[str, Any], values: Array) -> Iterator[str]:
    others, cuts = values[values != 0], np.array(then["cuts"])
    zeros = (1 - then["nonzero"] / max(then["rows"], 1), 1 - len(others) / len(values))
    if judge.moved(zeros[0], then["rows"], zeros[1], len(values), FAR) is not None:
        yield f"its zeros went from {zeros[0]:.1%} to {zeros[1]:.1%}"
    if len(others) and len(cuts):
        shares = (np.array(then["ranks"]) / then["nonzero"], _ranks(others, cuts) / len(others))
        if judge.moved(shares[0], then["nonzero"], shares[1], len(others), FAR) is not None:
            low, high = others[[len(others) // 10, 9 * len(others) // 10]]
            yield (
                f"most of its {noun} lay between {cuts[0]:.6g} and {cuts[-1]:.6g}, "
                f"and now lie between {low:.6g} and {high:.6g}: is it in another unit?"
            )
            return
        tails = (np.array(then["beyond"]) / then["nonzero"], _beyond(others, then["ends"]) / len(others))
        if (at := judge.moved(tails[0], then["nonzero"], np.maximum(*tails), len(others), FAR_FOR_TAILS)) is not None:
            yield (
                f"the share of its {noun} {('under', 'over')[at]} {then['ends'][at]:.6g} went from "
                f"{tails[0][at]:.1%} to {tails[1][at]:.1%}: are some in another unit?"
            )


def _category_profile(spec: Category, counts: Counts) -> dict[str, Any]:
    """Fresh rows bring new values about as often as training met a value just once (Good and Turing)."""
    kept = [counts.values[name] for name in spec.categories]
    return {
        "rows": counts.rows,
        "counts": kept,
        "expected_new": (counts.rows - sum(kept) + kept.count(1)) / counts.rows,
    }


def _category_changes(judge: _Judge, spec: Category, then: dict[str, Any], column: Categories) -> Iterator[str]:
    now, expected = Counts.of(column), then["expected_new"]
    known = np.array([now.values[name] for name in spec.categories])
    new, far = 1 - known.sum() / now.rows, FAR_FOR_NEW_VALUES + FAR * expected
    shares = (np.array(then["counts"]) / then["rows"], known / now.rows)
    if new > expected and judge.moved(expected, then["rows"], new, now.rows, far) is not None:
        familiar = set(spec.categories)
        names = [f"{name!r:.40}" for name, _ in now.values.most_common() if name not in familiar]
        yield f"{new:.1%} of its values are new to the model, such as {', '.join(names[:3])}"
    elif (at := judge.moved(shares[0], then["rows"], shares[1], now.rows, FAR)) is not None:
        yield f"the share of {spec.categories[at]!r:.40} went from {shares[0][at]:.1%} to {shares[1][at]:.1%}"


def moved_values(model: Model, predictions: Array) -> Drift:
    """`predictions` are a sample of a regression's."""
    if model.profile is None or not len(predictions):
        return []
    changes = _number_changes(_judge_for(model), "values", model.profile["predictions"], np.sort(predictions))
    return [{"column": "prediction", "reason": reason.partition(": ")[0]} for reason in changes][:1]


def moved_classes(model: ClassModel, predicted: Array) -> Drift:
    """`predicted` counts rows by class. For a rare class, doubling or halving is far."""
    if model.profile is None or not predicted.any():
        return []
    counts = np.array(model.profile["predicted"])
    then, now = counts / counts.sum(), predicted / predicted.sum()
    far = np.clip(np.minimum(then, now), 0.005, FAR) if model.profile["predicted_unseen"] else 2 * FAR
    if (at := _judge_for(model).moved(then, counts.sum(), now, predicted.sum(), far)) is None:
        return []
    at = model.classifier.positive if len(then) == 2 else at
    reason = f"the share of rows predicted as {model.classes[at]!r:.40} went from {then[at]:.1%} to {now[at]:.1%}"
    return [{"column": "prediction", "reason": reason}]


def label_profile(classes: Sequence[Any], rows: Array) -> dict[str, Any]:
    return {"label": dict(zip(map(category_name, classes), rows.tolist(), strict=True))}


def moved_label(model: Model, classes: Sequence[Any], rows: Array) -> Drift:
    """`rows` counts them by true class. For a rare class, doubling or halving is far."""
    if model.profile is None or "label" not in model.profile or not rows.any():
        return []
    counts = (model.profile["label"], label_profile(classes, rows)["label"])
    names = sorted(counts[0].keys() | counts[1].keys(), key=lambda name: (counts[0].get(name, 0), name))
    then, now = (np.array([each.get(name, 0) for name in names]) for each in counts)
    shares = (then / then.sum(), now / now.sum())
    at = _judge_for(model).moved(shares[0], then.sum(), shares[1], now.sum(), np.clip(np.minimum(*shares), 0.005, FAR))
    if at is None:
        return []
    at = 0 if len(names) == 2 else at  # the rarer
    reason = f"the share of {names[at]!r:.40} went from {shares[0][at]:.1%} to {shares[1][at]:.1%}"
    return [{"column": model.label, "reason": reason}]


def moved_target(model: Model, values: Array) -> Drift:
    """`values` are a sample of a regression's truth."""
    if model.profile is None or "label" not in model.profile or not len(values):
        return []
    changes = _number_changes(_judge_for(model), "values", model.profile["label"], np.sort(values))
    return [{"column": model.label, "reason": reason} for reason in changes][:1]
