"""Adjacent rows that are related stay in one fold."""

import numpy as np
import pandas as pd
import pytest

from pipeline.search.sample import draw_sample
from tests.pipeline.searched import context_of, searched

SVR = "model.type=svr"


def households(size=4, effect=1.0, jitter=0.0, count=300):
    """A household shares three columns and a random effect. Only `age` says anything about a new one."""
    draw = np.random.default_rng(0)
    own = np.repeat(np.arange(count), size)
    shared = draw.normal(size=(count, 3))[own] + draw.normal(0, jitter, (len(own), 3))
    frame = pd.DataFrame(shared, columns=list("abc")).assign(age=draw.normal(size=len(own)))
    return frame.assign(label=0.5 * frame.age + effect * draw.normal(size=count)[own] + draw.normal(0, 0.5, len(own)))


def in_time():
    draw = np.random.default_rng(0)
    weather = np.repeat(draw.normal(size=(200, 2)), 6, axis=0)
    level = np.convolve(draw.normal(size=1200), np.ones(20), "same")
    return pd.DataFrame(weather, columns=["a", "b"]).assign(x=draw.normal(size=1200), label=level)


@pytest.mark.parametrize(
    ("frame", "settings", "found"),
    [
        (households(), (SVR,), True),
        (households(size=2, count=600), (SVR,), True),
        (households(jitter=0.03), (SVR,), True),
        (households().assign(label=lambda rows: rows.label > 0), (), True),
        (households(effect=0), (SVR,), False),
        (households().sample(frac=1, random_state=0), (SVR,), False),
        (households().sort_values("label"), (SVR,), False),
        (households().assign(label=lambda rows: rows.label > 0).sort_values("label", kind="stable"), (), False),
        (households().sort_values("age"), (SVR,), False),
        (households().assign(home=np.arange(1200) // 4), (SVR,), False),
        (households().assign(key=np.arange(1200)), (SVR, "data.id=key"), False),
        (households(size=1, count=400).loc[np.repeat(np.arange(400), 3)], (SVR,), False),
        (in_time(), (SVR,), False),
    ],
)
def test_only_families_are_kept_together(tmp_path, frame, settings, found):
    with context_of(frame, tmp_path, *settings) as context:
        assert bool(context.data.rows.examples.block_rows) == found


def test_the_validated_score_is_that_of_new_households(tmp_path):
    quick = (SVR, "model.kernel=auto", "model.C=4", "tune.folds=3")
    possible = 0.25 / 1.5  # what `age` explains. Shuffled folds give about 0.6
    assert searched(households(), tmp_path, *quick).validation.score == pytest.approx(possible, abs=0.1)


@pytest.mark.parametrize("copied", [200, 1200])
def test_duplicates_go_with_the_block_of_their_first_occurrence(tmp_path, copied):
    frame = pd.concat([households(), households().sample(copied, random_state=0)])
    with context_of(frame, tmp_path, SVR) as context:
        sample = draw_sample(context.data, len(frame), 0)
    groups = pd.Series(sample.groups).groupby(frame.index[sample.row_ids]).nunique()
    households_split = pd.Series(sample.groups).groupby(frame.index[sample.row_ids] // 4).nunique() > 1
    assert (groups == 1).all()
    assert households_split.mean() < 0.2


@pytest.mark.parametrize("holdout", [0, 0.2])
def test_a_holdout_that_splits_the_groups_is_warned_of_once(tmp_path, caplog, holdout):
    with caplog.at_level("INFO", "pipeline"), context_of(households(), tmp_path, SVR, f"data.holdout={holdout}"):
        assert caplog.text.count("the folds keep blocks") == 1
        assert caplog.text.count("optimistic") == bool(holdout)
