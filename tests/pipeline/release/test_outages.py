"""Which calls to MLflow wait out an outage, and what they repeat."""

import pytest
from mlflow import MlflowClient

from pipeline.config.schema import Mlflow
from pipeline.errors import UnavailableError
from pipeline.track.experiment import Experiment
from pipeline.track.registry import Registry
from pipeline.track.run import Child
from pipeline.track.store import Store
from tests.outputs import artifacts
from tests.samples import frame_of, noisy, write

LDA = "model.type=lda"


@pytest.fixture
def rows(tmp_path):
    return write(frame_of(*noisy(300)), tmp_path / "rows.parquet")


@pytest.fixture
def outage(monkeypatch):
    """Makes the client's method fail at these of its calls, counted from 1. Gives the list of its calls."""

    def cause(method, *failing, after_its_effect=False):
        real, calls = getattr(MlflowClient, method), []

        def call(*arguments, **options):
            calls.append(arguments)
            if len(calls) not in failing:
                return real(*arguments, **options)
            if after_its_effect:
                real(*arguments, **options)
            raise ConnectionError("Connection reset")

        monkeypatch.setattr(MlflowClient, method, call)
        return calls

    return cause


def test_only_the_outermost_call_retries(tracking, name, outage):
    store, attempts = Store(Mlflow(timeout=1)), []
    calls = outage("get_registered_model", *range(100))
    with pytest.raises(UnavailableError):
        store.patiently(lambda: (attempts.append(1), Registry(store, name).alias("champion")))
    assert len(calls) == len(attempts) > 1


def test_promote_and_rollback_do_not_wait(train, cli, name, rows, outage):
    train(rows, LDA)
    outage("get_registered_model", 1, 2)
    cli("promote", name, "1", code=75)
    cli("rollback", name, code=75)


def test_logging_the_datasets_waits(train, rows, outage):
    calls = outage("log_inputs", 1)
    train(rows, LDA)
    assert len(calls) == 2


def test_a_repeated_upload_leaves_one_logged_model(train, tracking, name, rows, outage):
    outage("log_model_artifacts", 1)
    train(rows, LDA)
    assert len(tracking.search_logged_models([tracking.get_experiment_by_name(name).experiment_id])) == 1


def test_an_outage_repeats_only_the_child_run_that_it_met(tracking, name, outage):
    experiment = Experiment(Store(Mlflow(experiment=name)))
    with experiment.open_run(name, name) as run:
        outage("create_run", 2, after_its_effect=True)
        endings = outage("set_terminated", 3)
        run.log_children(name, [Child(f"C={C}", {"C": C}, [("score", 0.5, 0)], None) for C in (1, 2, 3)])
        assert len(endings) == 4
    assert [each.info.status for each in tracking.search_runs([experiment.id])] == ["FINISHED"] * 4


def test_a_run_whose_model_cannot_be_uploaded_keeps_its_files(train, tracking, rows, outage):
    outage("log_model_artifacts", *range(100))
    failed = train(rows, LDA, "mlflow.timeout=1", code=75)
    assert (artifacts(tracking, failed) / "importance.json").exists()


@pytest.mark.parametrize("after_its_effect", [False, True])
def test_a_repeated_link_gives_the_run_one_model(train, tracking, rows, outage, after_its_effect):
    outage("log_outputs", 1, after_its_effect=after_its_effect)
    assert len(tracking.get_run(train(rows, LDA).result["run_id"]).outputs.model_outputs) == 1
