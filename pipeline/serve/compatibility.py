"""Whether the callers of one version of a model can call another without changing their requests."""

from contextlib import suppress

from svm_core.stored.columns import spellings
from svm_core.stored.inputs import Calendar, Category, Input, Vector
from svm_core.stored.preprocessor import Preprocessor

STRINGS = {"category", "text"}


def breaking_changes(old: Preprocessor, new: Preprocessor) -> list[str]:
    """Each way in which `new` would refuse or misread a request that `old` takes."""
    before = {spec.name: spec for spec in old.inputs}
    names = spellings([spec.name for spec in new.inputs], before)
    changes = []
    for spec, name in zip(new.inputs, names, strict=True):
        if name not in before:
            changes.append(f"it needs the new column {spec.name!r}")
        elif spec.kind != before[name].kind and not _takes_the_old_strings(before[name], spec):
            changes.append(f"column {spec.name!r} was a {before[name].noun} and is now a {spec.noun}")
        elif isinstance(spec, Vector) and not _takes_the_old_vectors(before[name], spec, old.sparse):
            changes.append(f"column {spec.name!r} had {_size(before[name])} and now has {_size(spec)}")
    if old.fill is not None and new.fill is None:
        changes.append("it refuses nulls (preprocess.missing=error)")
    return changes


def _takes_the_old_strings(old: Input, new: Input) -> bool:
    """Categories and texts are both strings. So are times, where the old categories were ISO dates."""
    if isinstance(old, Category) and old.categories and isinstance(new, Calendar):
        with suppress(ValueError):
            new.read_list(old.categories)
            return True
    return {old.kind, new.kind} == STRINGS


def _takes_the_old_vectors(old: Input, new: Vector, sparse: bool) -> bool:
    """A growable vector takes sparse rows of any size, and sparse rows are what the callers of a sparse model send."""
    if new.growable:
        return sparse or new.size == old.width
    return new.size == old.width and not _is_growable(old)


def _size(spec: Input) -> str:
    return f"{spec.width} values or more" if _is_growable(spec) else f"{spec.width} values"


def _is_growable(spec: Input) -> bool:
    return isinstance(spec, Vector) and spec.growable
