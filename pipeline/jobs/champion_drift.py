"""What has moved in a job's rows since the champion was trained."""

from dataclasses import replace

from pipeline.evaluate.drift import Drift, drift_of
from pipeline.jobs.preflight import Setup
from pipeline.jobs.readiness import Ready
from svm_core.stored.model import Model


def test_drift(drift: Drift) -> Drift:
    return _in("test", drift)


def training_drift(setup: Setup, ready: Ready, rival: Model) -> Drift:
    """A column that the config now leaves out has not drifted. One that is gone, or of another kind, has."""
    sample, ours, changed = ready.prepared.statistics.sample, {each.name: each for each in setup.roles.inputs}, Drift()
    assert sample is not None
    for spec in rival.preprocessor.inputs:
        column = setup.datasets["train"].columns.get(spec.name)
        if column is None or column.kind == "null":
            changed.append({"column": spec.name, "reason": "it is gone" if column is None else "it has only nulls"})
        elif spec.name in ours and ours[spec.name].kind != spec.kind:
            changed.append({"column": spec.name, "reason": f"it was a {spec.noun}, and is a {ours[spec.name].noun}"})
    alike = {name: column for name, column in sample.columns.items() if all(each["column"] != name for each in changed)}
    return _in("training", changed + drift_of(rival, replace(sample, columns=alike)))


def _in(side: str, drift: Drift) -> Drift:
    return [each | {"reason": f"for the champion, in the {side} rows, {each['reason']}"} for each in drift]


def merged(training: Drift, test: Drift) -> Drift:
    """One entry for each column. The test rows are the newer."""
    return list({each["column"]: each for each in (*training, *test)}.values())
