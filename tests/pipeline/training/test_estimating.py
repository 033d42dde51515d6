"""Which fits the estimate counts. The forecast of one fit is fixed, so that nothing here is timed."""

import numpy as np
import pandas as pd
import pytest

from pipeline.config.schema import ModelSection, Recipe
from pipeline.results import Estimate
from pipeline.training import estimating
from svm_core.forecast import Forecast
from tests.samples import write

SECONDS, SUPPORT_VECTORS = 100.0, 150
LINEAR = ("model.kernel=linear", "data.text=text")


@pytest.fixture
def estimated(train, tmp_path, monkeypatch):
    """Gives the estimate of `check` on 300 texts, in fits."""
    draw = np.random.default_rng(0)
    words = ["".join(draw.choice(list("abcdefghij"), 6)) for _ in range(300)]
    frame = pd.DataFrame({"text": [" ".join(draw.choice(words, 10)) for _ in range(300)], "label": np.arange(300) % 2})
    data = write(frame, tmp_path / "texts.parquet")
    monkeypatch.setattr(estimating, "forecast", lambda *_: Forecast(SECONDS, SUPPORT_VECTORS, 1.0))
    monkeypatch.setattr(estimating, "SCALING", 0.0)
    return lambda *settings: train(data, *settings, command="check").result["estimate"]["fit_seconds"] / SECONDS


@pytest.mark.parametrize(
    ("setting", "fits"),
    [
        ("model.C=1", 1),
        ("threshold.maximize=f1", 1 + 5 * 0.8),
        ("model.probability=true", 1 + 5 * 0.8),
        ("cascade.max_rows=200", estimating.IN_ROUNDS),
        ("cascade.max_rows=100", estimating.BY_PROXIMAL_STEPS),
    ],
)
def test_it_counts_the_folds_and_the_cost_of_partitions(estimated, setting, fits):
    assert estimated(*LINEAR, setting) == fits


def test_check_counts_the_folds_of_the_automatic_models_threshold(estimated):
    assert estimated() == 1 + 5 * 0.8


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"kernel": "laplacian"}, "set model.grids=auto"),
        ({"kernel": "laplacian", "exact": True}, "leave out model.exact"),
        ({"kernel": "laplacian", "grids": 64}, "set model.loss=squared_hinge"),
        ({"kernel": "laplacian", "grids": 64, "loss": "squared_hinge"}, "lower model.grids"),
        ({"kernel": "rbf"}, "set model.max_vectors"),
    ],
)
def test_a_long_fit_is_told_of_a_quicker_model(settings, advice, caplog):
    estimate = Estimate(fit_seconds=1e5, n_support=0, driver_mib=1, worker_mib=1)
    estimating._say(estimate, Recipe(model=ModelSection(**settings)))
    assert advice in caplog.text
