"""Whether a label's level moves from day to day, so that a model gains by remembering a row's neighbours in time."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from pipeline.prepare.first_pass import DailyLabels

LEAST_SHARE = 0.02  # of the label's variance, that the days explain beyond chance. Set by hand
CHANCE = 1e-3  # that a steady label passes the F-test


def level_moves(days: DailyLabels) -> bool:
    """An analysis of variance by day: of a regression's values, or of the classes' one-hot columns."""
    if not days.rows:
        return False
    day, label = (
        pd.factorize(np.array(each, object), use_na_sentinel=False)[0] for each in zip(*days.rows, strict=True)
    )
    counts = np.array(list(days.rows.values()), float)
    sizes, rows = np.bincount(day, counts), counts.sum()
    if days.squares:
        sums = np.array([days.sums[each] for each in dict.fromkeys(each for each, _ in days.rows)])
        squares, by_day, overall, columns = days.squares.total(), np.sum(sums**2 / sizes), sums.sum() ** 2 / rows, 1
    else:
        totals = np.bincount(label, counts)
        squares, by_day, overall, columns = rows, np.sum(counts**2 / sizes[day]), totals @ totals / rows, label.max()
    between, within = len(sizes) - 1, rows - len(sizes)  # degrees of freedom
    if min(between, within, columns, squares - overall) <= 0:
        return False
    noise = max(squares - by_day, 1e-12 * squares) / within
    share = (by_day - overall - between * noise) / (squares - overall)
    chance = fdtrc(between * columns, within * columns, (by_day - overall) / between / noise)
    return bool(share > LEAST_SHARE and chance < CHANCE)
