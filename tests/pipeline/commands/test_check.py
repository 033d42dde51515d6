"""`check` finds what would stop `train`, and trains nothing."""


def test_check_trains_nothing(train, tracking, name, small, cluster):
    assert (
        train(small, f"cluster.address={cluster.scheduler_address}", command="check").result["data"]["train"]["rows"]
        == 300
    )
    assert not tracking.search_runs([tracking.get_experiment_by_name(name).experiment_id])
    assert "'y'" in train(small, "data.label=y", command="check", code=3).error
    assert str(small) in train(small, f"checkpoint.location={small}/below", command="check", code=2).error
