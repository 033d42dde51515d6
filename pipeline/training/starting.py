"""What a model keeps of its search, and whether the next job's search can start from that."""

import hashlib
import json
import math
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.columns.profiles import BEYOND_CHANCE, FAR, Judge
from pipeline.config.loading import flat
from pipeline.config.schema import Config, Recipe
from pipeline.evaluate.drift import drift_of
from pipeline.evaluate.outcome_drift import FAR_FOR_RARE
from pipeline.jsonable import finite, spelled_infinity
from pipeline.learners import learner_of
from pipeline.search.from_champion import Outcome, Precedent
from pipeline.search.start import Start
from pipeline.training.preparing import Prepared
from svm_core.stored.columns import category_name
from svm_core.stored.model import Model

# By hand: a target has changed if its mean has moved by this many standard deviations, or its spread by this factor.
MOVED_MEAN, MOVED_SPREAD = 0.5, 2.0
TAILS = ("low tail", "high tail")  # a few rows beyond the known range, as each day of a new season brings


def recipe_record(config: Config) -> dict[str, Any]:
    """Returns the config's recipe as flat keys and JSON values, without the keys that have no effect."""
    unused = type(config.model).model_fields.keys() - learner_of(config.model).keys(config.model) - {"type", "kernel"}
    return {
        key: spelled_infinity(value)
        for key, value in flat(config).items()
        if (key.partition(".")[0] in Recipe.model_fields or key == "data.text")
        and key.removeprefix("model.") not in unused
        and value is not None
    }


def rows_record(config: Config) -> str:
    """Returns a digest of the keys beside the recipe that shape a model: its columns, rows, weights and size."""
    chosen = config.data.model_dump(include={"features", "exclude", "filters", "weight", "train_last"})
    return hashlib.sha256(json.dumps([chosen, config.compact.agreement], sort_keys=True).encode()).hexdigest()[:24]


def named_record(prepared: Prepared, config: Config) -> dict[str, Any]:
    """Returns what a named model keeps. A nightly job that fits the champion's recipe again passes its search on."""
    about: dict[str, Any] = {"recipe": recipe_record(config), "rows": rows_record(config)}
    champion = prepared.champion() if config.refits else None
    if champion and "search" in champion.about and champion.about["recipe"] == about["recipe"]:
        about["search"] = champion.about["search"]
    return about


def search_record(prepared: Prepared, outcome: Outcome, drifting: list[str]) -> dict[str, Any]:
    """The label's figures stay those of the last full search, so that a slow change adds up."""
    assert outcome.start is not None
    start = replace(outcome.start, loss=None) if prepared.spec.plan.tune else outcome.start
    champion = prepared.champion() if outcome.kept and not outcome.why_in_full else None
    return {
        "start": start.as_json(),
        "settings": _settings(prepared),
        "columns": _columns(prepared),
        "label": champion.about["search"]["label"] if champion else _label(prepared),
        "drifting": drifting,
        "found_time": prepared.spec.config.data.time if prepared.found_time else None,
    }


def champion_for(prepared: Prepared) -> tuple[Precedent, list[str]]:
    """Returns what the search may take from the champion, and the columns that have drifted since it was trained."""
    model = prepared.champion() if prepared.spec.plan.from_champion else None
    if model is None:
        return Precedent(), []
    columns = _columns(prepared)
    if "recipe" not in model.about:
        dropped = [spec.name for spec in model.preprocessor.dropped if spec.name in columns]
        kernel = model.about.get("settings", {}).get("kernel")
        return Precedent(None, "the champion has no record of its search", kernel, dropped), []
    try:
        record = model.about["search"]
        start = Start.from_json(record["start"])
    except (KeyError, TypeError):  # a named model, or one of too few rows
        return Precedent(None, "the champion's recipe was not chosen by the automatic search"), []
    if record["settings"] != _settings(prepared):
        return Precedent(None, "the config has changed what the search may choose, or how it is scored"), []
    if changed := sorted({name for name, _ in columns.items() ^ record["columns"].items()}):
        return _with_other_columns(start, record["columns"], prepared, changed), []
    drifting = _drifting(model, prepared)
    # A column that had drifted for the champion too moves all the time, as with the seasons.
    if new := [name for name in drifting if name not in record["drifting"]]:
        return Precedent(start, f"there is drift in {_listed(new)}"), drifting
    if label_has_moved(record["label"], _label(prepared)):
        return Precedent(start, "the label's distribution has changed"), drifting
    return Precedent(start), drifting


def label_has_moved(then: dict[str, Any], now: dict[str, Any]) -> bool:
    """Each has the rows of each class, or a regression's mean and spread."""
    if "classes" not in now:
        spreads = sorted([then["spread"], now["spread"]])
        return bool(abs(now["mean"] - then["mean"]) > MOVED_MEAN * spreads[1] or spreads[1] > MOVED_SPREAD * spreads[0])
    names = sorted({*then["classes"], *now["classes"]})
    counts = np.array([[each["classes"].get(name, 0) for name in names] for each in (then, now)])
    rows = counts.sum(axis=1)
    shares = counts / rows[:, None]
    far = np.clip(shares.min(axis=0), FAR_FOR_RARE, FAR)
    return Judge(BEYOND_CHANCE).moved(shares[0], rows[0], shares[1], rows[1], far) is not None


def _with_other_columns(start: Start, then: dict[str, str], prepared: Prepared, changed: list[str]) -> Precedent:
    """The champion's recipe still competes, unless a text has come or gone."""
    now, why = _columns(prepared), f"{_listed(changed)} came, went or changed in kind"
    if any("text" in (then.get(name), now.get(name)) for name in changed):
        return Precedent(None, why)
    start = start.dropping([name for name in start.chosen.drop or () if name in now])
    return Precedent(start, why, new_columns=frozenset(now.keys() - then.keys()))


def _drifting(champion: Model, prepared: Prepared) -> list[str]:
    sample = prepared.rows.statistics.sample
    assert sample is not None
    return sorted({shift.column for shift in drift_of(champion, sample) if shift.kind not in TAILS})


def _settings(prepared: Prepared) -> str:
    """Returns a digest of all in the config that bears on the search's choice, or on its scores."""
    plan, data = prepared.spec.plan, prepared.spec.config.data
    recipe = plan.recipe.model_dump(exclude_defaults=True, exclude={"model": {"probability", "tol", "max_iter"}})
    scoring = [plan.metric, plan.gate_metric, plan.budget.folds, data.weight, data.id, data.time_column, data.positive]
    choices = [sorted(plan.fixed), sorted(step.name for step in plan.steps), plan.keeps_texts]
    has_two_classes = len(prepared.target.classes) == 2
    described = json.dumps([recipe, scoring, choices, has_two_classes], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:24]


def _columns(prepared: Prepared) -> dict[str, str]:
    preprocessor = prepared.data.default_preprocessor
    return {spec.name: "text" if spec.name in preprocessor.texts else spec.noun for spec in preprocessor.inputs}


def _label(prepared: Prepared) -> dict[str, Any]:
    labels = prepared.rows.statistics.labels
    if (values := labels.values) is None:
        return {"classes": {category_name(name): int(rows) for name, rows in labels.training.items()}}
    return dict(finite({"mean": values.mean[0], "spread": math.sqrt(values.squares[0] / values.count[0])}))


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:3])) + (f" and {len(names) - 3:,} more" if names[3:] else "")
