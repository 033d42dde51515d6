"""The parts of a column's profile that the kinds share, and the test of whether a share has drifted.

A share has drifted if it is both far from the profile's and beyond what chance would do with so many rows.
Where the rows of a day resemble each other, it must also be beyond what chance would do with so many days.
docs/registry.md gives the limits, and docs/format.md the profile's form.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from svm_core.stored.matrices import Array
from svm_core.stored.model import Model

FAR = 0.15
FAR_FOR_TAILS = 0.025  # so that one day in a new unit shows among a month of others
BEYOND_CHANCE = 20.0  # of the G-test, for one column: about once in 100,000 tests
BEYOND_CHANCE_OF_DAYS = 16.0  # four standard errors: a week beyond the deciles of four weeks scores 23
# A column is described by this many values: the middle of each hundredth of its rows. So the outermost 0.5% on each
# side, which the drift checks also treat as tails, cannot pull the background away from the bulk.
POINTS = 100
MIDDLES = (np.arange(POINTS) + 0.5) / POINTS


class Shift(NamedTuple):
    """Something that has moved. `report/drift.py` has a sentence for each kind, which takes these facts in order."""

    column: str
    kind: str
    facts: tuple[Any, ...] = ()
    side: str = ""  # "training" or "test", if it is the champion that sees it in those rows of a job


class Judge(NamedTuple):
    limit: float
    days: tuple[float, float] = (1.0, 1.0)  # that the profile's rows span, and the new ones
    correlation: float = 0.0  # between the rows of a day, in what is judged

    @classmethod
    def of(cls, model: Model, rows: float = 0) -> "Judge":
        """The new `rows` are taken to be whole days of the usual size, since their times are not read."""
        judge = cls(BEYOND_CHANCE + 2 * np.log(len(model.preprocessor.inputs)))
        days = (model.profile or {}).get("days")
        return judge._replace(days=(days["count"], max(1.0, rows / days["rows"]))) if days else judge

    def by_day(self, correlation: float) -> "Judge":
        return self._replace(correlation=correlation)

    def moved(self, then: Any, rows_then: float, now: Any, rows_now: float, far: Any) -> int | None:
        """Which of these shares moved most, if any did."""
        then, now = np.atleast_1d(then), np.atleast_1d(now)
        moved = (np.abs(now - then) > far) & (_surprise(then, rows_then, now, rows_now) > self.limit)
        if self.correlation and moved.any():
            before, after = map(self._effective_rows, (rows_then, rows_now), self.days)
            moved &= _surprise(then, before, now, after) > BEYOND_CHANCE_OF_DAYS
        return int(np.where(moved, np.abs(now - then), 0).argmax()) if moved.any() else None

    def _effective_rows(self, rows: float, days: float) -> float:
        """The rows over Kish's design effect."""
        return rows / (1 + max(rows / days - 1, 0) * self.correlation)


def _surprise(then: Array, rows_then: float, now: Array, rows_now: float) -> Any:
    """The G-test's statistic for each pair of shares."""
    pooled = np.clip((then * rows_then + now * rows_now) / max(rows_then + rows_now, 1), 1e-15, 1 - 1e-15)
    return 2 * sum(
        rows * (rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))
        for share, rows in ((then, rows_then), (now, rows_now))
    )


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
    if judge.correlation and _is_far_out(judge, then, others):
        judge = judge.by_day(0)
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


def _is_far_out(judge: Judge, then: dict[str, Any], others: Array) -> bool:
    """Whether values lie where no usual day would, as in another unit. By rank alone, one day is never a surprise.

    That is beyond the profile's ends by half their distance, which is about four standard deviations of a month's
    days. Positive values may also be smaller than the low end by the ratio of the ends.
    """
    if not len(others) or not then["ends"]:
        return False
    low, high = then["ends"]
    width = max(high, 0) - min(low, 0) if then["nonzero"] < then["rows"] else high - low
    far_out = (others < low - width / 2) | (others > high + width / 2)
    if low > 0:
        far_out |= (others > 0) & (others < low * (low / high))
    usual = sum(then["beyond"]) / then["nonzero"]
    share = max(usual, far_out.mean())
    return judge.by_day(0).moved(usual, then["nonzero"], share, len(others), FAR_FOR_TAILS) is not None


def stratified(shares: Array, count: int) -> Array:
    """The place of the value at the middle of each of `count` equal parts of the distribution."""
    ends = np.cumsum(shares)
    return np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])


def comparable(values: Array) -> Array:
    """Returns the values that are not null, sorted, and rounded so that float32 and float64 files agree."""
    fraction, exponent = np.frexp(values[~np.isnan(values)].astype(np.float64))
    return np.sort(np.ldexp(fraction.astype(np.float32).astype(np.float64), exponent))
