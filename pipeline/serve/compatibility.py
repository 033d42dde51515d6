"""Whether the callers of one version of a model can call another without changing their requests."""

from collections.abc import Iterable

from pipeline.columns.kinds import kind_for
from svm_core.stored.columns import spellings
from svm_core.stored.inputs import Input
from svm_core.stored.preprocessor import Preprocessor


def breaking_changes(old: Preprocessor, new: Preprocessor) -> list[str]:
    """Each way in which `new` would refuse or misread a request that `old` takes."""
    return [f"it needs the new column {spec.name!r}" for spec in new_columns(old, new)] + changed_readings(old, new)


def new_columns(old: Preprocessor, new: Preprocessor, known: Iterable[Input] = ()) -> list[Input]:
    """Returns the inputs of `new` that `old` does not read, and that are not `known` either."""
    return [spec for before, spec in _pairs(old, new, known) if before is None]


def changed_readings(old: Preprocessor, new: Preprocessor, known: Iterable[Input] = ()) -> list[str]:
    """Each way in which `new` would refuse or misread values that `old` takes, or those of a `known` column."""
    changes = [
        f"column {spec.name!r} {change}"
        for before, spec in _pairs(old, new, known)
        if before is not None and (change := kind_for(spec).breaking_change(before, spec, old.sparse))
    ]
    if old.fill is not None and new.fill is None:
        changes.append("it refuses nulls (preprocess.missing=error)")
    return changes


def _pairs(old: Preprocessor, new: Preprocessor, known: Iterable[Input]) -> list[tuple[Input | None, Input]]:
    """Each input of `new`, after what that column was before."""
    before = {spec.name: spec for spec in (*known, *old.inputs)}
    names = spellings([spec.name for spec in new.inputs], before)
    return [(before.get(name), spec) for spec, name in zip(new.inputs, names, strict=True)]
