"""What has moved in a job's rows since the champion was trained."""

from dataclasses import replace
from typing import Any

from pipeline.evaluate.drift import Drift, drift_of
from pipeline.evaluate.odd_days import odd_days
from pipeline.release.champion import Champion
from pipeline.training.preparing import Ready
from pipeline.training.setup import Setup
from svm_core.stored.columns import plain_name
from svm_core.stored.model import Model


def drift_since(champion: Champion | None, setup: Setup, ready: Ready, training: Any, in_test_rows: Drift) -> Drift:
    """One entry for each column. `training` is the new model's summary of its training rows."""
    task, target, found = setup.task, ready.target, Drift()
    if champion and champion.model and champion.model.task == task.name:
        found = _moved_columns(setup, ready, champion.model)
        if champion.purpose.label == plain_name(target.column or ""):
            found += task.label_drift(champion.model, target, training)
    # The test rows are the newer, so their entry replaces that of the training rows.
    entries = {each["column"]: each["reason"] for each in (*_in("training", found), *_in("test", in_test_rows))}
    for each in odd_days(ready.prepared.statistics.days, target.column) if target.column else ():
        entries[each["column"]] = "; ".join(filter(None, [each["reason"], entries.get(each["column"])]))
    return [{"column": column, "reason": reason} for column, reason in entries.items()]


def _moved_columns(setup: Setup, ready: Ready, rival: Model) -> Drift:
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
    return changed + drift_of(rival, replace(sample, columns=alike))


def _in(side: str, drift: Drift) -> Drift:
    return [each | {"reason": f"for the champion, in the {side} rows, {each['reason']}"} for each in drift]
