"""The model in service, and what the registry knows of it."""

from dataclasses import dataclass
from typing import Any

from pipeline.errors import ConfigError, DamagedModelError, DataError
from pipeline.evaluate.skill import Skill
from pipeline.release.evidence import Purpose
from pipeline.tasks import task_of
from pipeline.track.models import read_model, read_tested
from pipeline.track.registry import CHAMPION, Registry, downloaded
from svm_core.stored.class_model import ClassModel
from svm_core.stored.columns import category_name, plain_name
from svm_core.stored.model import Model

LEAST_CLASS_ROWS = 10


@dataclass(frozen=True)
class Champion:
    version: int
    purpose: Purpose
    own_test: dict[str, float]  # its metrics on its own test rows, with their number as "rows"; empty if it had none
    model: Model | None  # the one that was tested, which today's test rows are new to
    fault: Exception | None = None  # why there is no model
    newest: int | None = None  # the time up to which the model in service has learnt

    @property
    def recipe(self) -> dict[str, Any] | None:
        """As flat config keys. Releases before 0.5.0 did not record it."""
        return self.model.about.get("recipe") if self.model else None

    def has_recipe_of(self, model: Model) -> bool:
        return self.has_rows_of(model) and self.recipe == model.about.get("recipe")

    def has_rows_of(self, model: Model) -> bool:
        """Whether their configs choose the same label, columns and rows, apart from the time that has passed."""
        if self.model is None or self.recipe is None or self.purpose[:2] != purpose_of(model)[:2]:
            return False
        return bool(self.model.about.get("rows") == model.about.get("rows"))

    @property
    def own_skill(self) -> Skill | None:
        name = self.model.about.get("skill") if self.model else None
        return Skill[name.upper()] if name else None


def purpose_of(model: Model) -> Purpose:
    if not task_of(model).learns_label:
        return Purpose(model.task)
    classes = frozenset(map(category_name, model.classes if isinstance(model, ClassModel) else ()))
    rows = (model.profile or {}).get("label", {})
    main = {name for name in classes if len(classes) == 2 or rows.get(name, LEAST_CLASS_ROWS) >= LEAST_CLASS_ROWS}
    return Purpose(model.task, plain_name(model.label), classes, frozenset(main))


def find_champion(registry: Registry) -> Champion | None:
    version = registry.alias(CHAMPION)
    if version is None:
        return None
    try:
        served, model = _load(registry, version)
    except (DataError, ConfigError) as fault:
        tags, params, _ = registry.history_of(version)
        task, label = tags.get("task", ClassModel.task), params.get("data.label")  # release 0.1.0 had only that task
        return Champion(version, Purpose(task, label and plain_name(label)), {}, None, fault)
    metrics = {} if "test" in model.about else registry.history_of(version)[2]
    return Champion(
        version, purpose_of(model), own_test_of(model, metrics), model, None, served.about.get("trained_up_to")
    )


def own_test_of(model: Model, metrics: dict[str, float]) -> dict[str, float]:
    """Releases before 0.3.0 kept it only in the `metrics` of the run."""
    of_run = {name.removeprefix("test_"): value for name, value in metrics.items() if name.startswith("test_")}
    return dict(model.about.get("test", of_run))


def tested_champion(registry: Registry) -> Model | None:
    champion = find_champion(registry)
    return champion.model if champion else None


def _load(registry: Registry, version: int) -> tuple[Model, Model]:
    """Returns the model that serves, and the one that was tested."""
    with downloaded(registry.store, registry.uri(version), patiently=True) as folder:
        if not any(folder.iterdir()):
            raise DamagedModelError(f"the files of {registry.uri(version)} are gone")
        served = read_model(folder, registry.uri(version))
        return served, read_tested(folder) or served
