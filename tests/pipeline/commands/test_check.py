"""`check` finds what would stop `train`, and trains nothing."""

import pytest

from pipeline.training import estimating
from svm_core.forecast import Forecast


def test_check_trains_nothing(train, tracking, name, small, cluster):
    assert (
        train(small, f"cluster.address={cluster.scheduler_address}", command="check").result["data"]["train"]["rows"]
        == 300
    )
    assert not tracking.search_runs([tracking.get_experiment_by_name(name).experiment_id])
    assert "'y'" in train(small, "data.label=y", command="check", code=3).error
    assert str(small) in train(small, f"checkpoint.location={small}/below", command="check", code=2).error


@pytest.mark.parametrize(
    ("settings", "has_support"),
    [
        ("model.kernel=auto", True),
        ("model.type=svr model.max_vectors=20", True),
        ("model.type=one_class", True),
        ("model.type=perceptron model.probability=true", False),
    ],
)
def test_check_estimates_every_kind_of_model(train, small, settings, has_support):
    estimate = train(small, *settings.split(), command="check").result["estimate"]
    assert list(estimate) == ["fit_seconds", "n_support", "driver_mib", "worker_mib"]
    assert min(estimate["fit_seconds"], estimate["worker_mib"], estimate["driver_mib"]) > 0
    assert (estimate["n_support"] > 0) == has_support
    assert estimate["n_support"] <= (20 if "max_vectors" in settings else 300)


@pytest.mark.parametrize(("kernel", "key"), [("rbf", "model.max_vectors"), ("laplacian", "model.grids")])
def test_a_fit_of_over_an_hour_names_a_quicker_model(train, tracking, small, monkeypatch, kernel, key):
    plain = train(small, f"model.kernel={kernel}")
    assert "estimate: the fit takes about" in plain.log
    assert key not in plain.log
    assert tracking.get_run(plain.result["run_id"]).data.metrics["estimated_n_support"] > 0
    monkeypatch.setattr(estimating, "forecast", lambda *_: Forecast(1e6, 10**6, 2.0))
    slow = train(small, f"model.kernel={kernel}", "force=true")
    assert f"set {key}" in slow.log
    assert slow.metrics["dual_objective"] == plain.metrics["dual_objective"]
