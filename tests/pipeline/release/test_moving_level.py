"""Telling a label whose level moves with time from a steady one."""

import numpy as np
import pytest

from pipeline.prepare.first_pass import DailyLabels
from pipeline.release.moving_level import level_moves


@pytest.mark.parametrize("classes", [1, 2, 3])
@pytest.mark.parametrize(("days", "swing", "moves"), [(400, 1, True), (20, 1, True), (400, 0, False), (1, 1, False)])
def test_the_days_must_explain_the_label(classes, days, swing, moves):
    draw = np.random.default_rng(0)
    day = draw.integers(0, days, 1500)
    values = swing * np.sin(12 * day / days) + draw.normal(size=1500)
    codes = np.digitize(values, [0, 1][: classes - 1])
    labels = DailyLabels.of(day * 86_400_000_000, None, codes, list("abc"), values + 50 if classes == 1 else None)
    assert level_moves(labels) == moves
