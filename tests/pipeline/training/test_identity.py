from pipeline.config.loading import load_config
from pipeline.config.schema import ModelSection
from pipeline.search.plan import SearchPlan
from pipeline.training.identity import job_id


def identity(*settings, data="abc", tune=False):
    config = load_config(settings)
    return job_id(config, {"train": data}, SearchPlan.of(config, tune))


def test_the_data_the_config_and_the_search_each_count():
    windows = [["data.time=t", f"data.{key}"] for key in ("train_last=9d", "train_last=8d", "test_last=9d")]
    jobs = [identity(*each) for each in ([], ["threshold.value=0"], ["data.positive=a"], *windows)]
    jobs += [identity(data="abd"), identity(tune=True), identity("tune.folds=3", tune=True)]
    assert len(set(jobs)) == len(jobs)


def test_where_and_how_long_it_runs_do_not_count():
    elsewhere = ["data.train=b", "cluster.workers=2", "max_seconds=5", "predict.reasons=3"]
    assert identity(*elsewhere) == identity()


def test_the_device_counts_since_it_changes_the_partitions():
    assert identity("cluster.device=cuda") != identity("cluster.device=cpu") == identity()


def test_the_keys_of_a_search_count_only_if_there_is_one():
    assert identity("model.C=2", "tune.folds=3", "tune.metric=f1") == identity("model.C=2")
    assert len({identity(), identity("tune.folds=5"), identity("tune.metric=f1")}) == 3


def test_a_default_counts_as_its_value():
    config = load_config([])
    changed = config.model_copy(update={"model": ModelSection.model_construct(set(), kernel="rbf", C=2.0)})
    assert (
        job_id(changed, {"train": "abc"}, SearchPlan.of(load_config(["model.C=2"])))
        == identity("model.C=2")
        != identity()
    )


def test_a_setting_that_the_automatic_model_must_keep_is_another_job():
    assert identity("model.kernel=auto") == identity() != identity("model.kernel=auto", "model.C=1")


def test_another_release_is_another_job(monkeypatch):
    before = identity()
    monkeypatch.setattr("pipeline.training.identity.__version__", "99.0.0")
    assert identity() != before
