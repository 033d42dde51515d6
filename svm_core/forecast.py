"""How long a fit will take and how many support vectors it will have, from timed fits on samples of growing size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from svm_core import training
from svm_core.binned.fitting import BinnedSettings, require_coefficients_fit
from svm_core.budget.choosing import CANDIDATES_PER_VECTOR
from svm_core.budget.fitting import BudgetSettings
from svm_core.errors import UnsolvableError
from svm_core.fitting import Settings
from svm_core.methods.settings import SolverSettings
from svm_core.monitor import Monitor
from svm_core.partitions.drawing import counted_rows, draw_rows
from svm_core.partitions.interface import InMemory, Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.solver.outcome import Outcome
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Array
from svm_core.svm import SvmSettings
from svm_core.timing import without_loading

FIRST_ROWS, LEAST_CLASS_ROWS = 500, 12
MOST_CLASSES, MOST_BUDGET_CLASSES = 32, 4  # in a sample. With more, even the smallest would have too many pairs
LEAST_SECONDS = 0.5  # that one fit may take
CLEAR_SECONDS = 0.2  # a shorter fit is mostly overhead, and says little about growth
# A kernel fit's work is rows x support vectors. Larger fits do it more efficiently, which this takes off the exponent.
ECONOMY = 0.17
UNFINISHED = 3  # a fit that is cut off is taken to need so many times as long
# A binned fit on fewer rows is mostly the drawing of its grids. Its first sample is this share, up to so many rows.
BINNED_SHARE, BINNED_ROWS = 1 / 64, 8192
BOUND_COST = 1.3  # of a fit within a budget, with its bound against without


class Patience(NamedTuple):
    """What the timed fits may take."""

    share: float  # of the forecast
    most_seconds: float
    most_rows: int


class Forecast(NamedTuple):
    seconds: float  # on one thread
    n_support: int
    exponent: float  # of the time, in the rows


class Timing(NamedTuple):
    rows: float
    seconds: float
    n_support: float
    has_vectors: bool
    finished: bool = True


def forecast(
    partitions: Partitions, settings: Settings, weighting: Weighting, class_rows: Array, patience: Patience
) -> Forecast:
    """For a fit on `class_rows` rows of each class, of which the partitions may hold only a sample.

    The time is the CPU's: samples are too small to show a GPU's gain. Raises UnsolvableError if one cannot be fitted.
    """
    trials = _Trials.of(partitions, weighting, class_rows, MOST_CLASSES)
    if isinstance(settings, BinnedSettings):
        require_coefficients_fit(int(class_rows.sum()), len(class_rows))
        least = min(BINNED_SHARE * trials.rows, BINNED_ROWS, patience.most_rows)
        return trials.forecast(partial(trials.binned, settings), extrapolated, patience, least)
    if not isinstance(settings, BudgetSettings):
        return trials.forecast(partial(trials.exact, settings), extrapolated, patience)

    most, brief = settings.max_vectors, patience._replace(most_seconds=LEAST_SECONDS)
    exact = trials.forecast(partial(trials.exact, settings.exact), extrapolated, brief)
    if exact.n_support <= most:
        return exact
    trials = _Trials.of(partitions, weighting, class_rows, MOST_BUDGET_CLASSES)
    found = trials.forecast(partial(trials.within_budget, settings), _scaled_up, patience, least=2 * trials.first)
    tried = exact.seconds if exact.n_support <= CANDIDATES_PER_VECTOR * most else 0.0
    return Forecast(BOUND_COST * found.seconds + tried, most, 1.0)


def extrapolated(timings: Sequence[Timing], rows: float) -> Forecast:
    """From the last two, whose counts say more about growth than their times do.

    Of their two forecasts the lower holds, since a busy machine or the loading of code only ever adds time.
    """
    first, last = timings[max(len(timings) - 2, 0)], timings[-1]

    def growth(before: float, after: float) -> float:
        grew = last.rows > first.rows and min(before, after) > 0
        return float(np.log(after / before) / np.log(last.rows / first.rows)) if grew else 1.0

    support = float(np.clip(growth(first.n_support, last.n_support), 0.3, 1))
    exponent = 1 + support - ECONOMY if last.has_vectors else 1.0
    if first.seconds > CLEAR_SECONDS and last.has_vectors:
        measured = growth(first.seconds, last.seconds)
        exponent = float(np.clip(exponent, max(1, min(measured - 0.3, 2)), max(1.2, measured + 0.3)))
    seconds = min(
        each.seconds * (rows / each.rows) ** exponent for each in ((first, last) if last.finished else (last,))
    )
    return Forecast(seconds, round(min(rows, last.n_support * (rows / last.rows) ** support)), exponent)


def _scaled_up(timings: Sequence[Timing], rows: float) -> Forecast:
    """With the vectors as the root of the rows, both rows x vectors and vectors cubed grow as rows ** 1.5."""
    return Forecast(min(each.seconds * (rows / each.rows) ** 1.5 for each in timings[-2:]), 0, 1.5)


@dataclass(frozen=True)
class _Trials:
    partitions: Partitions
    weighting: Weighting
    held: Array  # each class's rows in the partitions
    class_rows: Array  # in the whole fit, and zero for a class that the samples leave out
    more_rows: float  # the factors by which the whole fit is larger than one of these classes
    more_rivals: float

    @classmethod
    def of(cls, partitions: Partitions, weighting: Weighting, class_rows: Array, most_classes: int) -> "_Trials":
        count, kept = len(class_rows), class_rows.astype(float)
        if count > most_classes:
            chosen = np.argsort(class_rows)[np.linspace(0, count - 1, most_classes).round().astype(int)]
            kept[~np.isin(np.arange(count), chosen)] = 0
        held, more_rivals = counted_rows(partitions, weighting), max(1.0, (count - 1) / (most_classes - 1))
        return cls(partitions, weighting, held, kept, class_rows.sum() / kept.sum(), more_rivals)

    @property
    def rows(self) -> float:
        return float(self.class_rows.sum())

    @property
    def first(self) -> float:
        return min(FIRST_ROWS, self.rows / 8)

    def forecast(
        self,
        timed: Callable[[float, float], Timing],
        extrapolate: Callable[[Sequence[Timing], float], Forecast],
        patience: Patience,
        least: float = 0,
    ) -> Forecast:
        """Doubles the sample for as long as the patience allows the next fit too."""
        rows, more = max(self.first, least), self.more_rows * self.more_rivals
        timings = [timed(rows, LEAST_SECONDS)]
        if timings[0].seconds > CLEAR_SECONDS / 4:  # a process's first fit is slow in other ways too
            timings = [timed(rows, LEAST_SECONDS)]
        while True:
            found, spent = extrapolate(timings, self.rows), sum(each.seconds for each in timings)
            left = min(patience.share * found.seconds * more, patience.most_seconds) - spent
            rows *= 2
            next_seconds = found.seconds * (rows / self.rows) ** found.exponent
            affordable = next_seconds <= left or (len(timings) == 1 and timings[0].finished)
            if not affordable or rows > min(self.rows / 2, patience.most_rows):
                return found._replace(seconds=found.seconds * more, n_support=round(found.n_support * self.more_rows))
            timings.append(timed(rows, max(LEAST_SECONDS, 2 * left)))

    def exact(self, settings: Settings, rows: float, seconds: float) -> Timing:
        if isinstance(settings, SolverSettings):
            settings = replace(settings, max_rows=None, max_seconds=seconds, device="cpu")
        return self._timed(settings, rows)

    def binned(self, settings: BinnedSettings, rows: float, seconds: float) -> Timing:
        return self._timed(replace(settings, exact=replace(settings.exact, max_seconds=seconds)), rows)

    def within_budget(self, settings: BudgetSettings, rows: float, seconds: float) -> Timing:
        exact: SvmSettings = replace(settings.exact, max_rows=None, max_seconds=seconds)
        vectors = max(1, round(settings.max_vectors * np.sqrt(rows / self.rows)))
        return self._timed(BudgetSettings(exact, vectors, bounded=False, may_be_exact=False), rows)

    def _timed(self, settings: Settings, rows: float) -> Timing:
        wanted = np.maximum(self.class_rows * rows / self.rows, LEAST_CLASS_ROWS) * (self.class_rows > 0)
        sample = draw_rows(self.partitions, self.weighting, wanted / np.maximum(self.held, 1))
        classes, codes = np.unique(sample.codes, return_inverse=True)
        if len(classes) < min(2, len(self.class_rows)):
            raise UnsolvableError("a sample has too few classes")
        renumbered = InMemory([Partition(0, {**sample.arrays, "codes": codes.astype(sample.codes.dtype)})])
        run = partial(training.fit, renumbered, settings, Weighting(np.ones(len(classes))), Monitor())
        fit, seconds = without_loading(run, lambda found: found.outcome is Outcome.OUT_OF_TIME)
        has_vectors = fit.svm.needs_vectors if fit.svm else isinstance(fit.machine, KernelMachine)
        finished = fit.outcome is not Outcome.OUT_OF_TIME
        seconds *= 1 if finished else UNFINISHED
        return Timing(len(sample), seconds, fit.metrics.get("n_support", 0), has_vectors, finished)
