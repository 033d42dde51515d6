"""One config, left alone for a month in which the data goes wrong in several ways and then really changes."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from pipeline import load_model
from pipeline.cli.main import run
from tests.samples import write

HISTORY, ROWS_A_DAY = 13, 300
FLIPPED, OTHER_UNIT, SENT_TWICE, BACKFILLED, NEW_REGIME = 1, 6, 10, 13, 17
SLACK = 0.03  # beyond this, a model is clearly worse on 20,000 fresh rows


def customers(rows, night, draw):
    """A quarter leave. From NEW_REGIME on, they leave for other reasons."""
    X = draw.normal(size=(rows, 4))
    urge = X @ ([-1.5, 0.3, 1.5, 0.7] if night >= NEW_REGIME else [1.5, 1.2, 0, 0.7]) + draw.logistic(size=rows)
    columns = {"spend": 50 + 10 * X[:, 0], "calls": X[:, 1], "age": X[:, 2], "visits": X[:, 3]}
    return pd.DataFrame(columns | {"label": np.where(urge > 1.8, "left", "stayed")})


def quality(model, fresh):
    hits, outputs = fresh["label"] == "left", model.outputs(fresh)
    flagged = outputs["prediction"] == "left"
    return np.array([metrics.roc_auc_score(hits, outputs["score"]), metrics.balanced_accuracy_score(hits, flagged)])


@pytest.mark.long
def test_no_promotion_makes_the_service_clearly_worse_and_a_new_regime_is_learnt(tracking, name, tmp_path):
    draw, days, service = np.random.default_rng(0), {}, None
    job = [f"data.train={tmp_path}", "data.time=day", "data.train_last=10d", "data.test_last=3d"]
    for night in range(-HISTORY, 30):
        days[night] = today = customers(ROWS_A_DAY, night, draw)
        if night == FLIPPED:
            days[night] = today.assign(label=np.where(today["label"] == "left", "stayed", "left"))
        elif night == OTHER_UNIT:
            days[night] = today.assign(spend=100 * today["spend"])
        elif night == SENT_TWICE:
            days[night] = pd.concat([today, *(days[night - age] for age in (6, 7, 8))], ignore_index=True)
        for day in days if night == BACKFILLED else [night]:
            rows = (
                days[day]
                if night >= BACKFILLED
                else days[day].assign(visits=days[day]["visits"].where(lambda v: v > 1))
            )
            write(rows, tmp_path / f"day={np.datetime64('2025-02-01') + day}" / "rows.parquet")
        if night < 0:
            continue

        assert run(["train", *job, f"mlflow.experiment={name}", f"mlflow.model_name={name}", "--json"]) == 0
        before, service = service, load_model(f"models:/{name}@champion")
        fresh = customers(20_000, night, draw)
        if night < BACKFILLED:
            fresh["visits"] = fresh["visits"].where(fresh["visits"] > 1)
        if before is not None:
            assert (quality(service, fresh) > quality(before, fresh) - SLACK).all(), night
        if night == 0:
            first_regime = service
        if night < NEW_REGIME:  # small losses must not add up either
            assert (quality(service, fresh) > quality(first_regime, fresh) - SLACK).all(), night
    assert quality(service, fresh)[0] > 0.75 > 0.55 > quality(first_regime, fresh)[0]
