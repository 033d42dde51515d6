"""A frame as a search gets it, without a run."""

from contextlib import closing, contextmanager

from pipeline.cluster.engine import Threads
from pipeline.config.loading import load_config
from pipeline.search.context import SearchContext
from pipeline.search.running import run_search
from pipeline.search.transforms import starting_features
from pipeline.search.trials import TrialLog
from pipeline.training.preparing import prepare
from pipeline.training.spec import job_spec
from svm_core.monitor import Monitor
from tests.samples import write


@contextmanager
def context_of(frame, folder, *settings, tune=False):
    holdout = [] if any("test_last" in each for each in settings) else ["data.holdout=0"]
    spec = job_spec(load_config([f"data.train={write(frame, folder / 'a.parquet')}", *holdout, *settings]), tune)
    with closing(Threads()) as engine:
        yield SearchContext(prepare(spec, engine, lambda: None).data, spec.plan, TrialLog(Monitor()))


def searched(frame, folder, *settings, tune=False):
    with context_of(frame, folder, *settings, tune=tune) as context:
        return run_search(context.data, context.plan, context.log)


def initial_features(frame, folder, *settings):
    """The features before metric learning, and the sample that they come from."""
    with context_of(frame, folder, *settings) as context:
        context, sample = context.first_sample(context.plan.transform_budget)
        return starting_features(context, sample), sample
