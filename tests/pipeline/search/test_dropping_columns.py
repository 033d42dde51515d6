"""Which columns the automatic model leaves out: by screening before the search, and by selection after it."""

import numpy as np
import pandas as pd
import pytest

from pipeline.features.selection import sets_to_drop
from pipeline.search.screening import screened_out
from tests.pipeline.searched import context_of, searched

QUICK = ("model.type=svr", "model.kernel=auto", "model.C=4", "tune.folds=2")


def noise(rows, columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns))).add_prefix("x")


def test_noise_goes_and_columns_that_matter_only_together_stay(tmp_path):
    frame = noise(500, 6).assign(label=lambda rows: rows.x0 * rows.x1 + rows.x2)
    assert searched(frame, tmp_path, *QUICK).chosen.drop == ["x3", "x4", "x5"]


def test_a_useless_timestamp_goes_without_a_gain(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.search.selection.MARGIN", 0.9)
    frame = noise(200, 2).assign(label=lambda rows: rows.x0 + rows.x1)
    frame["at"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.random.default_rng(1).permutation(200), "D")
    assert searched(frame, tmp_path, *QUICK).chosen.drop == ["at"]


def test_named_features_stay(tmp_path):
    frame = noise(200, 3).assign(label=lambda rows: np.sin(2 * rows.x0))
    assert searched(frame, tmp_path, *QUICK).chosen.drop
    assert not searched(frame, tmp_path, *QUICK, "data.features=x0,x1,x2").chosen.drop


def test_the_sets_grow_from_the_least_important_and_spare_the_top_column():
    importance = {"top": 9, "useful": 5, "faint": 1, "dead": 1e-4, "row": 0}
    found = sets_to_drop(importance, {"top", "faint", "dead", "row"}, {"row"})
    assert found == [["dead", "row"], ["dead", "faint", "row"]]


@pytest.mark.parametrize("spread", [False, True])
def test_a_wide_table_is_screened_unless_all_its_columns_matter(tmp_path, spread):
    frame = noise(800, 520)
    frame["label"] = frame.sum(axis=1) if spread else frame.x0 + frame.x1**2
    with context_of(frame, tmp_path, *QUICK) as context:
        unwanted = screened_out(context)
    assert not unwanted if spread else (len(unwanted) > 490 and {"x0", "x1"}.isdisjoint(unwanted))


@pytest.mark.parametrize("copies", [1, 3])
def test_screening_finds_nothing_in_noise(tmp_path, copies):
    frame = noise(150, 520).assign(label=np.random.default_rng(1).integers(2, size=150))
    with context_of(pd.concat([frame] * copies), tmp_path) as context:
        assert screened_out(context) == []
