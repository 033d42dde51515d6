"""Moving a regression's intercept until its predictions add up to the target.

A model of the target's logarithm, or one with the absolute loss, aims at the median. Moving the logarithm's intercept
multiplies the predictions by a constant, as Duan's smearing estimate does.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from pipeline.columns.targets import Values
from pipeline.tasks.task import FitInputs
from svm_core import training
from svm_core.folds import groups_repeat
from svm_core.monitor import Monitor, Scoped
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.machines import Machine
from svm_core.stored.matrices import Array
from svm_core.stored.regression_model import RegressionModel

MOST_ROWS = 200_000  # their total is good to 1%, if the target's standard deviation is five times its mean
REACH = 20.0  # in standard deviations of what was fitted, which no correction comes near


class _Rows(NamedTuple):
    truth: Array
    weights: Array
    decisions: Array
    held_out: Array  # whether the second machine was fitted without the row
    second_decisions: Array  # of the held-out rows


def corrected(model: RegressionModel, inputs: FitInputs[Values], monitor: Monitor) -> RegressionModel:
    """A model lies closer to its own rows than to new ones. A second fit without a fifth of them shows how much."""
    fold = replace(inputs.weighting, held_out=0, grouped=groups_repeat(inputs.partitions))
    second = _second_machine(inputs, fold, monitor)
    stride = -(-inputs.partitions.total(len) // MOST_ROWS)
    parts = inputs.partitions.map(_decide, model.machine, second or model.machine, inputs.target, fold, stride)
    rows = _Rows._make(map(np.concatenate, zip(*parts, strict=True)))
    on_own_rows = _matching_total(model, rows.decisions, rows.weights, rows.truth)
    if second is None or not (weights := rows.weights[rows.held_out]).any():
        return on_own_rows
    # The held-out rows' predictions stand in for their truth, whose noise would otherwise enter the correction.
    wanted = on_own_rows.scores_of(rows.decisions[rows.held_out]).score
    return _matching_total(model, rows.second_decisions, weights, wanted)


def _second_machine(inputs: FitInputs[Values], fold: Weighting, monitor: Monitor) -> Machine | None:
    """Returns None if the fold leaves no rows to fit, as it may with very few ids, or if the fit does not converge."""
    if not inputs.partitions.total(fold.class_totals).any():
        return None
    fit = training.fit(inputs.partitions, inputs.settings, fold, Scoped(monitor, "fold0"))
    return None if fit.outcome else fit.machine


def _matching_total(model: RegressionModel, decisions: Array, weights: Array, truth: Array) -> RegressionModel:
    """Returns the model with the shift at which these decision values give the truth's weighted total."""

    def moved(step: float) -> RegressionModel:
        return replace(model, shift=model.shift + step * model.scale)

    def excess(step: float) -> float:
        return float(weights @ (moved(step).scores_of(decisions).score - truth))

    return moved(brentq(excess, -REACH, REACH, xtol=1e-9)) if excess(-REACH) < 0 < excess(REACH) else model


def _decide(
    partition: Partition,
    first: Machine,
    second: Machine,
    target: Values,
    fold: Weighting,
    stride: int,
) -> _Rows:
    rows = np.arange(0, len(partition), stride)
    held_out, weights = fold.unseen(partition)[rows], replace(fold, held_out=None).of(partition)[rows]
    decisions = first.decide_finitely(partition.features(rows), 1)
    second_decisions = second.decide_finitely(partition.features(rows[held_out]), 1)
    return _Rows(target.truth_in(partition)[rows], weights, decisions, held_out, second_decisions)
