"""A job's search starts from its champion's recipe."""

import json
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pipeline import load_model
from pipeline.cluster.engine import Threads
from pipeline.config.loading import load_config, validate
from pipeline.learners.learning import fit_inputs, learn
from pipeline.report.choice import choice_reason, with_champion
from pipeline.search import linear_time, one_recipe, plan
from pipeline.search.context import SearchContext
from pipeline.search.from_champion import search_from
from pipeline.search.trials import TrialLog
from pipeline.training.preparing import prepare
from pipeline.training.profiling import profile, summarise_training_rows
from pipeline.training.spec import job_spec
from pipeline.training.starting import champion_for, label_has_moved, recipe_record, search_record
from svm_core.monitor import Monitor
from tests.samples import write

SMALL = plan.Budget(sample_rows=600, fit_rows=300, validation_rows=600, moves=1)


def table(seed, rows=600, rule=lambda x: x.a + x.b):
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame(draw.normal(size=(rows, 3)), columns=["a", "b", "c"])
    return frame.assign(label=rule(frame) + draw.normal(0, 0.7, rows) > 0)


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """Searches and fits as `train` does, with no run or registry."""

    def run(frame, champion=None, *settings):
        path = write(frame, tmp_path_factory.mktemp("night") / "rows.parquet")
        with pytest.MonkeyPatch.context() as patch, closing(Threads(1)) as engine:
            patch.setattr(plan, "TRAIN_BUDGET", SMALL)
            spec = job_spec(load_config([f"data.train={path}", "data.holdout=0", *settings]), tune=False)
            prepared, log = prepare(spec, engine, lambda: champion and champion.model), TrialLog(Monitor())
            known, drifting = champion_for(prepared)
            outcome = search_from(known, SearchContext(prepared.data, spec.plan, log))
            recipe = outcome.result.recipe(spec.plan.recipe) if spec.plan.validates else spec.plan.recipe
            with fit_inputs(recipe, outcome.result.data) as inputs:
                model = learn(inputs, Monitor()).model
                found = profile(model, prepared.rows, summarise_training_rows(model, inputs, prepared.rows))
        about = {"recipe": recipe_record(spec.config.model_copy(update=dict(recipe)))}
        about |= {"search": search_record(prepared, outcome, drifting)} if outcome.start else {}
        model = replace(model, profile=found, about=model.about | json.loads(json.dumps(about, allow_nan=False)))
        reason = with_champion(choice_reason(outcome.result, spec.plan), outcome)
        chosen, fits = outcome.result.chosen, len(log.trials)
        return SimpleNamespace(model=model, chosen=chosen, fits=fits, reason=reason, **outcome._asdict())

    return run


@pytest.fixture(scope="module")
def first(night):
    return night(table(0))


def test_other_rows_of_the_same_kind_keep_the_recipe_without_a_full_search(night, first):
    for seed in (1, 2, 3):
        later = night(table(seed), first)
        assert (later.chosen, later.why_in_full) == (first.chosen, "")
        assert later.reason.startswith("the champion's recipe is kept, with no full search")
        assert later.model.about["search"] == first.model.about["search"]
        assert later.fits <= first.fits / 3


def test_a_worse_score_brings_a_full_search_that_leaves_for_a_better_kernel(night):
    linear = night(table(0), None, "preprocess.scale=standard")
    linear = with_kernel(linear, "linear")
    later = night(table(1, rule=lambda x: 4 * x.a * x.b), linear, "preprocess.scale=standard")
    assert "has risen" in later.why_in_full
    assert not later.kept
    assert later.chosen.kernel != "linear"


def test_another_kernel_can_overtake_a_recipe_that_is_no_worse(night):
    weak = with_kernel(night(table(0, rule=lambda x: 0.4 * x.a), None, "preprocess.scale=standard"), "linear")
    later = night(table(1, rule=lambda x: 3 * x.a + 5 * x.b * x.c), weak, "preprocess.scale=standard")
    assert "has overtaken" in later.why_in_full
    assert later.chosen.kernel != "linear"


def with_kernel(champion, kernel):
    """The same champion, had this kernel won the near tie."""
    start = champion.start
    candidates = [start.validated, *(each.candidate for each in start.rivals)]
    own = next(each for each in candidates if each.kernel == kernel)
    rivals = [replace(start.rivals[0], candidate=each) for each in candidates if each is not own]
    start = replace(start, chosen=own | start.settled, validated=own, rivals=rivals).dropping([])
    record = champion.model.about["search"] | {"start": start.as_json()}
    return SimpleNamespace(model=replace(champion.model, about=champion.model.about | {"search": record}))


@pytest.mark.parametrize(
    ("frame", "why"),
    [
        (table(1).eval("a = a + 2"), "there is drift in 'a'"),
        (table(1, rule=lambda x: x.a + x.b + 1.2), "the label's distribution has changed"),
        (table(1).drop(columns="c"), "'c' came, went or changed in kind"),
        (table(1, rows=1300), "the training rows have gone from 600 to 1,300"),
    ],
)
def test_changed_data_brings_a_full_search_in_which_the_champion_wins_ties(night, first, frame, why):
    later = night(frame, first)
    assert later.reason.startswith(f"a full search ran, since {why}; it found nothing clearly better")
    assert replace(later.chosen, drop=None) == replace(first.chosen, drop=None)
    assert night(frame, later).why_in_full == ""


def test_a_column_that_drifts_every_night_brings_one_full_search(night, first):
    second = night(table(1).eval("a = a + 1"), first)
    third = night(table(2).eval("a = a + 2"), second)
    assert "drift" in second.why_in_full
    assert third.why_in_full == ""
    assert third.model.about["search"]["drifting"] == ["a"]


@pytest.mark.parametrize("settings", [["tune.metric=f1"], ["model.kernel=auto", "model.C=2"], ["threshold.value=0"]])
def test_another_config_starts_afresh(night, first, settings):
    later = night(table(0), first, *settings)
    assert "the config has changed" in later.why_in_full
    assert not later.kept


def test_champions_that_give_no_start(night, first):
    named = night(table(0), None, "model.kernel=poly")
    assert "not chosen by the automatic search" in night(table(0), named).why_in_full
    for later in (
        night(table(0), first, "tune.from_champion=false"),
        night(table(0).rename(columns={"label": "other"}), first, "data.label=other"),
    ):
        assert (later.kept, later.why_in_full, later.fits) == (False, "", first.fits)


def test_the_kernel_and_columns_of_a_champion_without_a_record_win_ties(night, first):
    kernel = "linear" if first.chosen.kernel != "linear" else "rbf"
    old = night(table(0), None, f"model.kernel={kernel}", "preprocess.drop=c").model
    later = night(table(0), SimpleNamespace(model=replace(old, about={"settings": old.about["settings"]})))
    assert (later.chosen.kernel, later.chosen.drop) == (kernel, ["c"])


def test_a_table_that_outgrows_an_exact_kernel_gets_a_binned_one(night, monkeypatch):
    curved = {"rule": lambda x: 3 * np.sign(x.a * x.b)}
    monkeypatch.setattr(linear_time, "EXACT_ROWS", 700)
    monkeypatch.setattr(linear_time, "MOST_WORK", 1)
    monkeypatch.setattr(linear_time, "MOST_RBF_WORK", 1)
    exact = night(table(0, **curved))
    binned = night(frame := table(1, 800, **curved), exact)
    assert "too slow" in binned.why_in_full
    assert binned.chosen.grids
    assert not exact.chosen.grids
    later = night(frame := table(2, 800, **curved), binned)
    assert (later.chosen, later.why_in_full) == (binned.chosen, "")
    assert_repeats(night, frame, later)


def notes(seed, words):
    """The label is whether a note has one of these words, where its other words say nothing."""
    draw = np.random.default_rng(seed)
    label, filler = draw.random(600) < 0.5, [f"thing{each}" for each in range(200)]
    texts = [" ".join([*draw.choice(filler, 8), draw.choice(words[int(each)])]) for each in label]
    return pd.DataFrame({"note": texts, "label": label ^ (draw.random(600) < 0.05)})


def test_a_text_model_is_checked_on_fewer_rows_and_still_notices_a_worse_score(night, monkeypatch):
    monkeypatch.setattr(one_recipe, "LEAST_QUICK_ROWS", 300)
    telling = [["late", "broken"], ["quick", "lovely"]]
    champion = night(notes(0, telling), None, "data.text=note")
    later = night(notes(1, telling), champion, "data.text=note")
    assert (later.chosen, later.why_in_full, later.fits) == (champion.chosen, "", 1)
    assert later.result.validation.scorer.validation_rows <= 301
    mixed = [["late", "broken", "quick"], ["quick", "lovely", "late"]]
    assert "has risen" in night(notes(2, mixed), champion, "data.text=note").why_in_full


def assert_repeats(night, frame, kept):
    """The recorded recipe gives the same model as a named one, with no champion."""
    recipe = kept.model.about["recipe"]
    assert not plan.SearchPlan.of(validate(recipe)).validates
    named = night(frame, None, *(f"{key}={value}" for key, value in recipe.items()))
    assert named.model.about["recipe"] == recipe
    assert np.array_equal(scores(named.model, frame), scores(kept.model, frame))


def scores(model, frame):
    columns = {spec.name: frame[[spec.name]].to_numpy() for spec in model.preprocessor.inputs}
    return model.machine.decide(model.preprocessor.transform(columns))


def test_a_regression_keeps_its_transforms_and_stops_clipping_at_a_negative_target(night):
    def amounts(seed):
        frame = table(seed)
        return frame.assign(label=3 + 2 * (frame.a > 0) * (frame.b > 0) + frame.c.abs() / 10)

    champion = night(amounts(0), None, "model.type=svr")
    assert (champion.chosen.scale, champion.chosen.non_negative) == ("learned", True)
    again = night(amounts(0), champion, "model.type=svr")
    assert again.kept
    assert again.start.learned_by
    assert again.fits <= champion.fits / 3
    assert np.array_equal(scores(again.model, amounts(1)), scores(champion.model, amounts(1)))
    frame = amounts(1)
    frame.loc[0, "label"] = -0.1
    later = night(frame, champion, "model.type=svr")
    assert later.chosen == replace(champion.chosen, non_negative=None)
    assert_repeats(night, frame, later)


@pytest.mark.parametrize(
    ("then", "now", "moved"),
    [
        ({"mean": 10, "spread": 4}, {"mean": 11, "spread": 5}, False),
        ({"mean": 10, "spread": 4}, {"mean": 13, "spread": 4}, True),
        ({"mean": 0, "spread": 4}, {"mean": 0, "spread": 400}, True),
        ({"classes": {"a": 8000, "b": 2000}}, {"classes": {"a": 7500, "b": 2500}}, False),
        ({"classes": {"a": 9900, "b": 100}}, {"classes": {"a": 9700, "b": 300}}, True),
        ({"classes": {"a": 95, "b": 5}}, {"classes": {"a": 85, "b": 15}}, False),
        ({"classes": {"a": 500, "b": 500}}, {"classes": {"a": 500, "c": 500}}, True),
    ],
)
def test_a_label_has_moved_if_it_is_far_and_beyond_chance(then, now, moved):
    assert label_has_moved(then, now) is moved


@pytest.mark.parametrize("default_kernel", ["auto"])
def test_train_starts_from_the_registered_champion_also_after_its_recipe_was_fitted_again(train, tmp_path):
    path = write(table(0, 1000), tmp_path / "rows.parquet")
    first = train(path).result
    recipe = load_model(first["model_uri"]).model.about["recipe"]
    assert train(path, "refit=true", *(f"{key}={value}" for key, value in recipe.items())).result["promoted"]
    again = train(path, "force=true").result
    assert again["choice_reason"].startswith("the champion's recipe is kept")
    assert again["best_params"] == first["best_params"]
    assert again["metrics"]["test_roc_auc"] == first["metrics"]["test_roc_auc"]


def test_only_the_automatic_search_of_train_starts_from_the_champion():
    plans = [
        plan.SearchPlan.of(load_config(keys), tune) for keys, tune in [([], False), ([], True), (["model.C=1"], False)]
    ]
    assert [each.from_champion for each in plans] == [True, False, False]
