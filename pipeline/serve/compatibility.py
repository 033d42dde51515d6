"""Whether the callers of one version of a model can call another without changing their requests."""

from pipeline.columns.kinds import kind_for
from svm_core.stored.columns import spellings
from svm_core.stored.preprocessor import Preprocessor


def breaking_changes(old: Preprocessor, new: Preprocessor) -> list[str]:
    """Each way in which `new` would refuse or misread a request that `old` takes."""
    before = {spec.name: spec for spec in old.inputs}
    names = spellings([spec.name for spec in new.inputs], before)
    changes = []
    for spec, name in zip(new.inputs, names, strict=True):
        if name not in before:
            changes.append(f"it needs the new column {spec.name!r}")
        elif change := kind_for(spec).breaking_change(before[name], spec, old.sparse):
            changes.append(f"column {spec.name!r} {change}")
    if old.fill is not None and new.fill is None:
        changes.append("it refuses nulls (preprocess.missing=error)")
    return changes
